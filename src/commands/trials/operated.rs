//! Trials in real time, set up and scored by an operator who is not told the policy.
//!
//! Hands are in the workspace between trials, so releasing, homing and starting each wait for a key of their own.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Result, bail};
use chanter_console::{Action, Prompt};
use chanter_episodes::{Header, Patience};
use chanter_runtime::{
    Assignment, Frame, JointState, LateStart, Observation, Stop, Summary, TICK_HZ, TICK_PERIOD, TickRecord, seed,
};
use chanter_trials::{Entry, Event, Planned};
use serde_json::json;

use super::asking::{self, Answer, ENTER, actions};
use super::layouts;
use super::record::{self, Ends};
use super::study::{Study, Venue};
use crate::attempt::{Attempt, Stage};
use crate::audience::Audience;
use crate::claim::Claim;
use crate::desk::Desk;
use crate::keyboard::{Key, KeyHandler};
use crate::output::RunFolder;
use crate::panel::Panel;
use crate::rig::{Pace, Rig};
use crate::session::{self, ARRIVED, Session};
use crate::sinks::{self, Sinks};
use crate::{BadInput, blinding, policy};

/// A gripper that is within this of its opening at the start is there, m.
const GRIPPER_ARRIVED: f64 = 0.005;
const TAKEOVER: &str = "the operator took over";
const VOID_REASONS: [&str; 4] = [
    "the scene was set up wrongly",
    "someone or something interfered",
    "the hardware gave trouble",
    "it was stopped by mistake",
];

struct Bench<'a, 'b> {
    study: &'b mut Study<'a>,
    session: Session<'b>,
    audience: &'b Audience,
    panel: Panel,
    desk: Option<Desk>,
    header: Header,
    /// What the cameras saw last.
    frames: Vec<Arc<Frame>>,
}

pub fn run(venue: Venue<'_>) -> Result<(Study<'_>, Result<()>)> {
    let (launch, has_terminal) = (venue.launch, io::stdin().is_terminal());
    if !has_terminal && launch.console_port.is_none() {
        bail!(BadInput(
            "an operator needs a terminal or the console. Run it in one, or remove console.enabled = false".into()
        ));
    }
    let desk = launch
        .teleop
        .as_ref()
        .filter(|_| has_terminal)
        .map(|setup| Desk::open(launch, setup, false))
        .transpose()?
        .flatten();
    let stop = &Claim::take(launch)?.stop;
    let mut rig = Rig::open(launch, Stage::new(launch, 0, 0, 0).scene()?, Pace::Real, stop);
    let mut cameras = rig.open_cameras()?;
    let panel =
        Panel::load(launch, 0..launch.policies.len(), rig.simulation.clone(), Some(policy::probe(&rig, &mut cameras)))?;
    let (mut arm, envelope) = rig.connect()?;
    rig.check_calibration(&envelope, &cameras)?;
    let pose = session::survey(&rig, &mut arm, &envelope)?;
    let audience = &Audience { is_blind: venue.design.is_blind(), ..Audience::on_network(launch, stop)? }
        .with_console(launch, None)?;

    let lines = vec![format!(
        "The arm on {} says that it is at {}. Is that right?",
        launch.arm.bus,
        session::in_degrees(&pose)
    )];
    let prompt = Prompt {
        heading: "Check the arm".into(),
        lines,
        actions: actions([('y', "Yes, turn the motors on"), ('q', "Quit")]),
        ..Prompt::default()
    };
    let answer = asking::ask(audience, stop, &prompt, || {
        let (now, frames) =
            (rig.clock().now(), cameras.iter_mut().map(|open| open.camera.newest(rig.clock().now())).collect());
        audience.publish(&TickRecord::at_rest(now, Observation { tick: 0, measured: pose, frames }, pose));
        Ok(())
    })?;
    if answer.key == 'q' {
        bail!("not confirmed, so nothing was done");
    }

    let mut study = venue.open(&panel.descriptions)?;
    let (header, folder) = (
        sinks::header(launch, &cameras, &Assignment::lasting(0), json!({})),
        RunFolder::continuing(study.folder.path().into()),
    );
    let session = Session::enable(&rig, (arm, envelope), cameras, audience, &folder)?;
    let ending = Bench { study: &mut study, session, audience, panel, desk, header, frames: Vec::new() }.work();
    Ok((study, ending))
}

impl Bench<'_, '_> {
    /// What to do next is read from the ledger each time, so a study that is resumed needs nothing else.
    fn work(&mut self) -> Result<()> {
        loop {
            let next = self.study.schedule().left().next();
            let key = match (self.study.ledger.history.open.clone(), next) {
                (Some(open), _) if open.event == Event::Started => {
                    self.void(open, "Chanter ended during it").map(|()| None)?
                }
                (Some(open), _) => self.score(open)?,
                (None, Some(trial)) => self.prepare_and_run(trial)?,
                (None, None) => Some(
                    self.ask(
                        "The study is complete",
                        vec!["Park the arm with `chanter arm park` before switching it off.".into()],
                        Vec::new(),
                    )?
                    .key,
                ),
            };
            match key {
                Some('q') => return Ok(()),
                Some('u') => self.undo()?,
                _ => {}
            }
        }
    }

    fn undo(&mut self) -> Result<()> {
        let attempt = self.study.ledger.history.attempts - 1;
        self.study.append(Entry { event: Event::Undo, attempt, time: Some(blinding::now()), ..Entry::default() })
    }

    fn void(&mut self, entry: Entry, reason: &str) -> Result<()> {
        self.study.append(Entry { event: Event::Void, success: false, reason: Some(reason.into()), ..entry })
    }

    /// Every question also offers to undo and to quit.
    fn prompt(&self, heading: &str, lines: Vec<String>, mut actions: Vec<Action>) -> Prompt {
        let history = &self.study.ledger.history;
        actions.extend(history.can_undo().then(|| Action::new('u', "Undo the last score")));
        actions.push(Action::new('q', "Quit; the arm holds"));
        let (done, left) = (history.trials.len(), self.study.schedule().left().count());
        Prompt { heading: heading.into(), lines, actions, progress: Some([done, done + left]), ..Prompt::default() }
    }

    fn ask(&mut self, heading: &str, lines: Vec<String>, actions: Vec<Action>) -> Result<Answer> {
        self.put(&self.prompt(heading, lines, actions))
    }

    fn put(&mut self, prompt: &Prompt) -> Result<Answer> {
        let rig = self.session.rig;
        asking::ask(self.audience, &rig.stop, prompt, || {
            let tick = self.session.station.look(rig.clock())?;
            self.audience.publish(&tick);
            self.frames = tick.observation.frames;
            Ok(())
        })
    }

    /// Gives the key if the operator chose something else than going on.
    fn prepare_and_run(&mut self, trial: Planned) -> Result<Option<char>> {
        let attempt = Attempt::new(self.study.launch, trial);
        let (scene, held) = (attempt.stage.scene()?, self.session.station.held());
        let start = attempt.stage.start(&scene).expect("each task's start has been checked");
        let step = if held.gripper < start.gripper - GRIPPER_ARRIVED {
            Some((
                "Release",
                "Take hold of anything in the gripper.",
                ('o', "Open the gripper"),
                JointState { gripper: start.gripper, ..held },
            ))
        } else if held.distance(&start) > ARRIVED || held.gripper > start.gripper + GRIPPER_ARRIVED {
            Some((
                "Back to the start",
                "Take your hands out of the workspace.",
                ('h', "Move the arm to the start"),
                start,
            ))
        } else {
            None
        };
        if let Some((heading, advice, action, pose)) = step {
            let path = session::plan(self.session.station.envelope(), held, pose, "the start")?;
            let answer = self.ask(heading, vec![advice.into()], actions([action]))?;
            if answer.key == action.0 {
                self.set_off(&answer, "Moving", Vec::new(), Vec::new());
                let moved = self.session.follow_for(path.ticks(), path, |_| ());
                self.was_console_lost();
                moved?;
            }
            return Ok(Some(answer.key));
        }

        self.session.rig.simulation.rearrange(scene);
        let prompt = self.set_up(&attempt.stage)?;
        let answer = self.put(&prompt)?;
        if answer.key == ENTER {
            if prompt.references.is_empty() && prompt.markers.is_empty() {
                layouts::take_photos(&attempt.stage, &self.study.folder, &self.frames)?;
            }
            self.attempt(&attempt, trial.policy, &answer)?;
        }
        Ok(Some(answer.key))
    }

    fn set_up(&self, stage: &Stage) -> Result<Prompt> {
        let (history, (task, condition)) = (&self.study.ledger.history, (stage.task, stage.condition));
        let is_of = |entry: &&Entry| entry.task == *task.0 && entry.layout == stage.layout;
        let (markers, is_used) = (layouts::markers(stage)?, history.trials.iter().any(|entry| is_of(&entry)));
        // Until a trial in it counts, its photo may be of a scene that was set up wrongly.
        let references =
            if is_used && markers.is_empty() { layouts::photos(stage, &self.study.folder)? } else { Vec::new() };

        let mut lines = Vec::new();
        if history.trials.last().is_none_or(|last| (&last.task, &last.condition) != (task.0, condition.0)) {
            lines.push("NEW TASK OR CONDITION: read all of this.".into());
        }
        lines.push(format!(
            "Task {}, condition {}, layout {}: “{}”",
            task.0,
            condition.0,
            stage.layout,
            stage.instruction()
        ));
        lines.extend(task.1.setup.iter().chain(&condition.1.setup).cloned());
        let places = layouts::places(stage)?
            .into_iter()
            .map(|(object, [x, y])| format!("{object} at x {:.0}, y {:.0} cm", 100.0 * x, 100.0 * y));
        lines.push(match (markers.is_empty(), references.is_empty()) {
            (false, _) => format!("Put each object on its marker: {}.", Vec::from_iter(places).join("; ")),
            (true, true) => "Arrange a new layout. Its photo is taken at the start.".into(),
            (true, false) => format!(
                "Place the task's objects as in the photo, {}.",
                self.study.folder.path().join(layouts::photo_names(stage).next().unwrap_or_default()).display()
            ),
        });
        Ok(Prompt {
            markers,
            references,
            ..self.prompt(
                &format!("Set up trial {}", self.code(history.attempts)),
                lines,
                actions([(ENTER, "Hands clear: start")]),
            )
        })
    }

    /// Each attempt has its own, since a label for each policy would soon be learned.
    fn code(&self, attempt: usize) -> String {
        format!("{:04X}", seed::derive(self.study.design.seed, "code", attempt as u64) as u16)
    }

    fn set_off(&mut self, answer: &Answer, heading: &str, mut lines: Vec<String>, actions: Vec<Action>) {
        self.session.halt = Some(answer.halt.clone());
        self.audience.console.iter().for_each(|console| console.guard(&answer.halt, answer.page.clone()));
        lines.push("Space holds the arm.".into());
        asking::tell(self.audience, &Prompt { is_moving: true, actions, ..self.prompt(heading, lines, Vec::new()) });
    }

    fn was_console_lost(&self) -> bool {
        self.audience.console.as_ref().is_some_and(|console| console.was_lost())
    }

    /// Every policy's first move comes at the same time, after the slowest could have answered.
    fn late_start(&self, policy: usize) -> LateStart {
        let setups = self.study.launch.policies.values().zip(&self.panel.times);
        let ticks = Vec::from_iter(
            setups.map(|(setup, took)| setup.delay.max(took.mul_f64(1.5)).div_duration_f64(TICK_PERIOD) as u64 + 1),
        );
        let first_move = ticks.iter().copied().max().unwrap_or(0);
        LateStart { first_request: first_move - ticks[policy], first_move }
    }

    fn attempt(&mut self, attempt: &Attempt, policy: usize, answer: &Answer) -> Result<()> {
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
        let summary = self.session.run(Some(&self.panel.worker), &assignment, Some(keys), |tick| {
            if console.is_some_and(|console| console.presses.try_recv().is_ok()) && !answer.halt.is_requested() {
                is_over.request();
                answer.halt.request();
            }
            ends.see(&tick);
            sinks.take(tick)
        });

        let mut entry = Entry {
            event: Event::Ended,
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

    fn score(&mut self, mut entry: Entry) -> Result<Option<char>> {
        let names = &self.study.launch.tasks[&entry.task].milestones;
        entry.milestones = names.iter().map(|name| (name.clone(), entry.milestones.get(name) == Some(&true))).collect();
        let heading = format!("Score trial {}", self.code(entry.attempt));
        loop {
            let mut choices = Vec::from_iter(
                entry
                    .milestones
                    .iter()
                    .zip('1'..)
                    .map(|((name, reached), key)| Action { checked: Some(*reached), ..Action::new(key, name) }),
            );
            choices.extend(entry.failure.is_none().then(|| Action::new('s', "Success")));
            choices.push(Action::new('f', "Failure"));
            choices.extend(can_be_voided(&entry).then(|| Action::new('v', "Void it, and run it again")));
            let question = entry.failure.as_ref().map_or(format!("Was “{}” done?", entry.instruction), |why| {
                format!("It cannot be a success: {why}.")
            });
            match self.ask(&heading, vec![question], choices)?.key {
                key @ ('s' | 'f') => {
                    return self
                        .study
                        .append(Entry { event: Event::Trial, success: key == 's', ..entry })
                        .map(|()| None);
                }
                'v' => {
                    let mut reasons =
                        Vec::from_iter(VOID_REASONS.iter().zip('1'..).map(|(reason, key)| Action::new(key, *reason)));
                    reasons.push(Action::new('b', "Back"));
                    let lines = vec!["The report lists every void, and the results with each as a failure.".into()];
                    match self.ask("Why is it void?", lines, reasons)?.key {
                        'b' => {}
                        'q' => return Ok(Some('q')),
                        digit => return self.void(entry, VOID_REASONS[digit as usize - '1' as usize]).map(|()| None),
                    }
                }
                digit @ '1'..='9' => entry.milestones[digit as usize - '1' as usize] ^= true,
                other => return Ok(Some(other)),
            }
        }
    }
}

/// What the policy did wrong cannot be run again.
fn can_be_voided(entry: &Entry) -> bool {
    entry.fault.is_none() && entry.failure.as_deref() != Some(TAKEOVER)
}

/// In words that are the same for every policy.
fn failure(summary: &Summary, was_ended: bool) -> Option<String> {
    let reasons = [
        (summary.fault.as_ref().is_some_and(|fault| fault.is_policys()), "the policy brought on a fault"),
        (summary.operator_ticks > 0, TAKEOVER),
        (summary.stopped && !was_ended, "it had to be stopped"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason.into())
}
