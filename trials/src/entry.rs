//! One line of a ledger.

use std::fmt;

use chanter_runtime::{Interventions, Percentiles};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::Novelty;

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
    Unblind,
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
    /// Why it cannot be a success.
    pub failure: Option<Failure>,
    /// Why it is void.
    pub reason: Option<String>,
    pub time: Option<String>,
    pub instruction: String,
    pub seed: u64,
    pub start_distance: Option<f64>,
    pub final_distance: Option<f64>,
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
    /// What the policy did wrong cannot be run again. A hold for novelty may be the scene's doing, as a stop may.
    pub fn can_be_voided(&self) -> bool {
        !matches!(self.failure, Some(Failure::PolicyFault | Failure::Takeover))
    }
}

/// Why an attempt cannot be a success. The quoted names are part of the ledger's format, so they never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    #[serde(rename = "the novelty monitor held the arm")]
    Novelty,
    #[serde(rename = "the policy brought on a fault")]
    PolicyFault,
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
            Self::Takeover => "the operator took over",
            Self::Stop => "it had to be stopped",
            Self::Message(message) => message,
        })
    }
}
