//! The novelty monitors, on a thread of their own.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};

use chanter_episodes::Jpeg;
use chanter_policies::engine::Placement;
use chanter_policies::novelty::Features;
use chanter_policies::{LoadError, ModelCache};
use chanter_runtime::{Frame, Image, PolicyError, Slot, Stop};

use crate::Result;
use crate::launch::{Launch, NoveltySetup};
use crate::policy::{CameraNoise, announce};

pub(super) type Reading = Result<f32, PolicyError>;

/// One policy's encoder and bank.
pub(crate) struct NoveltyMonitor {
    placement: Placement,
    features: Features,
    setup: NoveltySetup,
    jpeg_quality: u8,
}

impl NoveltyMonitor {
    pub fn load(cache: &mut ModelCache, setup: &NoveltySetup, jpeg_quality: u8) -> Result<Self, LoadError> {
        let (features, placement) = Features::load(cache, &setup.encoder, &setup.options, setup.cameras.len())?;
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
        Ok(self.setup.bank.novelty(&features).ok_or("the features are NaN, or too large to compare with the bank")?)
    }
}

/// Frames for the monitor of the launch file's policy at `policy`.
pub(super) struct Sample {
    pub policy: usize,
    pub frames: Vec<Arc<Frame>>,
    pub noise: CameraNoise,
    pub seed: u64,
    /// Is called on the monitors' thread.
    pub reply: Box<dyn FnOnce(Reading) + Send>,
}

/// A monitor for each of some policies that has one. Their thread ends when this is dropped.
pub(crate) struct NoveltyMonitors {
    samples: Slot<Sample>,
    thread: Thread,
    end: Stop,
    /// Whether any of them runs on a GPU.
    pub is_on_gpu: bool,
}

impl NoveltyMonitors {
    pub fn load(launch: &Launch, indices: Range<usize>) -> Result<Self> {
        let chosen = |(index, _): &(usize, _)| indices.contains(index);
        let setups = launch.policies.values().enumerate().filter(chosen);
        let setups = Vec::from_iter(setups.filter_map(|(index, policy)| Some((index, policy.novelty.clone()?))));
        let jpeg_quality = launch.jpeg_quality;
        let samples = Slot::default();
        let end = Stop::default();
        let (report, loaded) = mpsc::channel();
        let work = {
            let (samples, end) = (samples.clone(), end.clone());
            move || {
                let cache = &mut ModelCache::default();
                let load =
                    |(index, setup): &(usize, _)| Ok((*index, NoveltyMonitor::load(cache, setup, jpeg_quality)?));
                match setups.iter().map(load).collect::<Result<Vec<_>, LoadError>>() {
                    Ok(mut monitors) => {
                        report
                            .send(Ok(Vec::from_iter(monitors.iter().map(|(_, monitor)| monitor.placement.clone()))))
                            .ok();
                        serve(&mut monitors, &samples, &end);
                    }
                    Err(error) => drop(report.send(Err(error))),
                }
            }
        };
        let handle = thread::Builder::new().name("novelty".into()).spawn(work).expect("a thread can be started");
        let placements = loaded.recv().expect("loading a monitor does not panic")?;
        if let Some(worse) =
            placements.iter().find(|placement| placement.has_gpu && placement.why_no_better().is_some())
        {
            announce("the novelty monitor", worse);
        }
        Ok(Self { samples, thread: handle.thread().clone(), end, is_on_gpu: !placements.iter().all(Placement::is_cpu) })
    }

    /// Never blocks.
    pub(super) fn submit(&self, sample: Sample) {
        self.samples.put(sample);
        self.thread.unpark();
    }
}

fn serve(monitors: &mut [(usize, NoveltyMonitor)], samples: &Slot<Sample>, end: &Stop) {
    while !end.is_requested() {
        let Some(mut sample) = samples.take() else {
            thread::park();
            continue;
        };
        sample.noise.add(&mut sample.frames, sample.seed);
        let (_, monitor) =
            monitors.iter_mut().find(|(index, _)| *index == sample.policy).expect("that policy has a monitor");
        let reading = catch_unwind(AssertUnwindSafe(|| monitor.read(&sample.frames)));
        (sample.reply)(reading.unwrap_or_else(|_| Err("it panicked".into())));
    }
}

impl Drop for NoveltyMonitors {
    fn drop(&mut self) {
        self.end.request();
        self.thread.unpark();
    }
}
