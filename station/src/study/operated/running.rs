//! One attempt, from its start to its line in the ledger.

use std::ops::ControlFlow;
use std::time::Duration;

use chanter_runtime::{Blame, Fault, LateStart, Motion, Stop, Summary, TICK_HZ, TICK_PERIOD};
use chanter_trials::{Entry, Event, Failure};

use super::OperatorStudy;
use crate::attempt::Attempt;
use crate::launch::PolicySetup;
use crate::operator::{Action, Key, KeyHandler, Status};
use crate::session::{Driver, EpisodeOptions, MotionOptions, MotionResult, Scoring};
use crate::study::entries::{self, EndFrames};
use crate::teleop::{TeleopInput, takeover_status};
use crate::{Error, Result};

const END_TRIAL: char = 'e';

impl OperatorStudy<'_> {
    /// Every policy's first move comes at the same time, after the slowest could have answered.
    fn late_start(&self, policy: usize) -> LateStart {
        if !self.study.design.is_blind() {
            return LateStart::default();
        }
        let ticks_for = |(setup, took): (&PolicySetup, Duration)| {
            setup.delay.max(took.mul_f64(1.5)).div_duration_f64(TICK_PERIOD) as u64 + 1
        };
        let ticks =
            Vec::from_iter(self.launch.policies.values().zip(self.session.pool().answer_times()).map(ticks_for));
        let first_move = ticks.iter().copied().max().unwrap_or(0);
        LateStart { first_request: first_move - ticks[policy], first_move }
    }

    pub(super) fn attempt(&mut self, attempt: &Attempt, mut motion: Motion) -> Result<()> {
        motion.start = self.late_start(attempt.policy_index);
        let first_move = motion.start.first_move;
        motion.ticks += first_move;
        motion.steering = self.takeover.as_ref().map(|input| input.steering.clone());

        let number = self.study.history().attempts;
        let code = self.study.history().code(number);
        let name = format!("episodes/{number:05}-{code}.mcap");
        let entry = Entry {
            event: Event::Started,
            mistakes: attempt.setup.task.mistakes.clone(),
            episode: self.launch.recording.then(|| name.clone()),
            ..entries::planned(attempt, number, &motion)
        };
        self.study.ledger.append(entry.clone())?;

        let limit = format!("“{}”, for up to {} s.", entry.instruction, attempt.setup.task.ticks / u64::from(TICK_HZ));
        let end = Action::new(END_TRIAL, "It is over: end the trial");
        self.announce_motion(&format!("Trial {code} is running"), vec![limit], vec![end]);

        let is_over = Stop::default();
        let total = Some(motion.ticks);
        let operator = self.session.station.operator;
        let console = self.session.publishers.console.as_ref();
        let halt = self.session.next_halt();
        let episode = Some(EpisodeOptions { name, scoring: Scoring::Ledger, setup: attempt.setup });
        let options = MotionOptions {
            motion,
            driver: Driver::Policy(attempt.policy_index),
            keys: Some(self.keys(&is_over)),
            episode,
        };
        let mut ends = EndFrames::default();
        let result = self.session.run(options, |tick, _| {
            if console.is_some_and(|console| console.presses.try_recv().is_ok()) && !halt.is_requested() {
                is_over.request();
                halt.request();
            }
            ends.see(tick);
            let done = tick.observation.tick + 1;
            let message = format!("{} s; {}", done / u64::from(TICK_HZ), takeover_status(tick));
            operator.status(Status { done, total, message });
            ControlFlow::Continue(())
        })?;

        let entry = Entry {
            event: Event::Ended,
            failure: failure(&result.summary, is_over.is_requested()),
            episode: result.episode.as_ref().map_or(entry.episode.clone(), Clone::clone),
            frames: ends.save(&self.study.folder, number, self.launch.plan.count())?,
            ..entries::measured(entry, &result, first_move, 0)
        };
        let settled = self.settle(entry, result);
        operator.clear_status();
        settled
    }

    /// One key ends the trial, even during a takeover.
    fn keys(&self, is_over: &Stop) -> KeyHandler {
        let is_over = is_over.clone();
        let mut takeover = self.takeover.as_ref().map(TeleopInput::takeover_keys);
        Box::new(move |key| {
            if key == Key::Letter(END_TRIAL) {
                is_over.request();
                return false;
            }
            takeover.as_mut().is_some_and(|handle| handle(key))
        })
    }

    /// What is the rig's doing is void. The rest is for the operator to score.
    fn settle(&mut self, entry: Entry, result: MotionResult) -> Result<()> {
        if let Some(fault) = result.summary.fault.filter(|fault| fault.blame() == Blame::Rig) {
            self.void(entry, &fault.to_string())?;
            let sequel = "The arm is holding, and the attempt is void. Run the same command again to resume".into();
            return Err(Error::Motion { fault, sequel });
        }
        if let Err(error) = result.episode {
            self.void(entry, "it could not be recorded")?;
            return Err(error);
        }
        if result.lost_console && entry.can_be_voided() {
            self.void(entry, "the console was lost")?;
            tracing::warn!(
                "the console that started the trial went away, so the arm is holding and the attempt is void"
            );
            return Ok(());
        }
        Ok(self.study.ledger.append(entry)?)
    }
}

/// Why the attempt cannot be a success, in terms that are the same for every policy.
fn failure(summary: &Summary, was_ended: bool) -> Option<Failure> {
    match summary.fault.as_ref().map(Fault::blame) {
        Some(Blame::Scene) => Some(Failure::Novelty),
        _ if matches!(summary.fault, Some(Fault::NotFollowing { .. })) && summary.operator_ticks == 0 => {
            Some(Failure::NotFollowing)
        }
        Some(Blame::Policy) => Some(Failure::PolicyFault),
        _ if summary.operator_ticks > 0 => Some(Failure::Takeover),
        _ if summary.stopped && !was_ended => Some(Failure::Stop),
        _ => None,
    }
}
