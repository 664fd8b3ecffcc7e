//! What can be wrong with an episode that is whole.

use std::ops::Range;
use std::time::Duration;

use chanter_runtime::{Control, JointState, State, TICK_HZ};
use serde::{Deserialize, Serialize};

/// An arm that moves less than this in a tick is idle.
const STILL: Tolerance = Tolerance { joint: 0.002, gripper: 0.0005 };
/// If the arm moves further than this while nobody steers, what follows does not continue what came before.
const CONTINUOUS: Tolerance = Tolerance { joint: 0.035, gripper: 0.005 };
/// Idling is flagged once it is both this long and this share of the episode.
const IDLE_SECONDS: f64 = 3.0;
const IDLE_SHARE: f64 = 0.3;
/// The share of servo steps in which the guard may act without a flag.
const TOO_CLAMPED: f64 = 0.1;

struct Tolerance {
    /// rad.
    joint: f64,
    /// m.
    gripper: f64,
}

impl Tolerance {
    fn covers(&self, from: &JointState, to: &JointState) -> bool {
        from.distance(to) < self.joint && (from.gripper - to.gripper).abs() < self.gripper
    }
}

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
    /// For each unbroken movement, the runs of frames at which a policy or the operator steered.
    #[serde(default)]
    steered: Vec<Vec<Range<u64>>>,
    /// Where the arm was when it began to hold, and whether it has moved since. `None` while it is steered.
    #[serde(skip)]
    hold: Option<(JointState, bool)>,
    /// The last tick, and when its images were captured.
    #[serde(skip)]
    last: Option<(State, Vec<Duration>)>,
}

impl Quality {
    /// Three frames at 30 Hz.
    pub const STALE_MS: f64 = 100.0;

    /// The times may count from anything.
    pub fn add(&mut self, state: &State, now: Duration, captured: Vec<Duration>) {
        if matches!(state.control, Control::Policy | Control::Teleop) {
            self.add_steered_frame();
        } else {
            self.held_frames += 1;
            let (held_at, has_moved) = self.hold.get_or_insert((state.executed, false));
            *has_moved |= !CONTINUOUS.covers(held_at, &state.executed);
        }
        self.frames += 1;
        self.operator_frames += u64::from(state.control != Control::Policy);
        self.guard_clamps = state.interventions.clamps();
        let ages = captured.iter().map(|time| now.saturating_sub(*time).as_micros() as f64 / 1000.0);
        self.stalest_ms = ages.fold(self.stalest_ms, f64::max);
        if let Some((last, before)) = &self.last {
            let missing = state.tick.saturating_sub(last.tick + 1);
            self.missing_ticks += missing;
            self.dropped_frames += missing + u64::from(captured.iter().zip(before).any(|(now, before)| now == before));
            self.idle_frames += u64::from(STILL.covers(&last.executed, &state.executed));
        }
        self.last = Some((state.clone(), captured));
    }

    fn add_steered_frame(&mut self) {
        let has_moved = self.hold.take().is_some_and(|(_, has_moved)| has_moved);
        if has_moved || self.steered.is_empty() {
            self.steered.push(Vec::new());
        }
        let runs = self.steered.last_mut().expect("there is a part");
        match runs.last_mut() {
            Some(run) if run.end == self.frames => run.end += 1,
            _ => runs.push(self.frames..self.frames + 1),
        }
    }

    /// Takes over the counts that a file has stored. The first release did not store which frames were steered, so if
    /// it held the arm at all, the counts have to come from the ticks.
    pub(crate) fn restore(&mut self, mut stored: Self) {
        if stored.steered.is_empty() {
            if stored.held_frames > 0 {
                return;
            }
            stored.steered.push(std::iter::once(0..stored.frames).collect());
        }
        *self = stored;
    }

    /// The frames to learn from. Holds are cut out. Where the arm moved with nobody steering, as in a glide, a new part
    /// begins, so that no jump is taken for an action.
    pub fn parts(&self) -> impl Iterator<Item = &[Range<u64>]> {
        self.steered.iter().map(Vec::as_slice).filter(|runs| frames_in(runs) > 1)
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
            ("idle", self.idle_seconds() > IDLE_SECONDS && self.idle_frames as f64 > IDLE_SHARE * frames),
            ("held", self.held_frames > u64::from(TICK_HZ) / 2),
            ("guard_clamps", self.guard_clamps as f64 > TOO_CLAMPED * frames * 10.0),
        ];
        flags.into_iter().filter_map(|(flag, raised)| raised.then_some(flag))
    }
}

pub(crate) fn frames_in(runs: &[Range<u64>]) -> u64 {
    runs.iter().map(|run| run.end.saturating_sub(run.start)).sum()
}
