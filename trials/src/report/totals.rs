//! Counts over the trials: how each policy ran, and which milestones it reached.

use chanter_runtime::{Interventions, Percentiles, SERVO_PERIOD, TICK_PERIOD};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::sources::Sources;
use crate::statistics::quantile;
use crate::{Cell, Entry};

#[derive(Serialize)]
pub(super) struct Milestone {
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub milestone: String,
    pub reached: u64,
    pub trials: u64,
}

/// In the order of `cells`.
pub(super) fn milestones(sources: &Sources, cells: &[Cell]) -> Vec<Milestone> {
    let mut counts: IndexMap<_, IndexMap<&String, [u64; 2]>> =
        cells.iter().map(|cell| ([&cell.task, &cell.condition, &cell.policy], IndexMap::new())).collect();
    for entry in sources.entries() {
        for (name, reached) in &entry.milestones {
            let [times, trials] = counts[&[&entry.task, &entry.condition, &entry.policy]].entry(name).or_default();
            *times += u64::from(*reached);
            *trials += 1;
        }
    }
    let milestones = counts.into_iter().flat_map(|(names, counts)| {
        counts.into_iter().map(move |(milestone, [reached, trials])| {
            let [task, condition, policy] = names.map(String::clone);
            Milestone { task, condition, policy, milestone: milestone.clone(), reached, trials }
        })
    });
    milestones.collect()
}

/// How one policy ran, over all its trials.
#[derive(Serialize)]
pub struct PolicyTotals {
    pub name: String,
    pub settings: Value,
    /// The median of the trials' medians, the 99th percentile of theirs, and the longest of all.
    pub inference_ms: Option<Percentiles>,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub starved_ticks: u64,
    /// Servo steps in which the guard limited the speed, a boundary or the lead.
    pub interventions: u64,
    /// The share of all servo steps in which it limited each of those, in the study where that is highest.
    pub limited: IndexMap<&'static str, f64>,
    /// The trials' median.
    pub smoothness: Option<f64>,
    pub voids: usize,
}

impl PolicyTotals {
    pub(super) fn of(name: &str, sources: &Sources) -> Self {
        let trials = Vec::from_iter(sources.entries().filter(|entry| entry.policy == name));
        let total = |count: fn(&Entry) -> u64| trials.iter().map(|entry| count(entry)).sum::<u64>();
        let across = |share, part: fn(Percentiles) -> f64| {
            quantile(trials.iter().filter_map(|entry| entry.inference_ms).map(part), share)
        };
        let times = || {
            Some(Percentiles {
                p50: across(0.5, |times| times.p50)?,
                p99: across(0.99, |times| times.p99)?,
                max: across(1.0, |times| times.max)?,
            })
        };
        let ticks = total(|entry| entry.ticks);
        Self {
            name: name.into(),
            settings: sources.policies.get(name).cloned().unwrap_or_default(),
            inference_ms: times(),
            ticks,
            missed_ticks: total(|entry| entry.missed_ticks),
            starved_ticks: total(|entry| entry.starved_ticks),
            interventions: total(|entry| entry.interventions.clamps()),
            limited: limited_shares(name, sources),
            smoothness: quantile(trials.iter().filter_map(|entry| entry.smoothness), 0.5),
            voids: sources.voids.iter().filter(|void| void.entry.policy == name).count(),
        }
    }
}

/// A study with a low limit must not be averaged away by one that it is joined with.
fn limited_shares(policy: &str, sources: &Sources) -> IndexMap<&'static str, f64> {
    let highest = |count: fn(Interventions) -> u64| {
        let shares = (0..sources.studies.len()).map(|study| {
            let own = sources.trials.iter().filter(|trial| trial.study == Some(study) && trial.entry.policy == policy);
            let ticks = own.clone().map(|trial| trial.entry.ticks).sum::<u64>().max(1);
            let limited = own.map(|trial| count(trial.entry.interventions)).sum::<u64>();
            limited as f64 / (ticks as f64 * TICK_PERIOD.div_duration_f64(SERVO_PERIOD))
        });
        shares.fold(0.0, f64::max).min(1.0)
    };
    [
        ("speed", highest(|counts| counts.speed)),
        ("boundary", highest(|counts| counts.boundary)),
        ("lead", highest(|counts| counts.lead)),
    ]
    .into()
}
