//! The novelty monitors, on a thread of their own, and what a motion makes of their readings.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use chanter_episodes::Jpeg;
use chanter_policies::engine::Placement;
use chanter_policies::novelty::Features;
use chanter_policies::{LoadError, Shelf};
use chanter_runtime::{Control, Fault, Frame, Image, Mode, PolicyError, Summary, TICK_HZ, TickRecord};
use chanter_trials::Novelty;
use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};

use crate::launch::{Launch, NoveltySetup};
use crate::panel::CameraNoise;
use crate::policy;

/// In real time, a tick's record waits this long for its own reading. A slower one goes with a later tick.
const PATIENCE: Duration = Duration::from_millis(20);
/// A monitor that is to hold the arm may go this many ticks without a reading.
const OVERDUE_TICKS: u64 = 2 * TICK_HZ as u64;

type Reading = Result<f32, PolicyError>;

struct Job {
    policy: usize,
    frames: Vec<Arc<Frame>>,
    noise: f64,
    seed: u64,
    reply: Sender<Reading>,
}

/// One for each of the chosen policies that has one.
pub struct Monitors<'a> {
    launch: &'a Launch,
    jobs: Sender<Job>,
    /// Whether any of them runs on a GPU.
    pub is_on_gpu: bool,
}

pub struct Monitor {
    pub placement: Placement,
    features: Features,
    setup: NoveltySetup,
    jpeg_quality: u8,
}

impl Monitor {
    pub fn load(shelf: &mut Shelf, setup: &NoveltySetup, jpeg_quality: u8) -> Result<Self, LoadError> {
        let (features, placement) = Features::load(shelf, &setup.encoder, &setup.options, setup.cameras.len())?;
        Ok(Self { placement, features, setup: setup.clone(), jpeg_quality })
    }

    pub fn read(&mut self, frames: &[Arc<Frame>]) -> Reading {
        // The bank's frames were compressed, and to a good encoder that alone is a difference.
        let recorded = |camera: &usize| Jpeg::encode(&frames[*camera].image, self.jpeg_quality)?.decode();
        let views: Vec<Image> = self.setup.cameras.iter().map(recorded).collect::<Result<_, _>>()?;
        let features = self.features.of(&Vec::from_iter(&views))?;
        if features.len() != self.setup.bank.width() {
            return Err("the bank does not fit its encoder".into());
        }
        Ok(self.setup.bank.novelty(&features))
    }
}

impl<'a> Monitors<'a> {
    pub fn load(launch: &'a Launch, indices: std::ops::Range<usize>) -> Result<Self> {
        let setups = launch.policies.values().enumerate();
        let setups =
            Vec::from_iter(setups.map(|(index, policy)| policy.novelty.clone().filter(|_| indices.contains(&index))));
        let (jpeg_quality, noise) = (launch.jpeg_quality, CameraNoise::of(launch));
        let ((jobs, queued), (report, loaded)) = (channel::bounded::<Job>(2), channel::bounded(1));
        thread::Builder::new().name("novelty".into()).spawn(move || {
            let shelf = &mut Shelf::default();
            let monitors = setups
                .iter()
                .map(|setup| setup.as_ref().map(|setup| Monitor::load(shelf, setup, jpeg_quality)).transpose());
            let mut monitors: Vec<Option<Monitor>> = match monitors.collect() {
                Ok(monitors) => monitors,
                Err(error) => return report.send(Err(error)).unwrap_or_default(),
            };
            let placements = Vec::from_iter(monitors.iter().flatten().map(|monitor| monitor.placement.clone()));
            report.send(Ok(placements)).ok();
            for mut job in queued {
                noise.add(&mut job.frames, job.noise, job.seed);
                let monitor = monitors[job.policy].as_mut().expect("only a policy with a monitor is watched");
                job.reply.send(monitor.read(&job.frames)).ok();
            }
        })?;
        let placements = loaded.recv()??;
        if let Some(worse) =
            placements.iter().find(|placement| placement.has_gpu && placement.why_no_better().is_some())
        {
            policy::announce("the novelty monitor", worse);
        }
        Ok(Self { launch, jobs, is_on_gpu: !placements.iter().all(Placement::is_cpu) })
    }

    /// For one motion. A virtual clock can wait for each reading, and a real one cannot.
    pub fn watch(&self, policy: usize, noise: f64, is_real_time: bool) -> Watch<'_> {
        let (setup, patience) =
            (self.launch.policies[policy].novelty.as_ref(), if is_real_time { PATIENCE } else { Duration::MAX });
        Watch {
            jobs: &self.jobs,
            setup,
            policy,
            noise,
            patience,
            awaited: None,
            latest: None,
            tally: None,
            fault: None,
        }
    }
}

pub struct Watch<'a> {
    jobs: &'a Sender<Job>,
    setup: Option<&'a NoveltySetup>,
    policy: usize,
    noise: f64,
    patience: Duration,
    /// The tick that is being read, and where its reading will come.
    awaited: Option<(u64, Receiver<Reading>)>,
    latest: Option<f32>,
    /// Of the readings so far, and how many they are.
    tally: Option<(Novelty, f32)>,
    fault: Option<Fault>,
}

impl Watch<'_> {
    /// Adds the novelty to a tick and passes it on. Breaks if the arm is to hold.
    pub fn see(
        &mut self,
        mut tick: TickRecord,
        pass_on: impl FnOnce(TickRecord) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(setup) = self.setup else { return pass_on(tick) };
        let read =
            self.read(&tick, setup.hold_above.is_some()).map_err(|error| Fault::Monitor(error.to_string().into()));
        tick.novelty = self.latest;
        let too_novel = self
            .latest
            .zip(setup.hold_above)
            .filter(|(novelty, limit)| novelty > limit && tick.control == Control::Policy);
        self.fault = read
            .err()
            .or(too_novel.map(|(novelty, limit)| Fault::Novel { novelty, limit }))
            .filter(|_| tick.mode == Mode::Running);
        if self.fault.is_none() {
            return pass_on(tick);
        }
        let _ = pass_on(TickRecord { mode: Mode::Fault, fault: self.fault.clone(), ..tick });
        ControlFlow::Break(())
    }

    fn read(&mut self, tick: &TickRecord, is_needed: bool) -> Result<(), PolicyError> {
        let now = tick.observation.tick;
        let (asked, answer) = self.awaited.take().unwrap_or_else(|| {
            let (reply, answer) = channel::bounded(1);
            let frames = tick.observation.frames.clone();
            self.jobs.try_send(Job { policy: self.policy, frames, noise: self.noise, seed: now, reply }).ok();
            (now, answer)
        });
        match answer.recv_timeout(self.patience) {
            Ok(reading) => {
                let novelty = *self.latest.insert(reading?);
                let (tally, count) =
                    self.tally.get_or_insert((Novelty { start: novelty, mean: 0.0, max: 0.0, held: false }, 0.0));
                *count += 1.0;
                (tally.mean, tally.max) = (tally.mean + (novelty - tally.mean) / *count, tally.max.max(novelty));
            }
            Err(RecvTimeoutError::Timeout) if !is_needed || now - asked < OVERDUE_TICKS => {
                self.awaited = Some((asked, answer))
            }
            Err(_) => return Err("it has stopped answering".into()),
        }
        Ok(())
    }

    /// Gives the summary the fault that ended the motion, if that was this monitor's.
    pub fn finish(self, summary: &mut Summary) -> Option<Novelty> {
        summary.fault = summary.fault.take().or(self.fault);
        self.tally.map(|(tally, _)| Novelty { held: matches!(summary.fault, Some(Fault::Novel { .. })), ..tally })
    }
}
