//! Cuts one unbroken motion into episodes. It runs beside the loop, and never waits for the disk in real time.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use chanter_console::Console;
use chanter_drivers::sim::{Judge, Simulation};
use chanter_episodes::{Collection, Header, Patience, Quality, Recording, Saving, discard};
use chanter_runtime::{Control, Goal, Interventions, Mode, Slot, State, Summary, TICK_HZ, TickRecord, Time};
use crossbeam::channel::Receiver;
use serde::Serialize;
use serde_json::{Value, json};

use super::keys::{Command, command_for};
use super::screen::Screen;
use crate::BadInput;
use crate::attempt::Stage;
use crate::audience::Audience;
use crate::desk;
use crate::keyboard::Key;
use crate::output::RunFolder;
use crate::sinks::Sinks;

/// Keys that would end an episode sooner than this are a bounce.
const LEAST_TICKS: u64 = TICK_HZ as u64;
/// Finished episodes that may be on their way to the disk.
const MAX_SAVING: usize = 8;

pub struct Rules {
    pub wanted: Option<usize>,
    pub episode_ticks: u64,
    /// `None` waits for a key.
    pub reset_ticks: Option<u64>,
    /// The simulator's judge then ends and marks each episode.
    pub is_scripted: bool,
    pub patience: Patience,
}

#[derive(Default, Serialize)]
pub struct Tally {
    /// In the collection, finished and not discarded.
    pub episodes: usize,
    /// Those of them that are new.
    pub recorded: Vec<PathBuf>,
    dropped_frames: u64,
    /// The longest that ending or starting an episode kept the routine busy.
    changeover_ms: f64,
}

struct Take {
    recording: Recording,
    /// The motion's tick and counts when it began.
    first: (u64, Interventions),
    quality: Quality,
    judge: Judge,
}

enum Phase {
    /// Recording starts as soon as the arm is following.
    Ready,
    Recording(Box<Take>),
    /// The scene is being put back, since this tick.
    Resetting(u64),
}

/// What becomes of an episode once it is on the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Counted,
    Uncounted,
    Discarded,
}

pub struct Routine<'a> {
    rules: Rules,
    stage: Stage<'a>,
    /// If that is all that the cameras see.
    simulation: Option<Simulation>,
    collection: Collection,
    header: Header,
    commands: Receiver<Command>,
    /// Publishes, and keeps the last ticks in case of a fault between episodes.
    sinks: Sinks<'a>,
    device_problems: Option<Slot<String>>,
    screen: Screen,
    console: Option<&'a Console>,
    phase: Phase,
    saving: VecDeque<(Saving, Fate)>,
    /// The last episode may still be redone.
    can_redo: bool,
    tally: Tally,
    failure: Result<()>,
}

impl<'a> Routine<'a> {
    pub fn new(
        mut rules: Rules,
        stage: Stage<'a>,
        simulation: Option<Simulation>,
        collection: Collection,
        header: Header,
        commands: Receiver<Command>,
        (audience, folder): (&'a Audience, &'a RunFolder),
    ) -> Result<Self> {
        let views = header.cameras.iter().map(|(name, lens)| (name.clone(), [lens.width, lens.height]));
        let (now, before) = (
            Vec::from_iter(views),
            collection.last.iter().flat_map(|last| last.cameras.iter().cloned().zip(last.sizes.clone())),
        );
        if collection.last.is_some()
            && (before.clone().count() != now.len() || before.clone().any(|view| !now.contains(&view)))
        {
            let (place, before) = (folder.path().display(), Vec::from_iter(before));
            bail!(BadInput(format!(
                "{place} was recorded with the cameras {before:?}, and these are {now:?}. Give --out a new folder"
            )));
        }
        for path in &collection.sealed {
            tracing::info!("{} was cut short; it is kept, as an incomplete episode", path.display());
        }
        let episodes = collection.kept.len();
        rules.wanted = rules.wanted.map(|wanted| if wanted > episodes { wanted } else { episodes + wanted });
        let aim = rules.wanted.map(|wanted| format!("; recording until it has {wanted}")).unwrap_or_default();
        tracing::info!("{} has {episodes} episodes{aim}", folder.path().display());
        Ok(Self {
            sinks: Sinks::open(audience, folder, &folder.unused("fault", "mcap"), header.clone(), None)?,
            tally: Tally { episodes, ..Tally::default() },
            rules,
            stage,
            simulation,
            collection,
            header,
            commands,
            device_problems: None,
            screen: Screen::new(),
            console: audience.console.as_ref(),
            phase: Phase::Ready,
            saving: VecDeque::new(),
            can_redo: false,
            failure: Ok(()),
        })
    }

    pub fn watch_for(&mut self, device_problems: Option<Slot<String>>) {
        self.device_problems = device_problems;
    }

    pub fn take(&mut self, tick: TickRecord) -> ControlFlow<()> {
        let [phase, health, arm] = self.status(&tick);
        self.screen.show(format!("{phase} | {health} | {arm}"));
        self.console.iter().for_each(|console| console.say(phase.clone(), vec![arm.clone(), health.clone()]));
        let _ = self.sinks.take(tick.clone());
        self.step(tick).unwrap_or_else(|error| {
            self.failure = Err(error);
            ControlFlow::Break(())
        })
    }

    fn step(&mut self, tick: TickRecord) -> Result<ControlFlow<()>> {
        let (now, began, is_running) = (tick.observation.tick, Instant::now(), tick.mode == Mode::Running);
        self.collect(if self.rules.patience == Patience::Wait { MAX_SAVING / 2 } else { usize::MAX })?;
        if matches!(self.phase, Phase::Resetting(since) if self.rules.reset_ticks.is_some_and(|ticks| now > since + ticks))
        {
            self.phase = Phase::Ready;
        }
        if matches!(self.phase, Phase::Ready) && is_running && matches!(tick.control, Control::Teleop | Control::Policy)
        {
            self.begin(&tick);
        }
        let (frames, is_done) = self.record(tick)?;
        if !is_running {
            return Ok(ControlFlow::Break(()));
        }

        let mut flow = ControlFlow::Continue(());
        let pressed = || command_for(Key::Letter(self.console?.presses.try_recv().ok()?.key));
        match (self.commands.try_recv().ok().or_else(pressed), frames) {
            (Some(Command::Quit), _) => {
                // As in LeRobot, the episode counts; but not one that had hardly begun.
                let has_moved = matches!(&self.phase, Phase::Recording(take) if take.quality.has_motion());
                self.end(
                    now,
                    json!({}),
                    if has_moved && frames >= Some(LEAST_TICKS) { Fate::Counted } else { Fate::Discarded },
                )?;
                flow = ControlFlow::Break(());
            }
            (Some(Command::Redo), Some(_)) => self.end(now, json!({}), Fate::Discarded)?,
            (Some(Command::Redo), None) => self.discard_last()?,
            (Some(Command::Next), None) => self.phase = Phase::Ready,
            (Some(Command::Mark(_)), None) => {
                self.screen.note("s and f end an episode, and none is being recorded; r discards the last".into())
            }
            (Some(Command::Mark(success)), Some(LEAST_TICKS..)) => {
                self.end(now, json!({"success": success}), Fate::Counted)?
            }
            (Some(Command::Next), Some(LEAST_TICKS..)) => self.end(now, json!({}), Fate::Counted)?,
            (_, Some(frames)) if is_done || frames >= self.rules.episode_ticks => {
                self.end(now, json!({"success": self.rules.is_scripted.then_some(is_done)}), Fate::Counted)?;
            }
            _ => {}
        }
        if self.saving.len() > MAX_SAVING {
            bail!("the disk is {MAX_SAVING} episodes behind. Give --out a faster one");
        }
        self.tally.changeover_ms = self.tally.changeover_ms.max(began.elapsed().as_micros() as f64 / 1000.0);
        Ok(if self.rules.wanted.is_some_and(|wanted| self.tally.episodes >= wanted) {
            ControlFlow::Break(())
        } else {
            flow
        })
    }

    fn begin(&mut self, tick: &TickRecord) {
        let mut header = Header {
            goal: Arc::new(Goal { instruction: self.stage.instruction(), ..Goal::default() }),
            ..self.header.clone()
        };
        self.stage.describe(&mut header.context);
        let recording = Recording::start(&self.collection.take_path(), header, self.rules.patience);
        let first = (tick.observation.tick, tick.interventions);
        self.phase =
            Phase::Recording(Take { recording, first, quality: Quality::default(), judge: Judge::default() }.into());
        self.can_redo = false;
    }

    /// Gives the episode's length if there is one, and whether the scripted expert has done its task.
    fn record(&mut self, mut tick: TickRecord) -> Result<(Option<u64>, bool)> {
        let Phase::Recording(take) = &mut self.phase else { return Ok((None, false)) };
        let (now, (first, counts)) = (tick.observation.tick, take.first);
        (tick.observation.tick, tick.interventions) = (now - first, tick.interventions.since(counts));
        // The expert's rows count from the motion's ticks, and not the episode's.
        tick.landed = None;
        let captured = tick.observation.frames.iter().map(|frame| frame.captured.since(Time::ZERO));
        take.quality.add(&State::from(&tick), tick.time.since(Time::ZERO), captured.collect());
        self.simulation.iter().for_each(|simulation| simulation.show(&mut take.judge));
        let progress = (Some(take.quality.frames), self.rules.is_scripted && take.judge.verdict().success);
        if !take.recording.record(tick) {
            // Ending it gives the reason.
            self.end(now, json!({"stopped": true}), Fate::Uncounted)?;
            self.collect(0)?;
        }
        Ok(progress)
    }

    fn end(&mut self, now: u64, mut outcome: Value, fate: Fate) -> Result<()> {
        let Phase::Recording(take) = std::mem::replace(&mut self.phase, Phase::Resetting(now)) else { return Ok(()) };
        outcome["simulator"] = json!(self.simulation.as_ref().map(|_| take.judge.verdict()));
        self.saving.push_back((take.recording.finish(&outcome)?, fate));
        self.can_redo = fate == Fate::Counted;
        self.tally.episodes += usize::from(self.can_redo);
        self.tally.dropped_frames += take.quality.dropped_frames;
        self.stage = self.stage.in_layout(self.collection.next_number() as usize);
        if let Some(simulation) = &self.simulation {
            simulation.rearrange(self.stage.scene()?);
        }
        Ok(())
    }

    fn discard_last(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.can_redo) {
            return Ok(());
        }
        self.tally.episodes -= 1;
        match self.saving.back_mut() {
            Some((_, fate)) => *fate = Fate::Discarded,
            None => self.tally.recorded.pop().map_or(Ok(()), |path| self.settle(path, Fate::Discarded))?,
        }
        Ok(())
    }

    /// Takes note of the episodes that have reached the disk, and waits until at most `most` have not.
    fn collect(&mut self, most: usize) -> Result<()> {
        while self.saving.len() > most || self.saving.front().is_some_and(|(saving, _)| saving.is_done()) {
            let (saving, fate) = self.saving.pop_front().expect("there is one");
            let path = saving.wait().inspect_err(|_| self.tally.episodes -= usize::from(fate == Fate::Counted))?;
            self.settle(path, fate)?;
        }
        Ok(())
    }

    fn settle(&mut self, path: PathBuf, fate: Fate) -> Result<()> {
        match fate {
            Fate::Discarded => self.screen.note(format!("discarded {}", discard(&path)?.display())),
            Fate::Uncounted => self.screen.note(format!("kept {}, which does not count", path.display())),
            Fate::Counted => {
                self.screen.note(format!("saved {}", path.display()));
                self.tally.recorded.push(path);
            }
        }
        Ok(())
    }

    fn status(&self, tick: &TickRecord) -> [String; 3] {
        let seconds = |ticks: u64| ticks as f64 / f64::from(TICK_HZ);
        let number = format!(
            "{}{}",
            self.tally.episodes + 1,
            self.rules.wanted.map(|wanted| format!("/{wanted}")).unwrap_or_default()
        );
        let (phase, dropped) = match &self.phase {
            Phase::Recording(take) => {
                (format!("RECORDING {number}, {:.1} s", seconds(take.quality.frames)), take.quality.dropped_frames)
            }
            Phase::Resetting(since) => {
                (format!("reset for {number}, then n; {:.0} s", seconds(tick.observation.tick - since)), 0)
            }
            Phase::Ready => (format!("ready for {number}"), 0),
        };
        let problem = self.device_problems.as_ref().and_then(Slot::take);
        let arm = match tick.control {
            Control::Policy | Control::Teleop => self.stage.instruction(),
            Control::Gliding => format!("gliding to the leader, if it is in bounds: {}", desk::gap(tick)),
            Control::Waiting => {
                format!(
                    "HOLDING: {}",
                    problem.as_deref().unwrap_or("the device is silent, or its dead-man button is up")
                )
            }
            Control::Paused => "HOLDING: Space resumes".into(),
        };
        let cameras = self.header.cameras.iter().zip(&tick.observation.frames).map(|((name, _), frame)| {
            let is_fresh = tick.time.since(frame.captured) <= Duration::from_secs_f64(Quality::STALE_MS / 1000.0);
            format!("{name} {}, ", if is_fresh { "ok" } else { "STALE" })
        });
        [phase, format!("{}{} dropped", cameras.collect::<String>(), self.tally.dropped_frames + dropped), arm]
    }

    /// Saves what is open, and waits for the disk.
    pub fn finish(mut self, summary: &Summary) -> (Tally, Result<()>) {
        let outcome = json!({"stopped": true, "fault": summary.fault.as_ref().map(ToString::to_string)});
        let is_unrecorded_fault = summary.fault.is_some() && !matches!(self.phase, Phase::Recording(_));
        let saved = self.end(0, outcome.clone(), Fate::Uncounted).and_then(|()| self.collect(0));
        let kept = self.sinks.finish(&outcome, is_unrecorded_fault).map(drop);
        (self.tally, self.failure.and(saved).and(kept))
    }
}
