//! `chanter teleop`

use std::path::PathBuf;

use anyhow::Result;
use chanter_station::teleop::{self, TeleopOptions};
use serde_json::json;

use crate::flags::{LaunchArguments, Rehearsal, moving_station};
use crate::output::Output;
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    #[command(flatten)]
    rehearsal: Rehearsal,

    /// Stop once the collection has this many; if it has already, after this many more [default: at q or Esc]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    episodes: Option<u32>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,

    /// The collection's folder, which is continued if it exists [default: runs/<launch>-<task>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Find out which of a leader's servos is which joint, and save that. Moves nothing
    #[arg(long, conflicts_with_all = ["episodes", "task", "out", "rehearse"])]
    map: bool,

    /// Run the scripted expert at the real pace, and not as fast as the CPU allows
    #[arg(long)]
    real_time: bool,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.rehearsal.apply(arguments.launch.read()?);
    if arguments.map {
        let (path, mapping) = teleop::map_leader(launch, terminal::operator(), &signals::end_tidily()?)?;
        let text = format!("saved {}. Try it with --rehearse first", path.display());
        return output.print(&json!({"path": path, "mapping": mapping}), text);
    }
    let options = TeleopOptions {
        task: arguments.task.as_deref(),
        episodes: arguments.episodes.map(|count| count as usize),
        out: arguments.out.as_deref(),
        real_time: arguments.real_time,
    };
    let station = moving_station(launch, options.pace(launch), arguments.yes)?;
    let (report, ending) = teleop::record(&station, &options)?;
    let place = report.out.display();
    let text = format!(
        "recorded {}; {place} has {}. Next: chanter episodes list {place}",
        report.tally.recorded.len(),
        report.tally.episodes
    );
    output.print(&report, text)?;
    Ok(ending?)
}
