//! The `chanter` binary: one module for each command, the launch file, and the only place where the parts meet.

mod commands;
mod launch;
mod output;
mod policy;
mod rig;
mod sinks;
mod terminal;

use std::process::ExitCode;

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

fn main() -> ExitCode {
    // SAFETY: no other thread has been started.
    unsafe { chanter_policies::engine::prepare_process() };
    let arguments = Arguments::parse();
    terminal::start_logging();

    match arguments.command.run(output::Output { json: arguments.json }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("error: {error:#}"));
            let is_input = error.is::<BadInput>() || matches!(error.downcast_ref(), Some(LoadError::Bundle { .. }));
            ExitCode::from(if is_input { 2 } else { 1 })
        }
    }
}
