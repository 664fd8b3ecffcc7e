//! Watching a study's trials, correcting their scores and scoring them again. Nothing here names a policy.

use std::path::{Path, PathBuf};

use chanter_input::suggest;
use chanter_runtime::seed;
use chanter_trials::{Entry, Event, History, Ledger};
use indexmap::IndexMap;
use serde::Serialize;

use super::entries;
use crate::episodes::write_video;
use crate::{Error, Result, RunFolder};

/// What may be shown of a trial in a blind study.
#[derive(Clone, Debug, Serialize)]
pub struct ScoredTrial {
    /// The attempt's number, and the code that the operator saw.
    pub id: String,
    /// When it began.
    pub time: Option<String>,
    /// The task's name.
    pub task: String,
    /// The condition's name.
    pub condition: String,
    /// The layout's number.
    pub layout: usize,
    /// What the policy was told.
    pub instruction: String,
    /// Its score, after any correction.
    pub success: bool,
    /// The task's milestones, and whether each was reached.
    pub milestones: IndexMap<String, bool>,
}

/// A study's scores.
pub struct Scoresheet {
    folder: RunFolder,
    history: History,
}

impl Scoresheet {
    /// Reads them. This works while the study is running, but a change does not.
    pub fn open(folder: &Path) -> Result<Self> {
        let history = History::read(folder)?;
        if history.design().is_none() {
            return Err(Error::input(format!(
                "the ledger in {} is of format 1, which can only be reported",
                folder.display()
            )));
        }
        Ok(Self { folder: RunFolder::continuing(folder.into()), history })
    }

    /// In the order in which they were run.
    pub fn trials(&self) -> Vec<ScoredTrial> {
        self.history.trials.iter().map(|trial| self.shown(trial)).collect()
    }

    /// Those that `by` has not scored again and that can be watched, in a random order. So a reviewer who stops early
    /// has seen a fair sample.
    pub fn left_to_review(&self, by: &str) -> Vec<ScoredTrial> {
        let own = self.history.reviews.iter().filter(|(review, _)| review.by.as_deref() == Some(by.trim()));
        let done = std::collections::HashSet::<_>::from_iter(own.map(|(review, _)| review.attempt));
        let is_left = |trial: &&Entry| trial.episode.is_some() && !done.contains(&trial.attempt);
        let mut left = Vec::from_iter(self.history.trials.iter().filter(is_left));
        left.sort_by_key(|trial| seed::derive(0, "review", trial.attempt as u64));
        left.into_iter().map(|trial| self.shown(trial)).collect()
    }

    /// Writes the trial's cameras as a video, and returns its path.
    pub fn video(&self, id: &str) -> Result<PathBuf> {
        let trial = self.find(id)?;
        let missing = || Error::input(format!("trial {id} was not recorded, so it cannot be watched"));
        let episode = self.folder.path().join(trial.episode.as_ref().ok_or_else(missing)?);
        let path = self.folder.file(&format!("videos/{}.mp4", self.id(trial)))?;
        std::fs::remove_file(&path).ok();
        write_video(&episode, &path)?;
        Ok(path)
    }

    /// Replaces a trial's score by a new line in the ledger. `reached` replaces its milestones, if it is given.
    pub fn correct(
        &mut self,
        id: &str,
        success: bool,
        reached: Option<&[String]>,
        reason: &str,
    ) -> Result<ScoredTrial> {
        let trial = self.find(id)?;
        if reason.trim().is_empty() {
            return Err(Error::input("a correction needs a reason, which the report will quote. Give one"));
        }
        if let Some(failure) = trial.failure.as_ref().filter(|_| success) {
            return Err(Error::input(format!("trial {id} cannot be a success: {failure}")));
        }
        let mut milestones = trial.milestones.clone();
        if let Some(reached) = reached {
            let reached = Vec::from_iter(reached.iter().filter(|name| !name.is_empty()));
            if let Some(unknown) = reached.iter().find(|name| !milestones.contains_key(**name)) {
                let advice = suggest(unknown, &Vec::from_iter(milestones.keys()));
                return Err(Error::input(format!("trial {id} has no milestone `{unknown}`. {advice}")));
            }
            milestones.iter_mut().for_each(|(name, is_reached)| *is_reached = reached.contains(&name));
        }
        if success == trial.success && milestones == trial.milestones {
            return Err(Error::input(format!("trial {id} has that score already, so nothing was changed")));
        }
        let attempt = trial.attempt;
        self.append(Entry {
            attempt,
            success,
            milestones,
            reason: Some(reason.into()),
            ..entries::now_for(Event::Correct)
        })?;
        Ok(self.shown(self.find(id)?))
    }

    /// Records a second score, which leaves the trial's own as it is.
    pub fn review(&mut self, id: &str, success: bool, by: &str) -> Result<()> {
        if by.trim().is_empty() {
            return Err(Error::input("a review needs its scorer's name. Give one"));
        }
        let attempt = self.find(id)?.attempt;
        self.append(Entry { attempt, success, by: Some(by.trim().into()), ..entries::now_for(Event::Review) })
    }

    fn append(&mut self, entry: Entry) -> Result<()> {
        // To the nanosecond, since a line that is the same as an earlier one counts as doubled.
        let entry = Entry { time: Some(jiff::Timestamp::now().to_string()), ..entry };
        let mut ledger = Ledger::resume(self.folder.path())?;
        if ledger.history.trial(entry.attempt).is_none() {
            return Err(Error::input("that trial's score has just been taken back. List the scores again"));
        }
        ledger.append(entry)?;
        self.history = ledger.history;
        Ok(())
    }

    fn id(&self, trial: &Entry) -> String {
        format!("{}-{}", trial.attempt, self.history.code(trial.attempt))
    }

    /// By its whole id, or by either part if that fits only one.
    fn find(&self, id: &str) -> Result<&Entry> {
        let fits = |trial: &&Entry| {
            let is_number = |text: &str| text.parse() == Ok(trial.attempt);
            let is_code = |text: &str| text.eq_ignore_ascii_case(&self.history.code(trial.attempt));
            id.split_once('-')
                .map_or_else(|| is_number(id) || is_code(id), |(number, code)| is_number(number) && is_code(code))
        };
        match &Vec::from_iter(self.history.trials.iter().filter(fits))[..] {
            [only] => Ok(only),
            [] => Err(Error::input(format!(
                "no trial that counts is called {id:.40}. See `chanter scores list {}`",
                self.folder.path().display()
            ))),
            many => {
                let ids = Vec::from_iter(many.iter().map(|trial| self.id(trial))).join(" and ");
                Err(Error::input(format!("{id} fits the trials {ids}. Name one of them whole")))
            }
        }
    }

    fn shown(&self, trial: &Entry) -> ScoredTrial {
        let Entry { time, task, condition, layout, instruction, success, milestones, .. } = trial.clone();
        ScoredTrial { id: self.id(trial), time, task, condition, layout, instruction, success, milestones }
    }
}
