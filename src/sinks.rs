//! Where each tick goes once the loop is done with it: the audience and the recording.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anyhow::Result;
use chanter_episodes::{Header, Patience, Recording};
use chanter_runtime::{Assignment, TickRecord};
use serde_json::{Value, json};

use crate::audience::Audience;
use crate::launch::Launch;
use crate::output::RunFolder;
use crate::rig::OpenCamera;

/// What is kept of a motion that is not being recorded, in case it ends in a fault.
const TICKS_BEFORE_FAULT: usize = 30;

pub fn header(launch: &Launch, cameras: &[OpenCamera], assignment: &Assignment, mut context: Value) -> Header {
    context["overrides"] = json!(launch.overrides);
    context["bus"] = json!(launch.arm.bus.to_string());
    context["gripper_range"] = json!(launch.limits.gripper_range);
    context["devices"] = cameras.iter().map(|open| (open.name.clone(), json!(open.device))).collect();
    Header {
        cameras: cameras.iter().map(|open| (open.name.clone(), open.pinhole)).collect(),
        goal: assignment.goal.clone(),
        launch: launch.text.clone(),
        calibration: launch.calibration.as_ref().map(|stored| stored.text.clone()),
        context,
        jpeg_quality: launch.jpeg_quality,
    }
}

enum Keeping {
    Everything(Recording),
    Recent(Box<Header>, VecDeque<TickRecord>),
}

pub struct Sinks<'a> {
    audience: &'a Audience,
    folder: &'a RunFolder,
    episode: String,
    keeping: Keeping,
}

impl<'a> Sinks<'a> {
    /// `episode` is the recording's name within `folder`. Without `record`, it is made only after a fault.
    pub fn open(
        audience: &'a Audience,
        folder: &'a RunFolder,
        episode: &str,
        header: Header,
        record: Option<Patience>,
    ) -> Result<Self> {
        let keeping = match record {
            Some(patience) => Keeping::Everything(Recording::start(&folder.file(episode)?, header, patience)),
            None => Keeping::Recent(header.into(), VecDeque::new()),
        };
        Ok(Self { audience, folder, episode: episode.into(), keeping })
    }

    /// Breaks when the recording has failed: motion that cannot be recorded should not go on.
    pub fn take(&mut self, tick: TickRecord) -> ControlFlow<()> {
        self.audience.publish(&tick);
        match &mut self.keeping {
            Keeping::Everything(recording) => {
                return if recording.record(tick) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
            }
            Keeping::Recent(_, recent) => {
                recent.drain(..usize::from(recent.len() == TICKS_BEFORE_FAULT));
                recent.push_back(tick);
            }
        }
        ControlFlow::Continue(())
    }

    /// Returns the recording's name within the folder, if there is one.
    pub fn finish(self, outcome: &Value, faulted: bool) -> Result<Option<String>> {
        let recording = match self.keeping {
            Keeping::Everything(recording) => recording,
            Keeping::Recent(..) if !faulted => return Ok(None),
            Keeping::Recent(header, recent) => {
                let mut recording = Recording::start(&self.folder.file(&self.episode)?, *header, Patience::Wait);
                // A failure to write is reported by `finish`.
                recent.into_iter().all(|tick| recording.record(tick));
                recording
            }
        };
        recording.finish(outcome)?.wait()?;
        Ok(Some(self.episode))
    }
}
