//! The 10 Hz step: observe, ask the policy, report.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use crate::servo::{Servo, ServoLinks, ServoReport};
use crate::{
    ActionChunk, Control, Diagnostics, Dynamics, Fault, Interventions, JointState, Mode, Monitor, Motion, NamedCamera,
    Observation, Pacing, Request, Rows, Stop, TICK_PERIOD, Time, seed,
};

/// The executed poses that a request carries.
pub const HISTORY_TICKS: usize = 32;
/// Left in a chunk when the next is expected, in case that takes longer than the last.
const SPARE_ROWS: u64 = 2;

/// A chunk that has reached the servo.
#[derive(Clone, Debug, Serialize)]
pub struct Landed {
    /// The chunk, as it is played.
    #[serde(flatten)]
    pub chunk: ActionChunk,
    /// What the policy said of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostics: Option<Diagnostics>,
    /// The policy's time.
    #[serde(skip)]
    pub took: Duration,
}

/// Everything that happened at one tick.
#[derive(Clone, Debug)]
pub struct TickRecord {
    /// When the tick ran.
    pub time: Time,
    /// How long after it was due that was.
    pub lateness: Duration,
    /// Whether the arm is moving.
    pub mode: Mode,
    /// Who is steering.
    pub control: Control,
    /// What was seen.
    pub observation: Observation,
    /// The velocities and efforts that came with the observed pose.
    pub dynamics: Dynamics,
    /// The pose that the policy or the operator wanted at this tick.
    pub requested: JointState,
    /// The pose that the guard let through for this tick.
    pub executed: JointState,
    /// The chunk that landed since the previous tick.
    pub landed: Option<Landed>,
    /// There was no row for this tick, though the policy had answered before and no pause was asked for.
    pub starved: bool,
    /// Since the motion began.
    pub interventions: Interventions,
    /// The fault that has stopped the arm.
    pub fault: Option<Fault>,
    /// The novelty monitor's newest reading.
    pub novelty: Option<f32>,
}

impl TickRecord {
    /// The record of an arm that is holding `held`, outside any motion.
    pub fn at_rest(time: Time, observation: Observation, held: JointState) -> Self {
        Self {
            time,
            lateness: Duration::ZERO,
            mode: Mode::Holding,
            control: Control::Policy,
            observation,
            dynamics: Dynamics::default(),
            requested: held,
            executed: held,
            landed: None,
            starved: false,
            interventions: Interventions::default(),
            fault: None,
            novelty: None,
        }
    }
}

pub(crate) struct Tick<'a> {
    cameras: &'a mut [NamedCamera],
    motion: &'a Motion,
    monitor: Option<&'a mut dyn Monitor>,
    start: Time,
    /// The guard's limit, rad/s.
    speed: f64,
    links: ServoLinks,
    report: ServoReport,
    executed: VecDeque<JointState>,
    /// The tick of the request that is with the policy. There is only ever one, so each sees the last answer.
    awaited: Option<u64>,
    delay_ticks: usize,
}

impl<'a> Tick<'a> {
    pub fn new(
        cameras: &'a mut [NamedCamera],
        motion: &'a Motion,
        monitor: Option<&'a mut dyn Monitor>,
        start: Time,
        speed: f64,
        servo: &Servo,
    ) -> Self {
        let links = servo.links().clone();
        let report = servo.report().clone();
        let executed = VecDeque::with_capacity(HISTORY_TICKS);
        Self { cameras, motion, monitor, start, speed, links, report, executed, awaited: None, delay_ticks: 0 }
    }

    pub fn due(&self, tick: u64) -> Time {
        self.start + TICK_PERIOD * tick as u32
    }

    pub fn step(&mut self, tick: u64, now: Time) -> (TickRecord, Option<Request>) {
        if let Some(report) = self.links.reports.take() {
            self.awaited.take_if(|_| report.epoch != self.report.epoch);
            self.report = report;
        }
        let frames = self.cameras.iter_mut().map(|(_, camera)| camera.newest(now)).collect();
        let observation = Observation { tick, measured: self.report.measured, frames };
        if self.executed.len() == HISTORY_TICKS {
            self.executed.pop_front();
        }
        self.executed.push_back(self.report.executed);
        let landed = self.collect_answer();

        let mut request = None;
        if let Some(fault) = self.stale_camera(&observation, now).or_else(|| self.overdue_answer(now)) {
            self.links.faults.put(fault);
        } else if (self.report.mode, self.report.control) == (Mode::Running, Control::Policy)
            && self.awaited.is_none()
            && self.is_time_to_ask(tick)
        {
            self.awaited = Some(tick);
            request = Some(self.request(observation.clone()));
        }

        let starved = self.report.mode == Mode::Running
            && matches!(self.motion.pacing, Pacing::ReplanTicks(_))
            && self.chunk().is_some_and(|chunk| chunk.end() < tick);
        let mut record = TickRecord {
            time: now,
            lateness: now.since(self.due(tick)),
            mode: self.report.mode,
            control: self.report.control,
            observation,
            dynamics: self.report.dynamics,
            requested: self.report.requested,
            executed: self.report.executed,
            landed,
            starved,
            interventions: self.report.interventions,
            fault: self.report.fault.clone(),
            novelty: None,
        };
        if let Some(monitor) = &mut self.monitor
            && let Err(fault) = monitor.check(&mut record)
        {
            self.links.faults.put(fault);
            request = None;
        }
        (record, request)
    }

    fn chunk(&self) -> Option<&ActionChunk> {
        self.report.answer.as_ref().map(|(answer, _)| &answer.chunk)
    }

    pub fn links(&self) -> &ServoLinks {
        &self.links
    }

    fn is_time_to_ask(&self, tick: u64) -> bool {
        tick >= self.motion.start.first_request
            && self.chunk().is_none_or(|chunk| match self.motion.pacing {
                Pacing::ReplanTicks(every) => {
                    tick >= chunk.observed + every || chunk.end() <= tick + self.delay_ticks as u64 + SPARE_ROWS
                }
                Pacing::PauseAfter(_) => tick >= chunk.end(),
            })
    }

    fn collect_answer(&mut self) -> Option<Landed> {
        let (answer, landed) = self.report.answer.as_ref()?;
        let asked = self.awaited.take_if(|asked| *asked == answer.chunk.observed)?;
        if let Pacing::ReplanTicks(_) = self.motion.pacing {
            let was_held_back = asked < self.motion.start.first_move;
            let delay = if was_held_back { answer.took.max(self.motion.delay) } else { landed.since(self.due(asked)) };
            self.delay_ticks = delay.div_duration_f64(TICK_PERIOD) as usize;
        }
        Some(Landed { chunk: answer.chunk.clone(), diagnostics: self.links.diagnostics.take(), took: answer.took })
    }

    fn stale_camera(&self, observation: &Observation, now: Time) -> Option<Fault> {
        self.cameras
            .iter()
            .zip(&observation.frames)
            .find_map(|((name, camera), frame)| camera.check_age(name, now.since(frame.captured)).err())
    }

    fn overdue_answer(&self, now: Time) -> Option<Fault> {
        let timeout = self.motion.timeout;
        // No answer is taken before the first move, and that wait is not the policy's.
        let since = self.awaited?.max(self.motion.start.first_move);
        (now.since(self.due(since)) > timeout).then_some(Fault::PolicyTimeout(timeout))
    }

    fn committed(&self, tick: u64) -> Rows {
        let rows =
            self.chunk().into_iter().flat_map(|chunk| chunk.rows.iter().skip(tick.saturating_sub(chunk.tick) as usize));
        let stride = self.speed * TICK_PERIOD.as_secs_f64();
        let limited = rows.scan(self.report.executed, |pose, row| {
            let distance = pose.distance(row);
            *pose = if distance > stride {
                JointState { gripper: row.gripper, ..pose.toward(row, stride / distance) }
            } else {
                *row
            };
            Some(*pose)
        });
        limited.collect()
    }

    fn request(&self, observation: Observation) -> Request {
        Request {
            epoch: self.report.epoch,
            seed: seed::derive(self.motion.seed, "request", observation.tick),
            goal: self.motion.goal.clone(),
            executed: self.executed.iter().copied().collect(),
            committed: self.committed(observation.tick),
            delay_ticks: self.delay_ticks,
            abandoned: Stop::default(),
            observation,
        }
    }
}
