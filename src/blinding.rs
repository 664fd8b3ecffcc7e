//! A blind study's results and episodes are shown only on request, and its ledger records that.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use chanter_episodes::{About, find};
use chanter_trials::{Entry, Event, History, LEDGER_FILE, Ledger};
use serde_json::json;

use crate::BadInput;

pub fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// The study's history, for `command` to show.
pub fn open(study: &Path, may_unblind: bool, command: &str) -> Result<History> {
    let history = History::read(study).map_err(BadInput)?;
    if !history.design.as_ref().is_some_and(|design| design.is_blind()) {
        return Ok(history);
    } else if !may_unblind {
        bail!(BadInput(format!(
            "{} is a blind study, with {} trials scored, and this would show which policy ran when. Pass --unblind, which its ledger records",
            study.display(),
            history.trials.len()
        )));
    }
    Ledger::record_unblinding(study, command, &now()).map_err(|problem| anyhow!(problem))?;
    Ok(history)
}

/// What the ledgers of studies say of their episodes. An operator's score comes after the file is closed.
pub struct Scores(HashMap<PathBuf, Entry>);

impl Scores {
    /// Opens each study that has an episode at or under one of `paths`.
    pub fn open(paths: &[PathBuf], may_unblind: bool) -> Result<Self> {
        let episodes =
            paths.iter().flat_map(|path| find(path).unwrap_or_default()).filter_map(|path| path.canonicalize().ok());
        let folders: BTreeSet<_> =
            episodes.flat_map(|path| Vec::from_iter(path.ancestors().skip(1).take(2).map(PathBuf::from))).collect();
        let mut scores = HashMap::new();
        for study in folders.iter().filter(|folder| folder.join(LEDGER_FILE).exists()) {
            let history = open(study, may_unblind, "chanter episodes")?;
            scores.extend(
                history
                    .trials
                    .into_iter()
                    .chain(history.voids)
                    .filter_map(|entry| Some((study.join(entry.episode.as_ref()?), entry))),
            );
        }
        Ok(Self(scores))
    }

    pub fn read(&self, episode: &Path) -> Result<About, chanter_episodes::Error> {
        let mut about = About::read(episode)?;
        let entry = episode.canonicalize().ok().and_then(|path| self.0.get(&path));
        if let Some((outcome, entry)) = about.outcome.as_mut().zip(entry) {
            *outcome = json!({"success": entry.success, "fault": entry.fault, "stopped": entry.event == Event::Void});
        }
        Ok(about)
    }
}
