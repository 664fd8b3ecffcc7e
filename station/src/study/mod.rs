//! Studies: every policy on every task, under every condition, in every layout.

mod blinding;
mod design;
mod entries;
mod layouts;
mod operated;
mod pending;
mod simulated;
mod sizing;

use std::path::Path;

use chanter_trials::{Design, History, Judging, Ledger, Report, Schedule};

use crate::rig::Pace;
use crate::{Result, RunFolder, Station};
pub use blinding::read_history;
use pending::PendingStudy;
pub use sizing::{StudySize, size};

/// How to run a study.
pub struct StudyOptions<'a> {
    /// The study's folder, new or to be resumed. The default is an unfinished one under `runs/`, or a new one.
    pub out: Option<&'a Path>,
    /// How many simulated trials run at once. The default is one for each core.
    pub jobs: Option<usize>,
    /// How time passes in an operator's study on a simulated rig. A scripted operator can keep up with a virtual clock.
    pub operator_pace: Pace,
}

impl Default for StudyOptions<'_> {
    fn default() -> Self {
        Self { out: None, jobs: None, operator_pace: Pace::Real }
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

    /// Its results so far. `None` if it is blind: [`read_history`] then records that they were shown.
    pub fn report(&self) -> Option<Report> {
        let folder = self.folder.path();
        (!self.design.is_blind()).then(|| Report::of_study(&title_of(folder), folder, self.history().clone()))
    }

    fn schedule(&self) -> Schedule {
        Schedule::after(&self.design, self.history())
    }
}

/// Runs or resumes the launch file's study. If it got as far as its ledger, the study is returned, and beside it
/// whatever ended it early.
pub fn run(station: &Station, options: &StudyOptions) -> Result<(Study, Result<()>)> {
    let launch = station.launch;
    let pending = PendingStudy::find(launch, design::freeze(launch)?, options.out)?;
    match launch.judging {
        Judging::Simulator => simulated::run(station, pending, options.jobs),
        Judging::Operator => operated::run(station, pending, options.operator_pace),
    }
}

/// What a report calls the study or the sheet at `path`.
pub fn title_of(path: &Path) -> String {
    let whole = path.canonicalize().unwrap_or(path.into());
    if whole.is_dir() { whole.file_name() } else { whole.file_stem() }.unwrap_or_default().display().to_string()
}
