//! Cuts one unbroken motion into episodes. It runs beside the loop, and never waits for the disk in real time.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use chanter_console::Console;
use chanter_episodes::{
    Collection, Header, Outcome, Quality, Recording, Saving, Unusable, WhenFull, discard, why_unusable,
};
use chanter_runtime::{Control, Goal, Interventions, Mode, Slot, State, Summary, TICK_HZ, TickRecord, Time};
use chanter_sim::{Judge, Simulation};
use chanter_teleop::DeviceError;
use serde::Serialize;

use super::keys::{Command, command_for};
use super::{Job, TeleopInput, status};
use crate::attempt::TrialSetup;
use crate::operator::{Key, Operator, Status};
use crate::{Error, Result};

/// Keys that would end an episode sooner than this are a bounce.
const LEAST_TICKS: u64 = TICK_HZ as u64;
/// Finished episodes that may be on their way to the disk.
const MAX_SAVING: usize = 8;
/// Episodes that start by themselves would fill the disk if none ever counted.
const MAX_UNUSABLE_IN_A_ROW: usize = 10;

pub struct Rules {
    pub wanted: Option<usize>,
    pub episode_ticks: u64,
    /// `None` waits for a key.
    pub reset_ticks: Option<u64>,
    /// The simulator's judge then ends and marks each episode.
    pub is_scripted: bool,
    pub when_full: WhenFull,
}

/// A collection's episodes after a session.
#[derive(Default, Serialize)]
pub struct Tally {
    /// How many are usable, and not discarded.
    pub episodes: usize,
    /// Those of them that are new.
    pub recorded: Vec<PathBuf>,
    /// Ticks that were missed, or at which a camera had nothing new.
    pub dropped_frames: u64,
    /// The longest that ending or starting an episode took.
    pub changeover_ms: f64,
}

struct OpenEpisode {
    recording: Recording,
    /// The motion's tick when it began.
    first_tick: u64,
    /// The guard's counts then.
    first_interventions: Interventions,
    quality: Quality,
    judge: Judge,
}

enum Phase {
    /// Recording starts as soon as the arm is following.
    Ready,
    Recording(Box<OpenEpisode>),
    /// The scene is being put back, since this tick.
    Resetting(u64),
}

/// What becomes of an episode once it is on the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Disposition {
    Counted,
    Uncounted(Unusable),
    Discarded,
}

pub struct EpisodeRecorder<'a> {
    rules: Rules,
    trial: TrialSetup<'a>,
    /// If that is all that the cameras see.
    simulation: Option<Simulation>,
    collection: Collection,
    header: Header,
    commands: Receiver<Command>,
    device_problems: Option<Slot<DeviceError>>,
    operator: &'a dyn Operator,
    console: Option<&'a Console>,
    phase: Phase,
    saving: VecDeque<(Saving, Disposition)>,
    /// What became of the last episode, while it may still be discarded.
    last_kept: Option<Disposition>,
    /// The last episode that has reached the disk.
    last_saved: Option<PathBuf>,
    unusable_in_a_row: usize,
    tally: Tally,
    failure: Result<()>,
}

impl<'a> EpisodeRecorder<'a> {
    pub(super) fn new(
        job: Job<'a>,
        mut header: Header,
        simulation: Option<Simulation>,
        commands: Receiver<Command>,
        input: Option<&TeleopInput>,
    ) -> Self {
        let Job { station, setup, trial, mut rules, collection, folder, publishers } = job;
        header.context.teleop = Some(setup.name.clone());
        let episodes = collection.usable;
        rules.wanted = rules.wanted.map(|wanted| if wanted > episodes { wanted } else { episodes + wanted });
        let aim = rules.wanted.map(|wanted| format!("; recording until it has {wanted}")).unwrap_or_default();
        station.operator.note(format!("{} has {episodes} episodes{aim}", folder.path().display()));
        Self {
            rules,
            trial,
            simulation,
            collection,
            header,
            commands,
            device_problems: input.map(|input| input.reader.problems.clone()),
            operator: station.operator,
            console: publishers.console.as_ref(),
            phase: Phase::Ready,
            saving: VecDeque::new(),
            last_kept: None,
            last_saved: None,
            unusable_in_a_row: 0,
            tally: Tally { episodes, ..Tally::default() },
            failure: Ok(()),
        }
    }

    /// Breaks when the session is over.
    pub fn take(&mut self, tick: &TickRecord) -> ControlFlow<()> {
        self.show_status(tick);
        self.step(tick).unwrap_or_else(|error| {
            self.failure = Err(error);
            ControlFlow::Break(())
        })
    }

    fn step(&mut self, tick: &TickRecord) -> Result<ControlFlow<()>> {
        let began = Instant::now();
        let now = tick.observation.tick;
        let is_running = tick.mode == Mode::Running;
        self.collect(if self.rules.when_full == WhenFull::Block { MAX_SAVING / 2 } else { usize::MAX })?;
        if let (Phase::Resetting(since), Some(ticks)) = (&self.phase, self.rules.reset_ticks)
            && now > since + ticks
        {
            self.phase = Phase::Ready;
        }
        let is_following = is_running && matches!(tick.control, Control::Teleop | Control::Policy);
        if matches!(self.phase, Phase::Ready) && is_following {
            self.begin(tick);
        }
        self.record(tick.clone())?;
        if !is_running {
            return Ok(ControlFlow::Break(()));
        }

        let pressed = || command_for(Key::Letter(self.console?.presses.try_recv().ok()?.key));
        let command = self.commands.try_recv().ok().or_else(pressed);
        self.obey(command, now)?;
        if self.saving.len() > MAX_SAVING {
            return Err(Error::Failed(format!("the disk is {MAX_SAVING} episodes behind. Give --out a faster one")));
        }
        self.tally.changeover_ms = self.tally.changeover_ms.max(began.elapsed().as_micros() as f64 / 1000.0);
        let has_enough = self.rules.wanted.is_some_and(|wanted| self.tally.episodes >= wanted);
        Ok(if has_enough || command == Some(Command::Quit) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    /// Acts on a key, or else ends an episode whose task or time is done.
    fn obey(&mut self, command: Option<Command>, now: u64) -> Result<()> {
        let Phase::Recording(episode) = &self.phase else {
            match command {
                Some(Command::Redo) => self.discard_last()?,
                Some(Command::Next) => self.phase = Phase::Ready,
                Some(Command::Mark(_)) => {
                    self.operator.note("s and f end an episode, and none is being recorded; r discards the last".into())
                }
                Some(Command::Quit) | None => {}
            }
            return Ok(());
        };
        let is_long_enough = episode.quality.frames >= LEAST_TICKS;
        let is_done = self.rules.is_scripted && episode.judge.verdict().success;
        let marked = |success| Outcome { success, ..Outcome::default() };
        match command {
            // As in LeRobot, the episode counts; but not one that had hardly begun.
            Some(Command::Quit) if is_long_enough && episode.quality.has_motion() => self.end(now, marked(None), true),
            Some(Command::Quit | Command::Redo) => self.end(now, marked(None), false),
            Some(Command::Mark(success)) if is_long_enough => self.end(now, marked(Some(success)), true),
            Some(Command::Next) if is_long_enough => self.end(now, marked(None), true),
            _ if is_done || episode.quality.frames >= self.rules.episode_ticks => {
                self.end(now, marked(self.rules.is_scripted.then_some(is_done)), true)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, tick: &TickRecord) {
        let goal = Arc::new(Goal { instruction: self.trial.instruction(), ..Goal::default() });
        let mut header = Header { goal, ..self.header.clone() };
        self.trial.describe(&mut header.context);
        self.phase = Phase::Recording(Box::new(OpenEpisode {
            recording: Recording::start(&self.collection.take_path(), header, self.rules.when_full),
            first_tick: tick.observation.tick,
            first_interventions: tick.interventions,
            quality: Quality::default(),
            judge: Judge::default(),
        }));
        self.last_kept = None;
    }

    fn record(&mut self, mut tick: TickRecord) -> Result<()> {
        let Phase::Recording(episode) = &mut self.phase else { return Ok(()) };
        let now = tick.observation.tick;
        tick.observation.tick -= episode.first_tick;
        tick.interventions = tick.interventions.since(episode.first_interventions);
        // The expert's rows count from the motion's ticks, and not the episode's.
        tick.landed = None;
        let captured = tick.observation.frames.iter().map(|frame| frame.captured.since(Time::ZERO));
        episode.quality.add(&State::from(&tick), tick.time.since(Time::ZERO), captured.collect());
        if let Some(simulation) = &self.simulation {
            simulation.show(&mut episode.judge);
        }
        if !episode.recording.record(tick) {
            // Ending it gives the reason.
            self.end(now, Outcome { stopped: true, ..Outcome::default() }, true)?;
            self.collect(0)?;
        }
        Ok(())
    }

    fn end(&mut self, now: u64, mut outcome: Outcome, is_kept: bool) -> Result<()> {
        let Phase::Recording(episode) = std::mem::replace(&mut self.phase, Phase::Resetting(now)) else {
            return Ok(());
        };
        outcome.simulator = self.simulation.as_ref().map(|_| episode.judge.verdict());
        let disposition = match why_unusable(Some(&outcome), &episode.quality) {
            _ if !is_kept => Disposition::Discarded,
            Some(reason) => Disposition::Uncounted(reason),
            None => Disposition::Counted,
        };
        self.saving.push_back((episode.recording.finish(&outcome)?, disposition));
        self.last_kept = is_kept.then_some(disposition);
        self.tally.episodes += usize::from(disposition == Disposition::Counted);
        self.tally.dropped_frames += episode.quality.dropped_frames;
        self.trial.layout = self.collection.next_number() as usize;
        if let Some(simulation) = &self.simulation {
            simulation.rearrange(self.trial.scene()?.expect("a rig with a simulation has scenes"));
        }
        self.check_progress(disposition)
    }

    fn check_progress(&mut self, disposition: Disposition) -> Result<()> {
        let Disposition::Uncounted(reason) = disposition else {
            self.unusable_in_a_row = 0;
            return Ok(());
        };
        self.unusable_in_a_row += 1;
        if self.unusable_in_a_row == MAX_UNUSABLE_IN_A_ROW && self.rules.reset_ticks.is_some() {
            return Err(Error::Failed(format!(
                "{MAX_UNUSABLE_IN_A_ROW} episodes in a row were not usable, the last for this reason: {reason}. Check the device and the machine's load"
            )));
        }
        Ok(())
    }

    fn discard_last(&mut self) -> Result<()> {
        let Some(last) = self.last_kept.take() else { return Ok(()) };
        self.tally.episodes -= usize::from(last == Disposition::Counted);
        if let Some((_, disposition)) = self.saving.back_mut() {
            *disposition = Disposition::Discarded;
        } else if let Some(path) = self.last_saved.take() {
            self.tally.recorded.pop_if(|recorded| *recorded == path);
            self.settle(path, Disposition::Discarded)?;
        }
        Ok(())
    }

    /// Takes note of the episodes that have reached the disk, and waits until at most `most` have not.
    fn collect(&mut self, most: usize) -> Result<()> {
        while self.saving.len() > most || self.saving.front().is_some_and(|(saving, _)| saving.is_done()) {
            let (saving, disposition) = self.saving.pop_front().expect("there is one");
            let path = saving
                .wait()
                .inspect_err(|_| self.tally.episodes -= usize::from(disposition == Disposition::Counted))?;
            self.last_saved = Some(path.clone());
            self.settle(path, disposition)?;
        }
        Ok(())
    }

    fn settle(&mut self, path: PathBuf, disposition: Disposition) -> Result<()> {
        self.operator.note(match disposition {
            Disposition::Discarded => format!("discarded {}", discard(&path)?.display()),
            Disposition::Uncounted(reason) => format!("kept {}, which does not count: {reason}", path.display()),
            Disposition::Counted => format!("saved {}", path.display()),
        });
        if disposition == Disposition::Counted {
            self.tally.recorded.push(path);
        }
        Ok(())
    }

    fn show_status(&self, tick: &TickRecord) {
        let seconds = |ticks: u64| ticks as f64 / f64::from(TICK_HZ);
        let aim = self.rules.wanted.map(|wanted| format!("/{wanted}")).unwrap_or_default();
        let number = format!("{}{aim}", self.tally.episodes + 1);
        let mut dropped = self.tally.dropped_frames;
        let phase = match &self.phase {
            Phase::Recording(episode) => {
                dropped += episode.quality.dropped_frames;
                format!("RECORDING {number}, {:.1} s", seconds(episode.quality.frames))
            }
            Phase::Resetting(since) => {
                format!("reset for {number}, then n; {:.0} s", seconds(tick.observation.tick - since))
            }
            Phase::Ready => format!("ready for {number}"),
        };
        let problem = self.device_problems.as_ref().and_then(Slot::take);
        let arm = match tick.control {
            Control::Policy | Control::Teleop => self.trial.instruction(),
            Control::Gliding => format!("gliding to the leader, if it is in bounds: {}", status::gap(tick)),
            Control::Waiting => {
                format!("HOLDING: {}", problem.map_or(status::SILENT.into(), |problem| problem.to_string()))
            }
            Control::Paused => status::PAUSED.into(),
        };
        let health = status::camera_health(&self.header, tick, dropped);
        self.operator.status(Status {
            done: tick.observation.tick,
            total: None,
            message: format!("{phase} | {health} | {arm}"),
        });
        if let Some(console) = self.console {
            console.say(phase, vec![arm, health]);
        }
    }

    /// Saves what is open, and waits for the disk.
    pub fn finish(mut self, summary: &Summary) -> (Tally, Result<()>) {
        let outcome =
            Outcome { stopped: true, fault: summary.fault.as_ref().map(ToString::to_string), ..Outcome::default() };
        let ended = self.end(0, outcome, true);
        let saved = self.collect(0);
        (self.tally, self.failure.and(ended).and(saved))
    }
}
