//! One line of a ledger.

use std::fmt;

use chanter_runtime::{Interventions, Percentiles};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Novelty, StudyHeader};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// The arm is about to move. If nothing follows, the attempt was cut off.
    Started,
    /// It has stopped, and the operator is to score it.
    Ended,
    /// An attempt that counts.
    #[default]
    Trial,
    /// One that does not, and is run again.
    Void,
    /// The last score is taken back, and that attempt is to be scored again.
    Undo,
    /// The results were shown.
    Unblind,
    /// The plan has grown.
    Amend,
    /// A trial's score is replaced.
    Correct,
    /// A trial was scored again, to measure agreement. Its own score stays.
    Review,
    /// The attempts up to this one left files, but the ledger, restored from a copy, has no score for them.
    Lost,
}

impl Event {
    /// Whether its line describes an attempt whole.
    pub(crate) fn is_attempt(self) -> bool {
        matches!(self, Self::Started | Self::Ended | Self::Trial | Self::Void)
    }
}

/// One attempt, as far as it has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub event: Event,
    /// Counts every attempt, voided ones too, from 0.
    pub attempt: usize,
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub layout: usize,
    pub success: bool,
    pub milestones: IndexMap<String, bool>,
    /// The milestones that count against the progress score.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mistakes: Vec<String>,
    /// Why it cannot be a success.
    pub failure: Option<Failure>,
    /// Why it is void, why its score was corrected, or why the plan was amended.
    pub reason: Option<String>,
    /// Who reviewed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The whole plan after an amendment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub study: Option<Box<StudyHeader>>,
    pub time: Option<String>,
    pub instruction: String,
    pub seed: u64,
    pub start_distance: Option<f64>,
    pub final_distance: Option<f64>,
    /// From the first move to the end, s. Ledgers before format 3 have none of these three.
    pub seconds: Option<f64>,
    /// From the first move until the task was done for good, or until the operator ended the trial, s.
    pub seconds_to_done: Option<f64>,
    /// The task's time limit, s.
    pub seconds_allowed: Option<f64>,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub starved_ticks: u64,
    pub inference_ms: Option<Percentiles>,
    pub interventions: Interventions,
    /// The root mean square of the joints' commanded acceleration, rad/s².
    pub smoothness: Option<f64>,
    pub novelty: Option<Novelty>,
    pub fault: Option<String>,
    pub stopped: bool,
    /// Within the study's folder: the recording, and a picture of the first and the last frame.
    pub episode: Option<String>,
    pub frames: Option<String>,
}

impl Entry {
    /// What the policy did wrong cannot be run again. A hold for novelty may be the scene's doing, as a stop may, and
    /// only the operator can tell a frozen drive from a blocked arm.
    pub fn can_be_voided(&self) -> bool {
        !matches!(self.failure, Some(Failure::PolicyFault | Failure::Takeover))
    }

    /// The share of the steps that were reached, less one step for each mistake, and at least 0. The steps are the
    /// milestones that are no mistakes, and then success, which implies them all.
    pub fn progress(&self) -> Option<f64> {
        // An earlier ledger could not mark its mistakes, which would then count as steps.
        self.seconds?;
        let (mistakes, steps): (Vec<_>, Vec<_>) =
            self.milestones.iter().partition(|(name, _)| self.mistakes.contains(name));
        let count = |milestones: &[(&String, &bool)]| milestones.iter().filter(|(_, reached)| **reached).count();
        let reached = if self.success { steps.len() + 1 } else { count(&steps) };
        Some(reached.saturating_sub(count(&mistakes)) as f64 / (steps.len() + 1) as f64)
    }

    /// A failure counts as the time limit, so that a policy gains nothing by succeeding only where that is quick.
    pub fn seconds_to_success(&self) -> Option<f64> {
        if self.success { self.seconds_to_done } else { self.seconds_allowed }
    }
}

/// Why an attempt cannot be a success. The quoted names are part of the ledger's format, so they never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    #[serde(rename = "the novelty monitor held the arm")]
    Novelty,
    #[serde(rename = "the policy brought on a fault")]
    PolicyFault,
    #[serde(rename = "the arm did not follow")]
    NotFollowing,
    #[serde(rename = "the operator took over")]
    Takeover,
    #[serde(rename = "it had to be stopped")]
    Stop,
    /// The fault's own message, in a simulated study, which has nobody to keep blind.
    #[serde(untagged)]
    Message(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Novelty => "the novelty monitor held the arm",
            Self::PolicyFault => "the policy caused a fault",
            Self::NotFollowing => "the arm did not follow its targets, because it was blocked or a drive froze",
            Self::Takeover => "the operator took over",
            Self::Stop => "it had to be stopped",
            Self::Message(message) => message,
        })
    }
}
