//! Studies: every policy on every task, under every condition, in every layout.

mod blinding;
mod design;
mod earlier;
mod entries;
mod layouts;
mod operated;
mod pending;
mod photos;
mod rescoring;
mod simulated;
mod sizing;

use std::path::Path;

use chanter_drivers::piper::Piper;
use chanter_runtime::ArmKind;
use chanter_trials::{Design, History, Judging, Ledger, Report, Schedule, Source};

use crate::rig::{Pace, Rig};
use crate::{Error, Result, RunFolder, Station};
pub use blinding::{Unblinding, read_history};
use pending::PendingStudy;
pub use rescoring::{ScoredTrial, Scoresheet};
pub use sizing::{StudySize, size};

/// How to run a study.
pub struct StudyOptions<'a> {
    /// The study's folder, new or to be resumed. The default is an unfinished one under `runs/`, or a new one.
    pub out: Option<&'a Path>,
    /// The reason for which the launch file's new layouts, policies, tasks or conditions are added to the study.
    pub amend: Option<&'a str>,
    /// How many simulated trials run at once. The default is one for each core.
    pub jobs: Option<usize>,
    /// How time passes in an operator's study on a simulated rig. A scripted operator can keep up with a virtual clock.
    pub operator_pace: Pace,
}

impl Default for StudyOptions<'_> {
    fn default() -> Self {
        Self { out: None, amend: None, jobs: None, operator_pace: Pace::Real }
    }
}

/// A study that has begun.
pub struct Study {
    /// Its frozen plan.
    pub design: Design,
    /// Where its ledger and its episodes are.
    pub folder: RunFolder,
    /// How many trials it had when it was resumed.
    pub trials_before: usize,
    ledger: Ledger,
}

impl Study {
    /// What its ledger holds.
    pub fn history(&self) -> &History {
        &self.ledger.history
    }

    /// How many trials are still to be run.
    pub fn trials_left(&self) -> usize {
        self.schedule().left().count()
    }

    /// Its results so far. `None` if it is blind: [`read_history`] then gives them.
    pub fn report(&self) -> Option<Report> {
        let folder = self.folder.path();
        let source = || Source { name: title_of(folder), folder: folder.into(), history: self.history().clone() };
        (!self.design.is_blind()).then(|| Report::of_study(source()))
    }

    fn schedule(&self) -> Schedule {
        Schedule::after(self.history()).expect("a study that has begun has a plan")
    }
}

/// Runs or resumes the launch file's study. If it got as far as its ledger, the study is returned, and beside it
/// whatever ended it early.
pub fn run(station: &Station, options: &StudyOptions) -> Result<(Study, Result<()>)> {
    let launch = station.launch;
    design::check(launch)?;
    if options.amend.is_some_and(|reason| reason.trim().is_empty()) {
        return Err(Error::input("an amendment needs a reason, which the methods will quote. Give one"));
    }
    if launch.judging == Judging::Operator && !station.operator.is_present() && launch.console_port.is_none() {
        return Err(Error::input(
            "an operator needs a terminal or the console. Run it in one, or remove console.enabled = false",
        ));
    }
    let pending = PendingStudy::find(launch, arm_kind(station)?, options)?;
    let (mut study, ending) = match launch.judging {
        Judging::Simulator => simulated::run(station, pending, options.jobs)?,
        Judging::Operator => operated::run(station, pending, options.operator_pace)?,
    };
    // The ledger may have been replaced while the last question stood.
    let ending = match ending {
        Err(Error::Ledger(_)) => ending,
        _ => study.ledger.verify().map_err(Error::from).and(ending),
    };
    Ok((study, ending))
}

/// Only the arm's own answer tells an emulator from a PiPER, and their studies must never be taken for each other.
fn arm_kind(station: &Station) -> Result<ArmKind> {
    if station.launch.arm.bus.is_in_process() {
        return Ok(ArmKind::Simulated);
    }
    let rig = Rig::open(station.launch, None, Pace::Real, &station.stop);
    let arm = Piper::identify(rig.listen()?, rig.clock()).map_err(|cause| rig.arm_error(cause))?;
    Ok(rig.kind_of(&arm))
}

/// What a report calls the study or the sheet at `path`.
pub fn title_of(path: &Path) -> String {
    let whole = path.canonicalize().unwrap_or(path.into());
    if whole.is_dir() { whole.file_name() } else { whole.file_stem() }.unwrap_or_default().display().to_string()
}
