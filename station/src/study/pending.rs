//! The folder in which a study begins or is resumed.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_trials::{Design, History, Judging, LEDGER_FILE, Ledger, LedgerError, Schedule, StudyHeader};
use serde_json::json;

use super::design::with_earlier_bundles;
use super::{Study, entries};
use crate::policy::PolicyPool;
use crate::{Error, Launch, Result, RunFolder};

/// Where a study is to be, before anything has been written.
pub struct PendingStudy {
    pub design: Design,
    pub folder: RunFolder,
    /// If the study is being resumed.
    ledger: Option<Ledger>,
}

impl PendingStudy {
    pub fn find(launch: &Launch, design: Design, asked: Option<&Path>) -> Result<Self> {
        let begun = match asked {
            Some(folder) => Vec::from_iter(folder.join(LEDGER_FILE).exists().then(|| folder.into())),
            None => unfinished(launch, &design),
        };
        for folder in begun {
            match Ledger::resume(&folder) {
                // Two simulated studies of one plan may well run side by side.
                Err(LedgerError::InUse(_)) if asked.is_none() && design.judging == Judging::Simulator => {}
                ledger => return Self::resume(launch, &design, folder, ledger?),
            }
        }
        Ok(Self {
            design,
            folder: RunFolder::choose_under(launch.results_folder(), asked, &launch.path)?,
            ledger: None,
        })
    }

    fn resume(launch: &Launch, design: &Design, folder: PathBuf, ledger: Ledger) -> Result<Self> {
        let refuse = |changes: &str| {
            Error::input(format!(
                "the study in {} has another plan, and nothing is overwritten: {changes}. Change that back, or give --out a new folder",
                folder.display()
            ))
        };
        let frozen = ledger.history.design().ok_or_else(|| refuse("it was begun before plans were frozen"))?;
        let design = with_earlier_bundles(launch, design, frozen);
        let changes = frozen.changes(&design);
        if !changes.is_empty() {
            return Err(refuse(&changes.join("; ")));
        }
        tracing::info!("resuming {}, which has {} trials", folder.display(), ledger.history.trials.len());
        Ok(Self { design, folder: RunFolder::continuing(folder), ledger: Some(ledger) })
    }

    /// Freezes the plan in a new ledger, unless the study is being resumed.
    pub fn open(self, launch: &Launch, policies: &PolicyPool) -> Result<Study> {
        let Self { design, folder, ledger } = self;
        folder.make()?;
        let header = StudyHeader {
            launch: launch.text.to_string(),
            overrides: launch.overrides.clone(),
            chanter: env!("CARGO_PKG_VERSION").into(),
            began: Some(entries::now()),
            design: Some(design.clone()),
            policies: launch
                .policies
                .keys()
                .cloned()
                .zip(policies.descriptions().map(|description| json!(description)))
                .collect(),
        };
        let ledger = ledger.map_or_else(|| Ledger::create(folder.path(), &header), Ok)?;
        chanter_episodes::remove_unnamed_episodes(&folder.path().join("episodes"));
        Ok(Study { design, folder, trials_before: ledger.history.trials.len(), ledger })
    }
}

/// This launch file's studies in the default place that may be the one that is meant, newest first. An operator's is
/// days of work, so a change to its plan is reported; a simulated one with another plan is simply another study.
fn unfinished(launch: &Launch, design: &Design) -> Vec<PathBuf> {
    let stem = format!("{}-", launch.path.file_stem().unwrap_or_default().display());
    let is_time = |text: &str| text.len() >= 15 && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let is_own = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().strip_prefix(&stem).is_some_and(is_time);
    let mut folders = Vec::from_iter(
        fs::read_dir(launch.results_folder()).into_iter().flatten().flatten().filter(is_own).map(|entry| entry.path()),
    );
    folders.sort_by(|a, b| b.cmp(a));

    let mut same_plan = Vec::new();
    let mut changed_plan = Vec::new();
    for folder in folders {
        let Ok(history) = History::read(&folder) else { continue };
        let Some(frozen) = history.design() else { continue };
        if Schedule::after(frozen, &history).left().next().is_none() {
            continue;
        }
        let are_both_operated = frozen.judging == Judging::Operator && design.judging == Judging::Operator;
        if frozen.hash == with_earlier_bundles(launch, design, frozen).hash {
            same_plan.push(folder);
        } else if are_both_operated && frozen.is_real == design.is_real && history.attempts > 0 {
            changed_plan.push(folder);
        }
    }
    [same_plan, changed_plan].concat()
}
