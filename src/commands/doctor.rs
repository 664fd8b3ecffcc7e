//! `chanter doctor`

use std::path::PathBuf;

use anyhow::{Result, bail};
use chanter_station::doctor::{self, Check, Status};
use chanter_station::{RunFolder, Station};
use serde_json::json;

use crate::flags::{LaunchArguments, Rehearsal};
use crate::output::Output;
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    #[command(flatten)]
    rehearsal: Rehearsal,

    /// Save what each camera sees in this new folder, to look at or to use as a goal
    #[arg(long, value_name = "DIR")]
    snapshots: Option<PathBuf>,

    /// Where recordings will go, to check its disk
    #[arg(long, value_name = "DIR", default_value = "runs")]
    out: PathBuf,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let mut checks = Vec::new();
    let launch = match arguments.launch.read()?.ask_servers() {
        Ok(launch) => launch,
        Err(problem) => {
            checks.push(Check { name: "server".into(), status: Status::Fail, detail: problem.0 });
            arguments.launch.read()?
        }
    };
    let launch = arguments.rehearsal.apply(launch);
    let snapshots =
        arguments.snapshots.as_deref().map(|folder| RunFolder::choose(Some(folder), &launch.path)).transpose()?;
    let station = Station::lock(&launch, terminal::operator(), signals::end_soon()?)?;
    checks.extend(doctor::check(&station, snapshots.as_ref(), &arguments.out));

    let width = checks.iter().map(|check| check.name.chars().count()).max().unwrap_or(0);
    let lines = checks.iter().map(|Check { name, status, detail }| {
        let mark = match status {
            Status::Ok => "ok  ",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        format!("{mark}  {name:width$}  {detail}\n")
    });
    let failures = checks.iter().filter(|check| check.status == Status::Fail).count();
    output.print(&json!({"ok": failures == 0, "checks": checks}), lines.collect::<String>())?;
    if failures > 0 {
        bail!("{failures} of {} checks failed", checks.len());
    }
    Ok(())
}
