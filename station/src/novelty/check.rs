//! What one motion makes of the novelty monitor's readings.
//!
//! The tick hands the frames over, and the monitor's thread sends its fault straight to the servo. No thread that draws
//! or writes is on that path.

use std::sync::mpsc;

use chanter_runtime::{Control, Fault, Mode, Slot, TICK_HZ, TickRecord};
use chanter_trials::Novelty;

use super::monitor::{NoveltyMonitors, Reading, Sample};
use crate::policy::CameraNoise;
use crate::rig::Pace;

/// A monitor that is to hold the arm may go this many ticks without a reading.
const OVERDUE_TICKS: u64 = 2 * TICK_HZ as u64;

pub(crate) struct NoveltyCheck<'a> {
    monitors: &'a NoveltyMonitors,
    policy: usize,
    hold_above: Option<f32>,
    noise: CameraNoise,
    pace: Pace,
    /// The motion's own.
    faults: Slot<Fault>,
    readings: Slot<f32>,
    /// The tick whose frames are with the monitor.
    awaited: Option<u64>,
    latest: Option<f32>,
    tally: Option<Novelty>,
    count: f32,
}

impl<'a> NoveltyCheck<'a> {
    /// Watches the launch file's policy at `policy`.
    pub fn new(
        monitors: &'a NoveltyMonitors,
        policy: usize,
        hold_above: Option<f32>,
        noise: CameraNoise,
        pace: Pace,
        faults: Slot<Fault>,
    ) -> Self {
        let readings = Slot::default();
        Self {
            monitors,
            policy,
            hold_above,
            noise,
            pace,
            faults,
            readings,
            awaited: None,
            latest: None,
            tally: None,
            count: 0.0,
        }
    }

    /// Adds the newest reading to the tick. In real time that is an earlier tick's; a virtual clock waits for its own.
    pub fn check(&mut self, tick: &mut TickRecord) -> Result<(), Fault> {
        self.collect();
        if self.awaited.is_none() && tick.mode == Mode::Running {
            self.submit(tick);
        }
        tick.novelty = self.latest;
        let is_overdue = self.awaited.is_some_and(|asked| tick.observation.tick - asked >= OVERDUE_TICKS);
        if is_overdue && self.hold_above.is_some() {
            return Err(Fault::Monitor("it has stopped answering".into()));
        }
        // A reading from during a takeover counts once the policy has the arm again.
        self.latest.map_or(Ok(()), |novelty| check_limit(novelty, self.limit_at(tick)))
    }

    /// Novelty does not hold an operator who has taken over.
    fn limit_at(&self, tick: &TickRecord) -> Option<f32> {
        self.hold_above.filter(|_| tick.control == Control::Policy)
    }

    fn submit(&mut self, tick: &TickRecord) {
        let limit = self.limit_at(tick);
        let readings = self.readings.clone();
        let faults = self.faults.clone();
        let (replied, waiting) = mpsc::channel::<()>();
        let reply = move |reading: Reading| {
            let outcome = reading.map_err(|error| Fault::Monitor(error.to_string().into())).and_then(|novelty| {
                readings.put(novelty);
                check_limit(novelty, limit)
            });
            if let Err(fault) = outcome {
                faults.put(fault);
            }
            drop(replied);
        };
        self.awaited = Some(tick.observation.tick);
        self.monitors.submit(Sample {
            policy: self.policy,
            frames: tick.observation.frames.clone(),
            noise: self.noise.clone(),
            seed: tick.observation.tick,
            reply: Box::new(reply),
        });
        if self.pace == Pace::Virtual {
            waiting.recv().ok();
            self.collect();
        }
    }

    fn collect(&mut self) {
        let Some(novelty) = self.readings.take() else { return };
        self.awaited = None;
        self.latest = Some(novelty);
        self.count += 1.0;
        let tally = self.tally.get_or_insert(Novelty { start: novelty, mean: 0.0, max: 0.0, held: false });
        tally.mean += (novelty - tally.mean) / self.count;
        tally.max = tally.max.max(novelty);
    }

    /// What the readings came to, in a motion that ended with `fault`.
    pub fn finish(mut self, fault: Option<&Fault>) -> Option<Novelty> {
        self.collect();
        self.tally.map(|tally| Novelty { held: matches!(fault, Some(Fault::Novel { .. })), ..tally })
    }
}

fn check_limit(novelty: f32, limit: Option<f32>) -> Result<(), Fault> {
    match limit {
        Some(limit) if novelty > limit => Err(Fault::Novel { novelty, limit }),
        _ => Ok(()),
    }
}
