//! The recording of one motion: all of it, or only the ticks that led to a fault.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use chanter_episodes::{Context, Header, Optics, Outcome, Recording, WhenFull};
use chanter_runtime::{ArmKind, TickRecord};
use serde_json::json;

use crate::launch::Launch;
use crate::rig::OpenCamera;
use crate::{Result, RunFolder};

/// What is kept of a motion that is not being recorded, in case it ends in a fault.
const TICKS_BEFORE_FAULT: usize = 30;

/// What every episode on this rig has in its header.
pub(crate) fn header(launch: &Launch, cameras: &[OpenCamera], arm: ArmKind) -> Header {
    let device = |open: &OpenCamera| {
        let setup = &launch.cameras[&open.name];
        match &open.device {
            None if setup.is_real() => json!({"source": setup.source_name()}),
            device => json!(device),
        }
    };
    let context = Context {
        overrides: launch.overrides.clone(),
        bus: launch.arm.bus.to_string(),
        arm: Some(arm),
        limits: Some(launch.limits.clone()),
        gripper_range: Some(launch.limits.gripper_range),
        devices: cameras.iter().map(|open| (open.name.clone(), device(open))).collect(),
        ..Context::default()
    };
    Header {
        cameras: cameras.iter().map(|open| (open.name.clone(), optics(launch, open))).collect(),
        goal: Default::default(),
        launch: launch.text.clone(),
        calibration: launch.calibration.as_ref().map(|stored| stored.text.clone()),
        context,
        jpeg_quality: launch.jpeg_quality,
    }
}

/// The lens is the calibration's, which may have refined it, or else the one that the camera reports.
fn optics(launch: &Launch, open: &OpenCamera) -> Optics {
    let calibrated = launch.calibration.as_ref().and_then(|stored| stored.calibration.cameras.get(&open.name));
    let lens = calibrated.map(|camera| camera.lens()).or(open.lens);
    let [width, height] = open.size;
    Optics {
        width,
        height,
        pinhole: lens.map(|lens| lens.pinhole),
        distortion: lens.map_or([0.0; 5], |lens| lens.distortion),
    }
}

enum Keeping {
    Everything(Recording),
    Recent(Box<Header>, VecDeque<TickRecord>),
}

pub(crate) struct MotionRecorder {
    folder: RunFolder,
    /// The recording's name within the folder.
    name: String,
    keeping: Keeping,
}

impl MotionRecorder {
    pub fn whole(folder: &RunFolder, name: String, header: Header, when_full: WhenFull) -> Result<Self> {
        let recording = Recording::start(&folder.file(&name)?, header, when_full);
        Ok(Self { folder: folder.clone(), name, keeping: Keeping::Everything(recording) })
    }

    /// Without a name, the file is `fault.mcap`.
    pub fn on_fault(folder: &RunFolder, name: Option<String>, header: Header) -> Self {
        let name = name.unwrap_or_else(|| folder.unused("fault", "mcap"));
        Self { folder: folder.clone(), name, keeping: Keeping::Recent(header.into(), VecDeque::new()) }
    }

    /// Breaks when the recording has failed: motion that cannot be recorded should not go on.
    pub fn record(&mut self, tick: TickRecord) -> ControlFlow<()> {
        match &mut self.keeping {
            Keeping::Everything(recording) => {
                if !recording.record(tick) {
                    return ControlFlow::Break(());
                }
            }
            Keeping::Recent(_, recent) => {
                if recent.len() == TICKS_BEFORE_FAULT {
                    recent.pop_front();
                }
                recent.push_back(tick);
            }
        }
        ControlFlow::Continue(())
    }

    /// Returns the recording's name within the folder, if there is one.
    pub fn finish(self, outcome: &Outcome) -> Result<Option<String>> {
        let recording = match self.keeping {
            Keeping::Everything(recording) => recording,
            Keeping::Recent(..) if outcome.fault.is_none() => return Ok(None),
            Keeping::Recent(header, recent) => {
                let mut recording = Recording::start(&self.folder.file(&self.name)?, *header, WhenFull::Block);
                // A failure to write is reported by `finish`.
                recent.into_iter().all(|tick| recording.record(tick));
                recording
            }
        };
        recording.finish(outcome)?.wait()?;
        Ok(Some(self.name))
    }
}
