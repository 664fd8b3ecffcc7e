//! A tick as it is published and recorded.

use serde::{Deserialize, Serialize};

use crate::{Control, Diagnostics, Interventions, JointState, Mode, TickRecord};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub tick: u64,
    pub mode: Mode,
    #[serde(default)]
    pub control: Control,
    #[serde(flatten)]
    pub measured: JointState,
    pub requested: JointState,
    pub executed: JointState,
    pub starved: bool,
    pub lateness_ms: f64,
    pub inference_ms: Option<f64>,
    pub diagnostics: Option<Diagnostics>,
    pub interventions: Interventions,
    pub fault: Option<String>,
    pub novelty: Option<f32>,
}

impl From<&TickRecord> for State {
    fn from(record: &TickRecord) -> Self {
        Self {
            tick: record.observation.tick,
            mode: record.mode,
            control: record.control,
            measured: record.observation.measured,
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
