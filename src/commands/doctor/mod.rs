//! `chanter doctor`: checks all that a run needs, going on past failures, and moves nothing.

mod arm;
mod cameras;
mod host;
mod policies;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::json;

use crate::attempt::idle_scene;
use crate::claim::Claim;
use crate::launch::LaunchArguments;
use crate::output::{Output, RunFolder};
use crate::rig::{Pace, Rig};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// Save what each camera sees in this new folder, to look at or to use as a goal
    #[arg(long, value_name = "DIR")]
    snapshots: Option<PathBuf>,

    /// Where recordings will go, to check its disk
    #[arg(long, value_name = "DIR", default_value = "runs")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// A run would work, but less well.
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    /// What was found and, unless all is well, what to do.
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &str, status: Status, detail: impl Display) {
        self.0.push(Check { name: name.into(), status, detail: format!("{detail:#}") });
    }

    fn ok(&mut self, name: &str, detail: impl Display) {
        self.add(name, Status::Ok, detail);
    }

    /// Notes a failure, or passes the value on.
    fn require<T>(&mut self, name: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|problem| self.add(name, Status::Fail, problem)).ok()
    }

    /// Notes either outcome; a problem is as grave as `status`.
    fn note(&mut self, name: &str, status: Status, result: Result<impl Display, impl Display>) {
        match result {
            Ok(detail) => self.ok(name, detail),
            Err(problem) => self.add(name, status, problem),
        }
    }
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let mut checks = Checks::default();
    let launch = &match arguments.launch.read() {
        Ok(launch) => launch,
        Err(problem) => arguments.launch.read_offline().inspect(|_| checks.add("server", Status::Fail, problem))?,
    };
    let snapshots =
        arguments.snapshots.as_deref().map(|folder| RunFolder::choose(Some(folder), &launch.path)).transpose()?;
    let claim = Claim::take(launch)?;
    let mut rig = Rig::open(launch, idle_scene(launch, &launch.conditions[0]), Pace::Real, &claim.stop);

    let envelope = arm::check(&mut checks, &mut rig);
    let mut cameras = cameras::check(&mut checks, &mut rig, snapshots.as_ref());
    if let Some((envelope, _)) = envelope.as_ref().zip(launch.calibration.as_ref()) {
        let fits = rig.check_calibration(envelope, &cameras);
        checks.note(
            "calibration",
            Status::Fail,
            fits.map(|()| "made for this rig; `chanter calibrate --check` tests that it still holds"),
        );
    }
    host::check(&mut checks, &rig, &cameras, &arguments.out);
    policies::check(&mut checks, &rig, &mut cameras);

    let width = checks.0.iter().map(|check| check.name.chars().count()).max().unwrap_or(0);
    let lines = checks.0.iter().map(|Check { name, status, detail }| {
        let mark = match status {
            Status::Ok => "ok  ",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        format!("{mark}  {name:width$}  {detail}\n")
    });
    let failures = checks.0.iter().filter(|check| check.status == Status::Fail).count();
    output.print(&json!({"ok": failures == 0, "checks": checks.0}), lines.collect::<String>())?;
    if failures > 0 {
        bail!("{failures} of {} checks failed", checks.0.len());
    }
    Ok(())
}
