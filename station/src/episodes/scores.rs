//! An operator scores a trial after its file is closed, so that episode's outcome is in the study's ledger.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use chanter_episodes::{EpisodeInfo, Outcome, find, is_discarded};
use chanter_trials::{Entry, Event, LEDGER_FILE};

use crate::study::read_history;
use crate::{Error, Result};

/// What the ledgers of studies say of their episodes.
pub struct Scores(HashMap<PathBuf, Entry>);

impl Scores {
    /// Opens each study that has an episode at or under one of `paths`. A blind one is refused unless `may_unblind`.
    pub fn open(paths: &[PathBuf], may_unblind: bool) -> Result<Self> {
        let mut folders = BTreeSet::new();
        for episode in paths.iter().flat_map(|path| find(path).unwrap_or_default()) {
            // Through a link, the ledger may be above the episode's name or above the file itself.
            for path in [std::path::absolute(&episode), episode.canonicalize()].into_iter().flatten() {
                folders.extend(path.ancestors().skip(1).take(2).map(PathBuf::from));
            }
        }
        let studies = folders.iter().filter(|folder| folder.join(LEDGER_FILE).exists());
        let mut scores = HashMap::new();
        for study in BTreeSet::from_iter(studies.filter_map(|study| study.canonicalize().ok())) {
            let (history, unblinding) = read_history(&study, may_unblind)?;
            unblinding.map_or(Ok(()), |unblinding| unblinding.record("chanter episodes"))?;
            for entry in history.trials.into_iter().chain(history.voids) {
                if let Some(path) = entry.episode.as_ref().and_then(|name| study.join(name).canonicalize().ok()) {
                    scores.insert(path, entry);
                }
            }
        }
        Ok(Self(scores))
    }

    /// Reads an episode, with its ledger's outcome in place of its own.
    pub fn read(&self, episode: &Path) -> Result<EpisodeInfo, chanter_episodes::Error> {
        let mut info = EpisodeInfo::read(episode)?;
        let entry = episode.canonicalize().ok().and_then(|path| self.0.get(&path));
        if let Some((outcome, entry)) = info.outcome.as_mut().zip(entry) {
            let is_void = entry.event == Event::Void;
            *outcome = Outcome {
                success: Some(entry.success),
                fault: entry.fault.clone(),
                stopped: is_void,
                voided: is_void,
                ..Outcome::default()
            };
        }
        Ok(info)
    }
}

/// The episodes at or under `path` that are usable and not discarded. The others are logged.
pub fn usable_episodes(path: &Path, may_unblind: bool) -> Result<Vec<EpisodeInfo>> {
    let scores = Scores::open(&[path.into()], may_unblind)?;
    let mut usable = Vec::new();
    for episode in find(path)?.into_iter().filter(|episode| !is_discarded(episode)) {
        match scores.read(&episode).map(|info| (info.why_unusable(), info)) {
            Ok((None, info)) => usable.push(info),
            Ok((Some(reason), _)) => tracing::warn!("leaving out {}: {reason}", episode.display()),
            Err(error) => tracing::warn!("leaving out {error}"),
        }
    }
    if usable.is_empty() {
        return Err(Error::input(format!(
            "{} has no usable episode. Name a folder of .mcap episodes, or one",
            path.display()
        )));
    }
    Ok(usable)
}
