//! A blind study's results are shown only on request, and its ledger records that.

use std::path::Path;

use chanter_trials::{Design, History, Ledger};

use super::entries;
use crate::{Error, Result};

/// The history of the study in `folder`, for `command` to show.
pub fn read_history(folder: &Path, may_unblind: bool, command: &str) -> Result<History> {
    let history = History::read(folder)?;
    if !history.design().is_some_and(Design::is_blind) {
        return Ok(history);
    }
    if !may_unblind {
        return Err(Error::input(format!(
            "{} is a blind study, with {} trials scored, and this would show which policy ran when. Pass --unblind, which its ledger records",
            folder.display(),
            history.trials.len()
        )));
    }
    Ledger::record_unblinding(folder, command, &entries::now())?;
    Ok(history)
}
