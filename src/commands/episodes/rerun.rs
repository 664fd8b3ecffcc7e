//! `chanter episodes rerun`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chanter_runtime::{AXIS_NAMES, JOINTS};
use chanter_station::episodes::rerun;
use chanter_station::refuse_existing;
use serde_json::json;

use super::plot;
use crate::flags::LaunchArguments;
use crate::output::{Output, table};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// An episode's .mcap file
    pub episode: PathBuf,

    #[command(flatten)]
    launch: LaunchArguments,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    /// Ask the policy at every so many ticks, and compare that many of its rows
    #[arg(long, default_value_t = 10, value_name = "TICKS", value_parser = clap::value_parser!(u8).range(1..=100))]
    every: u8,

    /// A new SVG file for the plot [default: <episode>-<policy>.svg]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read_and_ask_servers()?;
    let name = launch.policy_name(arguments.policy.as_deref())?;
    let stem = arguments.episode.file_stem().unwrap_or_default().display();
    let out = arguments.out.clone().unwrap_or_else(|| format!("{stem}-{name}.svg").into());
    refuse_existing(&out)?;

    let result = rerun(launch, name, &arguments.episode, arguments.every.into(), terminal::operator())?;
    fs::write(&out, plot::draw(name, &result.recorded, &result.chunks))
        .with_context(|| format!("cannot write {}", out.display()))?;
    let errors = result.mean_errors();
    let mut rows = vec![["axis", "mean error"].map(String::from)];
    for (axis, (name, error)) in AXIS_NAMES.into_iter().zip(errors).enumerate() {
        let error = if axis < JOINTS {
            format!("{:.2} degrees", error.to_degrees())
        } else {
            format!("{:.1} mm", error * 1000.0)
        };
        rows.push([name.into(), error]);
    }
    let report = json!({"plot": out, "chunks": result.chunks.len(), "mean_errors": errors, "policy": result.policy});
    output.print(&report, format_args!("{}plotted in {}", table(&rows), out.display()))
}
