//! `chanter run`

use std::path::PathBuf;

use anyhow::Result;
use chanter_station::rig::Pace;
use chanter_station::run::{MAX_SECONDS, RunOptions, RunReport, distance_left};
use chanter_trials::Novelty;

use crate::flags::{LaunchArguments, Rehearsal, moving_station};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    #[command(flatten)]
    rehearsal: Rehearsal,

    /// Stop after this long [default: at a key or Ctrl-C]
    #[arg(long, value_parser = seconds)]
    seconds: Option<f64>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    condition: Option<String>,

    /// Which of the study's layouts, counting from 0
    #[arg(long, default_value_t = 0, value_name = "N")]
    layout: usize,

    /// A new folder for the summary and the recording [default: runs/<launch>-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

fn seconds(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|seconds| (0.1..=MAX_SECONDS).contains(seconds))
        .ok_or(format!("give a number from 0.1 to {MAX_SECONDS}"))
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = arguments.rehearsal.apply(arguments.launch.read_and_ask_servers()?);
    let station = moving_station(&launch, Pace::Real, arguments.yes)?;
    let options = RunOptions {
        policy: arguments.policy.as_deref(),
        task: arguments.task.as_deref(),
        condition: arguments.condition.as_deref(),
        layout: arguments.layout,
        seconds: arguments.seconds,
        out: arguments.out.as_deref(),
    };
    let (report, ending) = chanter_station::run::run(&station, &options)?;
    output.print(&report, describe(&report))?;
    Ok(ending?)
}

fn describe(report: &RunReport) -> String {
    let RunReport { ticks, missed_ticks, starved_ticks, scheduling, .. } = report;
    let mut text =
        format!("{ticks} ticks, {missed_ticks} missed, {starved_ticks} starved, with {scheduling} scheduling\n");
    let timings = [
        ("tick lateness", report.tick_lateness_ms),
        ("servo lateness", report.servo_lateness_ms),
        ("inference", report.inference_ms),
    ];
    for (name, at) in timings {
        text += &format!("{name:14}  p50 {:.3}  p99 {:.3}  max {:.3} ms\n", at.p50, at.p99, at.max);
    }
    if let Some(Novelty { start, mean, max, .. }) = report.novelty {
        text += &format!("novelty         start {start:.2}  mean {mean:.2}  max {max:.2}\n");
    }
    text + &format!("ended{}; saved in {}", distance_left(report.verdict), report.out.display())
}
