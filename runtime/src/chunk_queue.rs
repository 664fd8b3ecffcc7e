//! From rows at 10 Hz to a pose for each servo step.

use crate::{ActionChunk, Envelope, JointState, Motion, Pacing, SERVO_PERIOD, TICK_PERIOD, Time};

/// Plays the newest chunk of one epoch.
#[derive(Debug)]
pub(crate) struct ChunkQueue {
    /// The time of tick 0.
    start: Time,
    /// No chunk is taken before this.
    opens: Time,
    pacing: Pacing,
    chunk: Option<ActionChunk>,
    /// Runs from row to row in straight lines, and stays continuous when the chunk changes.
    reference: JointState,
}

impl ChunkQueue {
    pub fn new(start: Time, motion: &Motion, from: JointState) -> Self {
        let opens = start + TICK_PERIOD * motion.start.first_move as u32;
        Self { start, opens, pacing: motion.pacing, chunk: None, reference: from }
    }

    pub fn is_open(&self, now: Time) -> bool {
        now >= self.opens
    }

    /// Plays `chunk` from now on, and leaves it as it will be played.
    ///
    /// An arm that has stood still since the observation starts at the first row, and not some way into the motion.
    /// A chunk whose rows are all past is too late even for that, unless the arm paused for it or it was held back.
    pub fn take_up(&mut self, chunk: &mut ActionChunk, now: Time) {
        let ticks = now.since(self.start).div_duration_f64(TICK_PERIOD);
        let was_held_back = self.opens > self.start && now.since(self.opens) < TICK_PERIOD;
        let waited = match self.pacing {
            Pacing::ReplanTicks(_) => self.chunk.is_none() && (was_held_back || ticks < chunk.end() as f64),
            Pacing::PauseAfter(rows) => {
                chunk.rows.truncate(rows);
                true
            }
        };
        if waited {
            chunk.tick = ticks.round() as u64;
        }
        self.chunk = Some(chunk.clone());
    }

    /// Forgets its chunk, and goes on from `from`.
    pub fn clear(&mut self, from: JointState) {
        (self.chunk, self.reference) = (None, from);
    }

    pub fn reference(&self) -> JointState {
        self.reference
    }

    /// The rows due at or after `time`, and when the first of them is.
    fn upcoming(&self, time: Time) -> Option<(&[JointState], Time)> {
        let chunk = self.chunk.as_ref()?;
        let due = (time.since(self.start).as_nanos().div_ceil(TICK_PERIOD.as_nanos()) as u64).max(chunk.tick + 1);
        let rows = chunk.rows.get((due - chunk.tick - 1) as usize..).filter(|rows| !rows.is_empty())?;
        Some((rows, self.start + TICK_PERIOD * due as u32))
    }

    /// The pose to ask the guard for at `time`, one servo step after `commanded`.
    ///
    /// The guard only ever sees one step, so chasing a far pose at its limits would overshoot. This catches
    /// up with the reference no faster than it can brake, and never passes the furthest of the rows to come.
    /// With no row left it brings the arm to rest.
    pub fn advance(&mut self, time: Time, commanded: &JointState, envelope: &Envelope) -> JointState {
        let Some((rows, due)) = self.upcoming(time) else {
            self.reference = *commanded;
            return *commanded;
        };
        let step = SERVO_PERIOD.as_secs_f64();
        let next = self.reference.toward(&rows[0], step / (step + due.since(time).as_secs_f64()));
        let stoppable = |distance| envelope.limits.stoppable(distance);
        let joints = std::array::from_fn(|joint| {
            let here = commanded.joints[joint];
            let (low, high) = rows
                .iter()
                .map(|row| row.joints[joint])
                .fold((here, here), |(low, high), angle| (low.min(angle), high.max(angle)));
            let follow = next.joints[joint] - self.reference.joints[joint];
            let catch_up = stoppable(self.reference.joints[joint] - here);
            here + (follow + catch_up).min(stoppable(high - here)).max(stoppable(low - here))
        });
        self.reference = next;
        JointState { joints, gripper: next.gripper }
    }
}
