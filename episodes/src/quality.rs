//! What can be wrong with an episode that is whole.

use std::time::Duration;

use chanter_runtime::{Control, State, TICK_HZ};
use serde::{Deserialize, Serialize};

/// An arm that moves less than this in a tick is idle: rad, and the gripper's m.
const STILL: [f64; 2] = [0.002, 0.0005];
/// Idling is flagged once it is both this many seconds and this share of the episode.
const TOO_IDLE: [f64; 2] = [3.0, 0.3];
/// The share of servo steps in which the guard may act without a flag.
const TOO_CLAMPED: f64 = 0.1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quality {
    pub frames: u64,
    /// Ticks that are not in the file at all.
    pub missing_ticks: u64,
    /// Those, and ticks at which some camera had nothing new.
    pub dropped_frames: u64,
    /// The age of the oldest image that was recorded as current.
    pub stalest_ms: f64,
    pub idle_frames: u64,
    /// Servo steps in which the guard limited the speed, a boundary or the lead.
    pub guard_clamps: u64,
    /// Ticks at which an operator had the arm.
    pub operator_frames: u64,
    /// Those of them at which it held, or glided to the leader.
    pub held_frames: u64,
    /// The last tick, and when its images were captured.
    #[serde(skip)]
    last: Option<(State, Vec<Duration>)>,
}

impl Quality {
    /// Three frames at 30 Hz.
    pub const STALE_MS: f64 = 100.0;

    /// The times may count from anything.
    pub fn add(&mut self, state: &State, now: Duration, captured: Vec<Duration>) {
        self.frames += 1;
        self.operator_frames += u64::from(state.control != Control::Policy);
        self.held_frames += u64::from(!matches!(state.control, Control::Policy | Control::Teleop));
        self.guard_clamps = state.interventions.clamps();
        let ages = captured.iter().map(|time| now.saturating_sub(*time).as_micros() as f64 / 1000.0);
        self.stalest_ms = ages.fold(self.stalest_ms, f64::max);
        if let Some((last, before)) = &self.last {
            let missing = state.tick.saturating_sub(last.tick + 1);
            self.missing_ticks += missing;
            self.dropped_frames += missing + u64::from(captured.iter().zip(before).any(|(now, before)| now == before));
            let (from, to) = (last.executed, state.executed);
            self.idle_frames +=
                u64::from(from.distance(&to) < STILL[0] && (from.gripper - to.gripper).abs() < STILL[1]);
        }
        self.last = Some((state.clone(), captured));
    }

    pub fn has_motion(&self) -> bool {
        self.idle_frames + 1 < self.frames
    }

    pub fn idle_seconds(&self) -> f64 {
        self.idle_frames as f64 / f64::from(TICK_HZ)
    }

    pub fn flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        let frames = self.frames as f64;
        let flags = [
            ("dropped_frames", self.dropped_frames > 0),
            ("stale_camera", self.stalest_ms > Self::STALE_MS),
            ("idle", self.idle_seconds() > TOO_IDLE[0] && self.idle_frames as f64 > TOO_IDLE[1] * frames),
            ("held", self.held_frames > u64::from(TICK_HZ) / 2),
            ("guard_clamps", self.guard_clamps as f64 > TOO_CLAMPED * frames * 10.0),
        ];
        flags.into_iter().filter_map(|(flag, raised)| raised.then_some(flag))
    }
}
