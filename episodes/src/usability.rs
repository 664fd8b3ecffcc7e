//! The one rule for whether an episode may be learned from.
//!
//! `list`, `export` and teleop's count apply it. The recorder stores its result in each file, for the Python trainers.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use crate::{Outcome, Quality};

/// How an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Success,
    Failure,
    /// Finished, and not judged.
    Unmarked,
    /// An operator's trial that has no score, or that has been taken away from the ledger with its score.
    Unscored,
    /// By a key, a signal or `chanter stop`, before its task was seen to be done.
    Stopped,
    Fault,
    /// Its writer was killed, or is still at work.
    Incomplete,
}

impl Ending {
    pub fn of(outcome: Option<&Outcome>) -> Self {
        let Some(outcome) = outcome else { return Self::Incomplete };
        let seen_done = outcome.verdict.map(|verdict| verdict.success);
        match outcome.success.or(seen_done) {
            _ if outcome.fault.is_some() => Self::Fault,
            _ if outcome.scored_in_ledger => Self::Unscored,
            // Only a stop ends a run that has no time limit.
            _ if outcome.stopped && seen_done != Some(true) => Self::Stopped,
            Some(true) => Self::Success,
            Some(false) => Self::Failure,
            None => Self::Unmarked,
        }
    }
}

/// Why an episode may not be learned from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    Incomplete,
    Fault,
    Unscored,
    Void,
    /// A dataset's rows are evenly spaced.
    MissingTicks(u64),
    NoMotion,
    /// Nothing else is wrong with it.
    Stopped,
}

/// `None` if the episode is usable. A failure is: it shows how the world behaves, though it is no example to imitate.
pub fn why_unusable(outcome: Option<&Outcome>, quality: &Quality) -> Option<Unusable> {
    match Ending::of(outcome) {
        Ending::Incomplete => Some(Unusable::Incomplete),
        Ending::Fault => Some(Unusable::Fault),
        Ending::Unscored => Some(Unusable::Unscored),
        _ if outcome.is_some_and(|outcome| outcome.voided) => Some(Unusable::Void),
        _ if quality.missing_ticks > 0 => Some(Unusable::MissingTicks(quality.missing_ticks)),
        _ if !quality.has_motion() || quality.parts().next().is_none() => Some(Unusable::NoMotion),
        Ending::Stopped => Some(Unusable::Stopped),
        Ending::Success | Ending::Failure | Ending::Unmarked => None,
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Incomplete => write!(formatter, "incomplete"),
            Self::Fault => write!(formatter, "fault"),
            Self::Unscored => write!(formatter, "unscored: if it has a score, export it from its study's folder"),
            Self::MissingTicks(count) => write!(formatter, "{count} ticks missing"),
            Self::Void => write!(formatter, "a void trial"),
            Self::NoMotion => write!(formatter, "no motion"),
            Self::Stopped => write!(formatter, "stopped"),
        }
    }
}

/// The rule's result, as an episode stores it.
#[derive(Serialize)]
pub(crate) struct Training<'a> {
    unusable: Option<String>,
    failed: bool,
    parts: Vec<&'a [Range<u64>]>,
}

impl<'a> Training<'a> {
    pub fn of(outcome: &Outcome, quality: &'a Quality) -> Self {
        Self {
            unusable: why_unusable(Some(outcome), quality).map(|reason| reason.to_string()),
            failed: Ending::of(Some(outcome)) == Ending::Failure,
            parts: quality.parts().collect(),
        }
    }
}
