//! `chanter episodes replay`

use std::path::PathBuf;

use anyhow::Result;
use chanter_station::Launch;
use chanter_station::episodes::Replay;
use chanter_station::rig::Pace;

use crate::flags::{ArmArguments, moving_station};
use crate::output::Output;

#[derive(clap::Args)]
#[command(mut_arg("launch", |launch| launch.help("The launch file with the arm and its limits [default: a simulated episode's own]")))]
pub struct Arguments {
    /// An episode's .mcap file
    pub episode: PathBuf,

    #[command(flatten)]
    arm: ArmArguments,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let replay = Replay::read(&arguments.episode)?;
    let launch = match &arguments.arm.launch {
        Some(path) => Launch::read_calibrated_arm(path, &arguments.arm.set)?,
        None => replay.recorded_launch(&arguments.arm.set)?,
    };
    let result = replay.play(&moving_station(&launch, Pace::Virtual, arguments.yes)?)?;
    let judged =
        result.verdict.map_or("", |verdict| if verdict.success { "; the task succeeded" } else { "; the task failed" });
    let text = format!(
        "played {:.1} s on {}, within {:.1} degrees of the recording{judged}",
        result.seconds,
        launch.arm.bus,
        result.largest_error.to_degrees()
    );
    output.print(&result, text)
}
