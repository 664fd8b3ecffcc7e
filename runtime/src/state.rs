//! A tick as it is published and recorded.

use serde::{Deserialize, Serialize};

use crate::{Control, Diagnostics, Dynamics, Interventions, JointState, Mode, TickRecord};

/// One tick, with the fields that `docs/formats.md` describes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// Counted from the start of the motion or the episode.
    pub tick: u64,
    /// Whether the arm is moving.
    pub mode: Mode,
    /// Who is steering.
    #[serde(default)]
    pub control: Control,
    /// The pose that the arm reported.
    #[serde(flatten)]
    pub measured: JointState,
    /// The velocities and efforts that it reported.
    #[serde(flatten)]
    pub dynamics: Dynamics,
    /// The pose that the policy or the operator wanted.
    pub requested: JointState,
    /// The pose that the guard let through.
    pub executed: JointState,
    /// There was no row to play.
    pub starved: bool,
    /// How late the tick woke.
    pub lateness_ms: f64,
    /// How long the chunk that just landed took.
    pub inference_ms: Option<f64>,
    /// What the policy said of that chunk.
    pub diagnostics: Option<Diagnostics>,
    /// The guard's counts so far.
    pub interventions: Interventions,
    /// The fault, in words.
    pub fault: Option<String>,
    /// The novelty monitor's newest reading.
    pub novelty: Option<f32>,
}

impl From<&TickRecord> for State {
    fn from(record: &TickRecord) -> Self {
        Self {
            tick: record.observation.tick,
            mode: record.mode,
            control: record.control,
            measured: record.observation.measured,
            dynamics: record.dynamics,
            requested: record.requested,
            executed: record.executed,
            starved: record.starved,
            lateness_ms: record.lateness.as_micros() as f64 / 1000.0,
            inference_ms: record.landed.as_ref().map(|landed| landed.took.as_micros() as f64 / 1000.0),
            diagnostics: record.landed.as_ref().and_then(|landed| landed.diagnostics.clone()),
            interventions: record.interventions,
            fault: record.fault.as_ref().map(ToString::to_string),
            novelty: record.novelty,
        }
    }
}
