//! The commands.

mod emulate;
mod infer;
mod init;
mod run;
mod setup;
mod trials;

use anyhow::Result;
use serde::Serialize;

use crate::launch::{called, spellings, suggest};
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the example launch files
    Init(init::Arguments),
    /// Install ONNX Runtime, and with --gpu CUDA and TensorRT
    Setup(setup::Arguments),
    /// Run one policy in real time
    Run(run::Arguments),
    /// Run every policy on every task, condition and layout, and report success rates
    Trials(trials::Arguments),
    /// Put one observation through a bundle
    Infer(infer::Arguments),
    /// Be a PiPER on a pseudo-terminal (slcan); the first line printed is its path
    Emulate(emulate::Arguments),
}

impl Command {
    pub fn run(self, output: Output) -> Result<()> {
        match self {
            Self::Init(arguments) => init::run(&arguments, output),
            Self::Setup(arguments) => setup::run(&arguments, output),
            Self::Run(arguments) => run::run(&arguments, output),
            Self::Trials(arguments) => trials::run(&arguments, output),
            Self::Infer(arguments) => infer::run(&arguments, output),
            Self::Emulate(arguments) => emulate::run(&arguments, output),
        }
    }
}

/// Parses a flag whose values are spelled as in the launch file.
fn choice<T: Copy + Serialize>(text: &str, options: &[T]) -> Result<T, String> {
    called(text, options).ok_or_else(|| suggest(text, &spellings(options)))
}
