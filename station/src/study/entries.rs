//! What is kept of one attempt, beside its episode.

use std::sync::Arc;

use chanter_episodes::Jpeg;
use chanter_input::images;
use chanter_runtime::{Frame, Motion, TICK_HZ, TickRecord};
use chanter_trials::{Entry, Event};

use crate::attempt::Attempt;
use crate::session::MotionResult;
use crate::{Result, RunFolder};

/// A study with more trials than this gets smaller pictures, so that its report still opens quickly.
const LARGE_STUDY: usize = 3000;

/// The time, as a ledger has it.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// A line for something that happens now.
pub fn now_for(event: Event) -> Entry {
    Entry { event, time: Some(now()), ..Entry::default() }
}

fn seconds(ticks: u64) -> Option<f64> {
    Some(ticks as f64 / f64::from(TICK_HZ))
}

/// What is known of an attempt before it runs.
pub fn planned(attempt: &Attempt, number: usize, motion: &Motion) -> Entry {
    Entry {
        attempt: number,
        task: attempt.setup.task_name.into(),
        condition: attempt.setup.condition_name.into(),
        policy: attempt.policy_name.into(),
        layout: attempt.setup.layout,
        instruction: motion.goal.instruction.clone(),
        seed: motion.seed,
        seconds_allowed: seconds(attempt.setup.task.ticks),
        ..now_for(Event::Trial)
    }
}

/// Adds what was measured while it ran. The arm waited for `ticks_before` its first move, and the task had been done
/// for `ticks_after` at the end.
pub fn measured(entry: Entry, result: &MotionResult, ticks_before: u64, ticks_after: u64) -> Entry {
    let summary = &result.summary;
    let ticks = summary.ticks.saturating_sub(ticks_before);
    Entry {
        seconds: seconds(ticks),
        seconds_to_done: seconds(ticks.saturating_sub(ticks_after)),
        novelty: result.novelty,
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
pub struct EndFrames(Option<[Arc<Frame>; 2]>);

impl EndFrames {
    pub fn see(&mut self, tick: &TickRecord) {
        if let Some(frame) = tick.observation.frames.first() {
            self.0.get_or_insert_with(|| [frame.clone(), frame.clone()])[1] = frame.clone();
        }
    }

    /// Saves them side by side, and returns the picture's name within the folder.
    pub fn save(self, folder: &RunFolder, attempt: usize, planned: usize) -> Result<Option<String>> {
        let Some([first, last]) = self.0 else { return Ok(None) };
        let (width, quality) = if planned > LARGE_STUDY { (80, 50) } else { (160, 70) };
        let name = format!("frames/{attempt:05}.jpg");
        let Jpeg(jpeg) = Jpeg::encode(&images::strips([&[&first.image, &last.image]], width), quality)?;
        folder.write(&name, jpeg)?;
        Ok(Some(name))
    }
}
