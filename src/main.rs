//! The `chanter` binary: one module for each command, the launch file, and the only place where the parts meet.

mod attempt;
mod audience;
mod blinding;
mod claim;
mod commands;
mod desk;
mod images;
mod keyboard;
mod launch;
mod memory;
mod monitor;
mod output;
mod panel;
mod policy;
mod remote;
mod rig;
mod session;
mod sinks;
mod tap;
mod terminal;

use chanter_policies::LoadError;
use clap::Parser;

/// Runs learned policies on an AgileX PiPER, and measures how they hold up out of distribution.
#[derive(Parser)]
#[command(version, after_help = "Start with: chanter init && chanter trials demo.toml")]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,

    /// Print the result as one JSON object; everything else goes to standard error
    #[arg(long, global = true)]
    json: bool,
}

/// A mistake in what the user gave us, as opposed to something that went wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

fn main() {
    // SAFETY: no other thread has been started.
    unsafe {
        chanter_policies::engine::prepare_process();
        chanter_network::prepare_process();
    }
    let arguments = Arguments::parse();
    terminal::start_logging();

    let Err(error) = arguments.command.run(output::Output { json: arguments.json }) else { exit(0) };
    terminal::say(format_args!("error: {error:#}"));
    let is_input = error.is::<BadInput>()
        || matches!(error.downcast_ref(), Some(LoadError::Bundle { .. }))
        || matches!(error.downcast_ref(), Some(chanter_episodes::Error::Input(_)));
    exit(if is_input { 2 } else { 1 })
}

/// Skips the native libraries' destructors, which can hang or crash while a stuck camera or model has a thread.
fn exit(status: i32) -> ! {
    // SAFETY: every result has been written by now, and standard output is flushed at each line.
    unsafe { libc::_exit(status) }
}
