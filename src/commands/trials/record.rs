//! What is kept of one attempt, beside its episode.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use chanter_episodes::Jpeg;
use chanter_runtime::{Assignment, Frame, Summary, TickRecord};
use chanter_trials::Entry;

use crate::attempt::Attempt;
use crate::images;
use crate::output::RunFolder;

/// A study with more trials than this gets smaller pictures, so that its report still opens quickly.
const LARGE_STUDY: usize = 3000;

pub fn entry(attempt: &Attempt, number: usize, assignment: &Assignment) -> Entry {
    Entry {
        attempt: number,
        task: attempt.stage.task.0.clone(),
        condition: attempt.stage.condition.0.clone(),
        policy: attempt.policy.0.clone(),
        layout: attempt.stage.layout,
        instruction: assignment.goal.instruction.clone(),
        seed: assignment.seed,
        ..Entry::default()
    }
}

pub fn measured(entry: Entry, summary: &Summary) -> Entry {
    Entry {
        ticks: summary.ticks,
        missed_ticks: summary.missed_ticks,
        starved_ticks: summary.starved_ticks,
        inference_ms: (!summary.inference.is_empty()).then(|| summary.inference.percentiles()),
        interventions: summary.interventions,
        smoothness: summary.smoothness.rms(),
        fault: summary.fault.as_ref().map(ToString::to_string),
        stopped: summary.stopped,
        ..entry
    }
}

/// The first camera's first and last frame.
#[derive(Default)]
pub struct Ends(Option<[Arc<Frame>; 2]>);

impl Ends {
    pub fn see(&mut self, tick: &TickRecord) {
        if let Some(frame) = tick.observation.frames.first() {
            self.0.get_or_insert_with(|| [frame.clone(), frame.clone()])[1] = frame.clone();
        }
    }

    /// Side by side. Gives the picture's name within the folder.
    pub fn save(self, folder: &RunFolder, attempt: usize, planned: usize) -> Result<Option<String>> {
        let Some([first, last]) = self.0 else { return Ok(None) };
        let (width, quality) = if planned > LARGE_STUDY { (80, 50) } else { (160, 70) };
        let name = format!("frames/{attempt:05}.jpg");
        let Jpeg(jpeg) = Jpeg::encode(&images::strips([&[&first.image, &last.image]], width), quality)?;
        fs::write(folder.file(&name)?, jpeg)
            .with_context(|| format!("cannot write {name} in {}", folder.path().display()))?;
        Ok(Some(name))
    }
}
