//! The commands.

mod arm;
mod bench;
mod calibrate;
mod cameras;
mod completions;
mod deploy;
mod dila;
mod doctor;
mod emulate;
mod episodes;
mod infer;
mod init;
mod novelty;
mod report;
mod run;
mod scores;
mod serve;
mod setup;
mod stop;
mod teleop;
mod trials;

use anyhow::Result;

use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the example launch files
    Init(init::Arguments),
    /// Install ONNX Runtime, and with --gpu CUDA and TensorRT
    Setup(setup::Arguments),
    /// List the cameras that are plugged in, with a snapshot of each and the lines to paste
    Cameras(cameras::Arguments),
    /// Check everything that a run needs, and move nothing
    Doctor(doctor::Arguments),
    /// Run one policy in real time
    Run(run::Arguments),
    /// Run or resume a study: every policy on every task, condition and layout
    Trials(trials::Arguments),
    /// Write up one or more studies, or a CSV file of results
    Report(report::Arguments),
    /// List, watch, correct or review a study's scores, without unblinding it
    #[command(subcommand)]
    Scores(scores::Command),
    /// Steer the arm by hand, and record episodes
    Teleop(teleop::Arguments),
    /// List, discard, replay or export recorded episodes
    Episodes(episodes::Arguments),
    /// Make running stations hold
    Stop(stop::Arguments),
    /// Look at, park, reset, stop or commission the arm
    #[command(subcommand)]
    Arm(arm::Command),
    /// Find where the cameras are, or check that they have not moved
    Calibrate(calibrate::Arguments),
    /// Put one observation through a bundle
    Infer(infer::Arguments),
    /// Make the novelty monitor's bank from a policy's training episodes
    Novelty(novelty::Arguments),
    /// Infer latent actions from episodes, or transfer them to another scene
    Dila(dila::Arguments),
    /// Run a bundle for stations on this machine or others
    Serve(serve::Arguments),
    /// Make the TLS certificates for a server and its stations
    Certificates(serve::CertificateArguments),
    /// Time each stage of a policy, and say whether it keeps the rate on this machine
    Bench(bench::Arguments),
    /// Be a PiPER on a pseudo-terminal (slcan); the first line printed is its path
    Emulate(emulate::Arguments),
    /// Write a workstation's udev rule, real-time limits and systemd unit
    Deploy(deploy::Arguments),
    /// Print completions for a shell
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self, output: Output) -> Result<()> {
        match self {
            Self::Init(arguments) => init::run(&arguments, output),
            Self::Setup(arguments) => setup::run(&arguments, output),
            Self::Cameras(arguments) => cameras::run(&arguments, output),
            Self::Doctor(arguments) => doctor::run(&arguments, output),
            Self::Stop(arguments) => stop::run(&arguments, output),
            Self::Arm(arguments) => arm::run(&arguments, output),
            Self::Calibrate(arguments) => calibrate::run(&arguments, output),
            Self::Deploy(arguments) => deploy::run(&arguments, output),
            Self::Completions(arguments) => completions::run(&arguments),
            Self::Run(arguments) => run::run(&arguments, output),
            Self::Trials(arguments) => trials::run(&arguments, output),
            Self::Report(arguments) => report::run(&arguments, output),
            Self::Scores(command) => scores::run(&command, output),
            Self::Teleop(arguments) => teleop::run(&arguments, output),
            Self::Episodes(arguments) => episodes::run(&arguments, output),
            Self::Infer(arguments) => infer::run(&arguments, output),
            Self::Novelty(arguments) => novelty::run(&arguments, output),
            Self::Dila(arguments) => dila::run(&arguments, output),
            Self::Serve(arguments) => serve::run(&arguments, output),
            Self::Certificates(arguments) => serve::certify(&arguments, output),
            Self::Bench(arguments) => bench::run(&arguments, output),
            Self::Emulate(arguments) => emulate::run(&arguments, output),
        }
    }
}
