//! A blind study's results are shown only on request, and its ledger records that.

use std::path::Path;

use chanter_trials::{Design, History, Ledger};

use super::entries;
use crate::{Error, Result};

/// A look at a blind study that its ledger does not have yet.
#[must_use = "it must be recorded before anything is shown"]
pub struct Unblinding<'a>(&'a Path);

impl Unblinding<'_> {
    /// Records that `command` is about to show the results. That cannot be taken back, so make every check first.
    pub fn record(self, command: &str) -> Result<()> {
        Ok(Ledger::record_unblinding(self.0, command, &entries::now())?)
    }
}

/// The history of the study in `folder`. If it is blind, the unblinding must be recorded before any of it is shown.
pub fn read_history(folder: &Path, may_unblind: bool) -> Result<(History, Option<Unblinding<'_>>)> {
    let history = History::read(folder)?;
    let is_blind = history.design().is_some_and(Design::is_blind);
    if is_blind && !may_unblind {
        return Err(Error::input(format!(
            "{} is a blind study, with {} trials scored, and this would show which policy ran when. Pass --unblind, which its ledger records",
            folder.display(),
            history.trials.len()
        )));
    }
    Ok((history, is_blind.then_some(Unblinding(folder))))
}
