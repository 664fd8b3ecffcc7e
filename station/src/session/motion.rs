//! Running a motion.

use std::ops::ControlFlow;
use std::time::Duration;

use chanter_episodes::{Header, Named, Outcome, WhenFull};
use chanter_runtime::{Fault, Monitor, Motion, Policy, Summary, TickRecord, Verdict, Worker, lockstep, realtime};
use chanter_sim::Judge;
use chanter_trials::Novelty;
use indexmap::IndexMap;
use serde_json::json;

use super::{MotionRecorder, PauseDetector, Session};
use crate::attempt::TrialSetup;
use crate::novelty::NoveltyCheck;
use crate::operator::{KeyHandler, Operator};
use crate::policy::{CameraNoise, Runner};
use crate::rig::Pace;
use crate::{Error, Result, RunFolder};

/// A terminal that has accepted no output for this long may not be passing keys on either.
const TERMINAL_LIMIT: Duration = Duration::from_secs(2);

/// What gives a motion its targets.
pub enum Driver {
    /// The launch file's policy at this index, which the session has loaded.
    Policy(usize),
    /// A policy that needs no loading, such as a planned path.
    Script(Box<dyn Policy + Send>),
    /// Only the operator, through the motion's steering.
    Operator,
}

/// Who says whether a recorded motion succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scoring {
    /// Nobody. The episode has the simulator's verdict, if there is one.
    Unscored,
    Simulator,
    /// The operator, afterwards, in the study's ledger.
    Ledger,
}

/// A motion that is an episode of its own.
pub(crate) struct EpisodeOptions<'a> {
    /// The file's name within the session's folder.
    pub name: String,
    pub scoring: Scoring,
    pub setup: TrialSetup<'a>,
}

/// One motion of a session.
pub struct MotionOptions<'a> {
    /// Its goal, its length and its timing.
    pub motion: Motion,
    /// What gives it its targets.
    pub driver: Driver,
    /// Takes the keys that have a job. Any other stops the motion.
    pub keys: Option<KeyHandler>,
    /// Without this, only the ticks before a fault are recorded.
    pub(crate) episode: Option<EpisodeOptions<'a>>,
}

impl MotionOptions<'_> {
    /// A motion that any key stops.
    pub fn new(motion: Motion, driver: Driver) -> Self {
        Self { motion, driver, keys: None, episode: None }
    }
}

/// What a motion came to. The arm is holding.
pub struct MotionResult {
    /// Its counts and timings, and the fault that ended it, if one did.
    pub summary: Summary,
    /// What the novelty monitor read, if the policy has one.
    pub novelty: Option<Novelty>,
    /// The simulator's judgement, if the cameras see nothing else.
    pub verdict: Option<Verdict>,
    /// The simulated task's milestones, and whether each was reached.
    pub milestones: IndexMap<String, bool>,
    /// For how many ticks at the end the simulator saw the task done.
    pub ticks_done: u64,
    /// Whether it was stopped because the console page that started it had gone.
    pub lost_console: bool,
    /// The recording's name within the folder if there is one, or why it failed.
    pub episode: Result<Option<String>>,
}

impl MotionResult {
    /// Fails if the motion faulted, or its recording in `folder` failed. A fault is told first.
    pub fn check(self, folder: &RunFolder) -> Result<Summary> {
        let Some(fault) = self.summary.fault.clone() else { return self.episode.map(|_| self.summary) };
        let sequel = match self.episode {
            Ok(name) => {
                format!("The ticks that led to it are in {}", folder.path().join(name.unwrap_or_default()).display())
            }
            Err(error) => format!("And {error}"),
        };
        Err(Error::Motion { fault, sequel })
    }
}

/// The checks that run on the tick's own thread.
struct Watchdogs<'a> {
    /// Is looked at once, before anything moves.
    pauses: Option<&'a PauseDetector>,
    /// `None` on a virtual clock, where no arm is left moving.
    operator: Option<&'a dyn Operator>,
    novelty: Option<NoveltyCheck<'a>>,
}

impl Monitor for Watchdogs<'_> {
    fn check(&mut self, tick: &mut TickRecord) -> Result<(), Fault> {
        if let Some(pauses) = self.pauses.take() {
            pauses.check()?;
        }
        if let Some(novelty) = &mut self.novelty {
            novelty.check(tick)?;
        }
        match self.operator.map(Operator::stalled_for) {
            Some(stalled) if stalled >= TERMINAL_LIMIT => Err(Fault::TerminalStalled(stalled)),
            _ => Ok(()),
        }
    }
}

impl Session<'_> {
    /// Runs one motion, and leaves the arm holding. `observe` is shown each tick with the simulator's verdict so far,
    /// and may end the motion. It must not draw or write itself: if it falls two seconds behind, that is a fault.
    pub fn run(
        &mut self,
        options: MotionOptions,
        mut observe: impl FnMut(&TickRecord, Option<Verdict>) -> ControlFlow<()>,
    ) -> Result<MotionResult> {
        let MotionOptions { mut motion, driver, keys, episode } = options;
        let launch = self.station.launch;
        let operator = self.station.operator;
        let publishers = self.publishers;
        let real_clock = self.rig.real_clock();
        let pace = if real_clock.is_some() { Pace::Real } else { Pace::Virtual };
        let policy_index = if let Driver::Policy(index) = driver { Some(index) } else { None };

        motion.halt = self.next_halt();
        let watched_keys = self.watch_motion_keys(keys);
        let mut recorder = self.start_recorder(&motion, policy_index, episode.as_ref(), pace)?;
        let noise = CameraNoise::new(launch, episode.as_ref().map_or(0.0, |episode| episode.setup.condition.noise));
        let mut script = match driver {
            Driver::Script(script) if pace == Pace::Real => {
                let (worker, ()) = Worker::spawn(|| Ok::<_, Error>((script as Box<dyn Policy>, ())))?;
                Some(Runner::Worker(worker))
            }
            Driver::Script(script) => Some(Runner::Caller(script)),
            Driver::Policy(_) | Driver::Operator => None,
        };
        let mut watchdogs =
            Watchdogs { pauses: self.pauses.as_ref(), operator: real_clock.map(|_| operator), novelty: None };
        let mut runner = script.as_mut();
        if let Some(index) = policy_index {
            let pool = self.policies.as_mut().filter(|pool| pool.indices.contains(&index));
            let pool = pool.ok_or_else(|| Error::input(format!("the session has not loaded policy {index}")))?;
            pool.choose(index, noise.clone(), self.rig.simulation().cloned());
            watchdogs.novelty = launch.policies[index].novelty.as_ref().map(|setup| {
                NoveltyCheck::new(&pool.monitors, index, setup.hold_above, noise, pace, motion.faults.clone())
            });
            runner = Some(&mut pool.runner);
        }

        let console = publishers.console.as_ref().zip(self.go.take());
        if let Some((console, go)) = &console {
            console.guard(&go.halt, go.page.clone());
        }

        let mut judge = self.rig.judged_simulation().map(|simulation| (simulation, Judge::default()));
        let pass_on = |tick: TickRecord| {
            let verdict = judge.as_mut().map(|(simulation, judge)| {
                simulation.show(judge);
                judge.verdict()
            });
            publishers.publish(&tick);
            let flow = observe(&tick, verdict);
            recorder.record(tick)?;
            flow
        };
        let controller = &mut self.controller;
        let mut summary = match (real_clock, runner) {
            (Some(clock), Some(Runner::Worker(worker))) => {
                realtime::run(controller, clock, Some(worker), &motion, Some(&mut watchdogs), pass_on)
            }
            (Some(clock), None) => realtime::run(controller, clock, None, &motion, Some(&mut watchdogs), pass_on),
            (None, Some(Runner::Caller(policy))) => {
                lockstep::run(controller, self.rig.clock(), policy.as_mut(), &motion, Some(&mut watchdogs), pass_on)
            }
            _ => return Err(Error::input("an operator can steer only in real time")),
        };
        let lost_console = console.is_some_and(|(console, _)| console.was_lost());
        drop(watched_keys);

        // Through a server, a timeout may be the link's fault.
        if let Some(link) = policy_index.and_then(|index| launch.policies[index].learned()?.server.as_ref()) {
            summary.fault = summary.fault.take().map(|fault| link.blame(fault));
        }
        let novelty = watchdogs.novelty.and_then(|check| check.finish(summary.fault.as_ref()));
        let judge = judge.map(|(_, judge)| judge);
        let verdict = judge.as_ref().map(Judge::verdict);
        let milestones =
            judge.iter().flat_map(Judge::milestones).map(|(name, reached)| (name.into(), reached)).collect();
        let ticks_done = judge.as_ref().map_or(0, Judge::ticks_done);
        let scoring = episode.map_or(Scoring::Unscored, |episode| episode.scoring);
        let episode = recorder.finish(&outcome(&summary, verdict, scoring));
        Ok(MotionResult { summary, novelty, verdict, milestones, ticks_done, lost_console, episode })
    }

    fn start_recorder(
        &self,
        motion: &Motion,
        policy: Option<usize>,
        episode: Option<&EpisodeOptions>,
        pace: Pace,
    ) -> Result<MotionRecorder> {
        let launch = self.station.launch;
        let mut header = Header { goal: motion.goal.clone(), ..self.header.clone() };
        let Some(episode) = episode else { return Ok(MotionRecorder::on_fault(&self.folder, None, header)) };
        episode.setup.describe(&mut header.context);
        header.context.policy = policy.and_then(|index| {
            let (name, _) = launch.policies.get_index(index)?;
            Some(Named { name: name.clone(), settings: json!(self.pool().description(index)) })
        });
        if !launch.recording {
            return Ok(MotionRecorder::on_fault(&self.folder, Some(episode.name.clone()), header));
        }
        let when_full = if pace == Pace::Real { WhenFull::Fail } else { WhenFull::Block };
        MotionRecorder::whole(&self.folder, episode.name.clone(), header, when_full)
    }
}

fn outcome(summary: &Summary, verdict: Option<Verdict>, scoring: Scoring) -> Outcome {
    let ending = Outcome {
        stopped: summary.stopped,
        fault: summary.fault.as_ref().map(ToString::to_string),
        ..Outcome::default()
    };
    match scoring {
        Scoring::Unscored => Outcome { verdict, ..ending },
        Scoring::Simulator => Outcome { success: Some(summary.is_success(verdict)), simulator: verdict, ..ending },
        Scoring::Ledger => Outcome { scored_in_ledger: true, ..ending },
    }
}
