//! Checks all that a run needs, going on past failures, and moves nothing.

mod arm;
mod calibration;
mod cameras;
mod host;
mod policies;

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use crate::attempt::idle_scene;
use crate::rig::{Pace, Rig};
use crate::{RunFolder, Station};

/// How grave a finding is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// All is well.
    Ok,
    /// A run would work, but less well.
    Warn,
    /// A run would not work.
    Fail,
}

/// One finding.
#[derive(Serialize)]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// How it turned out.
    pub status: Status,
    /// What was found and, unless all is well, what to do.
    pub detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &str, status: Status, detail: impl Display) {
        self.0.push(Check { name: name.into(), status, detail: detail.to_string() });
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

/// Checks the rig. What each camera sees is saved in `snapshots`, and `out` is where recordings will go.
pub fn check(station: &Station, snapshots: Option<&RunFolder>, out: &Path) -> Vec<Check> {
    let launch = station.launch;
    let scene = launch.uses_simulator().then(|| idle_scene(launch, &launch.conditions[0]));
    let rig = Rig::open(launch, scene, Pace::Real, &station.stop);
    let mut checks = Checks::default();

    if launch.is_rehearsal() {
        checks.add("rehearsal", Status::Warn, "no real arm or camera is checked. Run this again without --rehearse");
    }
    let envelope = arm::check(&mut checks, &rig);
    let mut cameras = cameras::check(&mut checks, &rig, snapshots);
    if cameras.len() == launch.cameras.len() {
        checks.require("goal images", rig.check_goals(&cameras));
    }
    if let Some(envelope) = envelope.filter(|_| launch.calibration.is_some()) {
        calibration::check(&mut checks, &rig, &envelope, &cameras);
    }
    host::check(&mut checks, &rig, &cameras, out);
    policies::check(&mut checks, &rig, &mut cameras);
    checks.0
}
