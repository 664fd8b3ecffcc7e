//! One attempt, from its start to its line in the ledger.

use anyhow::{Result, bail};
use chanter_episodes::{Header, Patience};
use chanter_runtime::{LateStart, Stop, Summary, TICK_HZ, TICK_PERIOD};
use chanter_trials::{Entry, Event};
use serde_json::json;

use super::Bench;
use super::scoring::{can_be_voided, failure};
use crate::attempt::Attempt;
use crate::blinding;
use crate::commands::trials::asking::{Answer, actions};
use crate::commands::trials::record::{self, Ends};
use crate::desk::Desk;
use crate::keyboard::{Key, KeyHandler};
use crate::sinks::Sinks;

impl Bench<'_, '_> {
    /// Every policy's first move comes at the same time, after the slowest could have answered.
    fn late_start(&self, policy: usize) -> LateStart {
        let setups = self.study.launch.policies.values().zip(&self.panel.times);
        let ticks = Vec::from_iter(
            setups.map(|(setup, took)| setup.delay.max(took.mul_f64(1.5)).div_duration_f64(TICK_PERIOD) as u64 + 1),
        );
        let first_move = ticks.iter().copied().max().unwrap_or(0);
        LateStart { first_request: first_move - ticks[policy], first_move }
    }

    pub(super) fn attempt(&mut self, attempt: &Attempt, policy: usize, answer: &Answer) -> Result<()> {
        let (launch, number) = (self.study.launch, self.study.ledger.history.attempts);
        let mut assignment = attempt.assignment(&self.session.rig.simulation.scene())?;
        (assignment.start, assignment.operator) =
            (self.late_start(policy), self.desk.as_ref().map(|desk| desk.operator.clone()));
        assignment.ticks += assignment.start.first_move;
        self.panel.choices.put((policy, attempt.stage.condition.1.noise));

        let episode = format!("episodes/{number:05}-{}.mcap", self.code(number));
        let mut header = Header { goal: assignment.goal.clone(), ..self.header.clone() };
        attempt.describe(&mut header.context, &self.panel.descriptions[policy], "realtime");
        let (time, named) = (Some(blinding::now()), launch.recording.then(|| episode.clone()));
        let entry =
            Entry { event: Event::Started, time, episode: named, ..record::entry(attempt, number, &assignment) };
        self.study.append(entry.clone())?;

        let limit =
            format!("“{}”, for up to {} s.", entry.instruction, attempt.stage.task.1.ticks / u64::from(TICK_HZ));
        self.set_off(
            answer,
            &format!("Trial {} is running", self.code(number)),
            vec![limit],
            actions([('e', "It is over: end the trial")]),
        );
        let mut sinks = Sinks::open(
            self.audience,
            self.session.folder,
            &episode,
            header,
            launch.recording.then_some(Patience::GiveUp),
        )?;
        let (mut ends, is_over, console) = (Ends::default(), Stop::default(), self.audience.console.as_ref());
        let keys = self.keys(&is_over);
        let mut watch = self.monitors.watch(policy, attempt.stage.condition.1.noise, true);
        let mut summary = self.session.run(Some(&self.panel.worker), &assignment, Some(keys), |tick| {
            if console.is_some_and(|console| console.presses.try_recv().is_ok()) && !answer.halt.is_requested() {
                is_over.request();
                answer.halt.request();
            }
            ends.see(&tick);
            watch.see(tick, |tick| sinks.take(tick))
        });

        attempt.policy.1.assign_blame(&mut summary);
        let mut entry = Entry {
            event: Event::Ended,
            novelty: watch.finish(&mut summary),
            failure: failure(&summary, is_over.is_requested()),
            ..record::measured(entry, &summary)
        };
        let saved = sinks.finish(&json!({"scored_in_ledger": true, "fault": entry.fault}), summary.fault.is_some());
        entry.episode = saved.as_ref().map_or(entry.episode, Clone::clone);
        entry.frames = ends.save(&self.study.folder, number, launch.plan.count())?;
        self.settle(entry, &summary, saved)
    }

    /// `e` ends the trial, and any key that does not steer is a stop.
    fn keys(&self, is_over: &Stop) -> KeyHandler {
        let (is_over, mut steer) = (is_over.clone(), self.desk.as_ref().map(Desk::takeover_keys));
        Box::new(move |key| {
            if key == Key::Letter('e') {
                is_over.request();
            }
            steer.as_mut().is_some_and(|steer| steer(key))
        })
    }

    /// What is the rig's doing is void. The rest is for the operator to score.
    fn settle(&mut self, entry: Entry, summary: &Summary, saved: Result<Option<String>>) -> Result<()> {
        let was_lost = self.was_console_lost();
        match (summary.fault.as_ref().filter(|fault| !fault.is_policys()), saved) {
            (Some(fault), _) => {
                self.void(entry, &fault.to_string())?;
                bail!("the attempt is void: {fault}\nThe arm is holding, and the same command goes on")
            }
            (_, Err(error)) => self.void(entry, "it could not be recorded").and(Err(error)),
            _ if was_lost && can_be_voided(&entry) => {
                tracing::warn!(
                    "the console that started the trial went away, so the arm is holding and the attempt is void"
                );
                self.void(entry, "the console was lost")
            }
            _ => self.study.append(entry),
        }
    }
}
