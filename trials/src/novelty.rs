//! How far each condition is from the training data, and whether that foretells failure.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::statistics::{auroc, quantile, wilson};
use crate::{Cell, Entry};

/// Of one trial, as multiples of the bank's threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Novelty {
    /// Before the arm moved. The report uses only this, since a failure itself leads to novel views.
    pub start: f32,
    pub mean: f32,
    pub max: f32,
    /// The monitor ended the trial.
    pub held: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Distance {
    pub task: String,
    pub condition: String,
    pub policy: String,
    /// The lower quartile, the median and the upper quartile.
    pub quartiles: [f64; 3],
    pub above_threshold: usize,
    pub trials: usize,
    pub auroc_against_standard: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Half {
    pub successes: u64,
    pub trials: u64,
    pub interval: [f64; 2],
}

/// For one policy on one task, over all conditions.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    pub task: String,
    pub policy: String,
    pub median: f64,
    /// Trials that the monitor ended. If there are any, novelty caused failures, and the rest is `None`.
    pub held: usize,
    /// Up to the median, and above it.
    pub low: Option<Half>,
    pub high: Option<Half>,
    /// `None` unless there are both successes and failures.
    pub auroc: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct NoveltyResults {
    pub conditions: Vec<Distance>,
    pub failure: Vec<Prediction>,
}

/// Each trial's novelty and success.
type Readings = Vec<(Novelty, bool)>;

impl NoveltyResults {
    /// In the order of `cells`.
    pub fn of<'a>(trials: impl Iterator<Item = &'a Entry>, cells: &'a [Cell]) -> Self {
        let mut by_cell: IndexMap<_, Readings> =
            cells.iter().map(|cell| ([&cell.task, &cell.condition, &cell.policy], Vec::new())).collect();
        for entry in trials {
            let readings = &mut by_cell[&[&entry.task, &entry.condition, &entry.policy]];
            readings.extend(entry.novelty.map(|novelty| (novelty, entry.success)));
        }
        by_cell.retain(|_, readings| !readings.is_empty());

        let standard = cells.iter().map(|cell| &cell.condition).find(|name| crate::is_standard(name));
        let (mut results, mut pooled) = (Self::default(), IndexMap::<_, Readings>::new());
        for (&[task, condition, policy], readings) in &by_cell {
            pooled.entry([task, policy]).or_default().extend(readings);
            let own = novelties(readings, |_| true);
            let usual = standard
                .filter(|standard| *standard != condition)
                .and_then(|standard| by_cell.get(&[task, standard, policy]));
            results.conditions.push(Distance {
                task: task.clone(),
                condition: condition.clone(),
                policy: policy.clone(),
                quartiles: [0.25, 0.5, 0.75].map(|share| quantile(own.iter().copied(), share).unwrap_or_default()),
                above_threshold: own.iter().filter(|novelty| **novelty > 1.0).count(),
                trials: own.len(),
                auroc_against_standard: usual.and_then(|usual| auroc(&own, &novelties(usual, |_| true))),
            });
        }
        results.failure =
            pooled.into_iter().map(|([task, policy], readings)| predict(task, policy, &readings)).collect();
        results
    }
}

fn novelties(readings: &Readings, is_wanted: impl Fn(bool) -> bool) -> Vec<f64> {
    readings.iter().filter(|(_, success)| is_wanted(*success)).map(|(novelty, _)| novelty.start.into()).collect()
}

fn predict(task: &str, policy: &str, readings: &Readings) -> Prediction {
    let median = quantile(novelties(readings, |_| true).into_iter(), 0.5).unwrap_or_default();
    let held = readings.iter().filter(|(novelty, _)| novelty.held).count();
    let [low, high] = [false, true].map(|is_high| {
        let half = readings.iter().filter(|(novelty, _)| (f64::from(novelty.start) > median) == is_high);
        let (trials, successes) = (half.clone().count() as u64, half.filter(|(_, success)| *success).count() as u64);
        (trials > 0 && held == 0).then(|| Half { successes, trials, interval: wilson(successes, trials) })
    });
    let auroc = auroc(&novelties(readings, |success| !success), &novelties(readings, |success| success));
    Prediction { task: task.into(), policy: policy.into(), median, held, low, high, auroc: auroc.filter(|_| held == 0) }
}
