//! A policy is a function from a request to absolute targets.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use serde::Serialize;

use crate::{Fault, Frame, Image, JointState, Stop};

/// Ten seconds of motion. Rows are stored inline so that the servo never frees memory.
pub const MAX_ROWS: usize = 100;

/// Row `i` is the pose to reach `i + 1` ticks after the observation.
pub type Rows = ArrayVec<JointState, MAX_ROWS>;

/// Why a policy has no answer.
pub type PolicyError = Box<dyn std::error::Error + Send + Sync>;

/// What was seen at one tick.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Counted from the start of the motion.
    pub tick: u64,
    /// The pose that the arm reported.
    pub measured: JointState,
    /// One for each of the station's cameras, in its order.
    pub frames: Vec<Arc<Frame>>,
}

/// What the policy is asked to bring about.
#[derive(Clone, Debug, Default)]
pub struct Goal {
    /// The task in words.
    pub instruction: String,
    /// One for each of the station's cameras, in its order, if the task has one for it.
    pub images: Vec<Option<Image>>,
    /// The same for each stage on the way, in order.
    pub subgoals: Vec<Vec<Option<Image>>>,
}

/// Everything that a policy is told.
#[derive(Clone, Debug)]
pub struct Request {
    /// Changes whenever motion starts afresh; anything a policy remembers belongs to one epoch.
    pub epoch: u64,
    /// For any randomness in this answer.
    pub seed: u64,
    /// What to bring about.
    pub goal: Arc<Goal>,
    /// What is seen now.
    pub observation: Observation,
    /// What the guard let through at recent ticks, oldest first. The last is this tick's, so it is never empty.
    pub executed: Vec<JointState>,
    /// What the arm goes on to play until the answer lands, numbered as the answer's rows are: the rest of the
    /// last chunk, as far as the speed limit will let it get from the pose that was really executed.
    pub committed: Rows,
    /// How many of the answer's rows will be past when it lands, going by the previous answer.
    pub delay_ticks: usize,
    /// Nobody waits for the answer any more, so a long search may give up.
    pub abandoned: Stop,
}

impl Request {
    /// A request from outside any motion, whose answer moves nothing. `executed` must not be empty.
    pub fn standalone(goal: Arc<Goal>, observation: Observation, executed: Vec<JointState>, seed: u64) -> Self {
        let abandoned = Stop::default();
        Self { epoch: 0, seed, goal, observation, executed, committed: Rows::new(), delay_ticks: 0, abandoned }
    }

    /// Where the arm has been told to be at this tick.
    pub fn commanded(&self) -> JointState {
        self.executed[self.executed.len() - 1]
    }
}

/// A policy's answer, placed in time.
#[derive(Clone, Debug, Serialize)]
pub struct ActionChunk {
    /// The request's epoch.
    pub epoch: u64,
    /// The tick of the observation that this answers.
    pub observed: u64,
    /// The tick that the rows count from: the observation's, or later if the arm waited for them.
    pub tick: u64,
    /// One pose for each tick after `tick`.
    pub rows: Rows,
}

impl ActionChunk {
    /// The tick of the last row.
    pub(crate) fn end(&self) -> u64 {
        self.tick + self.rows.len() as u64
    }
}

/// What a policy has to say about how it came to a chunk.
pub type Diagnostics = Arc<serde_json::Value>;

/// A function from a request to absolute targets.
pub trait Policy {
    /// Row `i` of the answer is the pose to reach `i + 1` ticks after the observation.
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError>;

    /// Of the last chunk.
    fn diagnostics(&self) -> Option<Diagnostics> {
        None
    }
}

/// A policy's reply on its way to the servo.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub chunk: ActionChunk,
    pub fault: Option<Fault>,
    pub took: Duration,
}

/// Turns an error, a panic or a NaN into a fault. An error may be one already.
pub fn ask(policy: &mut dyn Policy, request: &Request) -> Result<Rows, Fault> {
    match catch_unwind(AssertUnwindSafe(|| policy.act(request))) {
        Ok(Ok(rows)) if rows.iter().all(JointState::is_finite) => Ok(rows),
        Ok(Ok(_)) => Err(Fault::NotFinite),
        Ok(Err(error)) => {
            Err(error.downcast().map_or_else(|error| Fault::Policy(error.to_string().into()), |fault| *fault))
        }
        Err(_) => Err(Fault::Policy("it panicked".into())),
    }
}

impl Answer {
    pub fn from_policy(policy: &mut dyn Policy, request: &Request) -> Self {
        let asked = Instant::now();
        let (rows, fault) = ask(policy, request).map_or_else(|fault| (Rows::new(), Some(fault)), |rows| (rows, None));
        let tick = request.observation.tick;
        let chunk = ActionChunk { epoch: request.epoch, observed: tick, tick, rows };
        Self { chunk, fault, took: asked.elapsed() }
    }
}
