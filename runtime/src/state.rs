//! A tick as it is published and recorded.

use serde::Serialize;

use crate::{Diagnostics, Interventions, JointState, Mode, TickRecord};

#[derive(Debug, Serialize)]
pub struct State {
    tick: u64,
    mode: Mode,
    #[serde(flatten)]
    measured: JointState,
    requested: JointState,
    executed: JointState,
    starved: bool,
    lateness_ms: f64,
    inference_ms: Option<f64>,
    diagnostics: Option<Diagnostics>,
    interventions: Interventions,
    fault: Option<String>,
}

impl From<&TickRecord> for State {
    fn from(record: &TickRecord) -> Self {
        Self {
            tick: record.observation.tick,
            mode: record.mode,
            measured: record.observation.measured,
            requested: record.requested,
            executed: record.executed,
            starved: record.starved,
            lateness_ms: record.lateness.as_micros() as f64 / 1000.0,
            inference_ms: record.landed.as_ref().map(|landed| landed.took.as_micros() as f64 / 1000.0),
            diagnostics: record.landed.as_ref().and_then(|landed| landed.diagnostics.clone()),
            interventions: record.interventions,
            fault: record.fault.as_ref().map(ToString::to_string),
        }
    }
}
