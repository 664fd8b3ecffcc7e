//! The `chanter` program: flags, prompts, printing, signals and exit codes. The work is `chanter_station`'s.

mod commands;
mod flags;
mod output;
mod signals;
mod terminal;

use chanter_input::BadInput;
use chanter_policies::LoadError;
use chanter_station::Error;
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

fn main() {
    // SAFETY: no other thread has been started.
    unsafe { chanter_station::prepare_process() };
    let arguments = Arguments::parse();
    terminal::start_logging();

    let Err(error) = arguments.command.run(output::Output { json: arguments.json }) else { exit(0) };
    terminal::say(format_args!("error: {error:#}"));
    exit(if is_bad_input(error) { 2 } else { 1 })
}

fn is_bad_input(error: anyhow::Error) -> bool {
    let typed = error
        .downcast::<Error>()
        .or_else(|error| error.downcast::<BadInput>().map(Error::from))
        .or_else(|error| error.downcast::<LoadError>().map(Error::from))
        .or_else(|error| error.downcast::<chanter_episodes::Error>().map(Error::from));
    typed.is_ok_and(|error| error.is_bad_input())
}

/// Skips the native libraries' destructors, which can hang or crash while a stuck camera or model has a thread.
fn exit(status: i32) -> ! {
    // SAFETY: every result has been written by now, and standard output is flushed at each line.
    unsafe { libc::_exit(status) }
}
