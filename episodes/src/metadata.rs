//! What an episode says of itself, before its first tick and after its last.

use chanter_runtime::{ArmKind, Limits, Verdict};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One entry of the launch file, with the settings that were in effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub settings: Value,
}

/// What it takes, beside the launch file, to reproduce an episode.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// Each `--set` as it was typed.
    pub overrides: Vec<String>,
    pub bus: String,
    /// This and the limits are `None` in an episode of the first release.
    pub arm: Option<ArmKind>,
    pub limits: Option<Limits>,
    pub gripper_range: Option<f64>,
    /// How much higher than the limits say the guard took the table to be, for the calibration's joint offsets, m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table_allowance: Option<f64>,
    pub firmware: Option<String>,
    /// For each camera, what it says of itself; null if it is simulated.
    pub devices: IndexMap<String, Value>,
    pub scheduling: Option<String>,
    pub executor: Option<String>,
    /// The device that steered, in a demonstration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teleop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Named>,
    pub task: Option<Named>,
    pub condition: Option<Named>,
    pub seed: Option<u64>,
    pub layout: Option<usize>,
}

/// How an episode ended. A file without one is incomplete.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// The score of a simulated trial, or the mark of a demonstration.
    pub success: Option<bool>,
    /// The simulator's judgement of a run, which stands in for a score.
    pub verdict: Option<Verdict>,
    /// The simulator's view of a demonstration, which does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulator: Option<Verdict>,
    pub stopped: bool,
    pub fault: Option<String>,
    /// An operator scores the trial after the file is closed, in the study's ledger.
    pub scored_in_ledger: bool,
    /// Its ledger says that the trial does not count. No file stores this.
    #[serde(skip)]
    pub voided: bool,
}
