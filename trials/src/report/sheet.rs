//! The report's tables, as rows of text. The first row is the heading.

use super::{Milestone, PolicyTotals};
use crate::agreement::Agreement;
use crate::novelty::{Half, NoveltyResults};
use crate::pooled::{Graded, Mean, PolicyRates};
use crate::results::Test;
use crate::{Comparison, Correction, Difference, Entry, Results};

pub type Sheet = Vec<Vec<String>>;

fn sheet<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Sheet {
    [heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect()
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { format!("{p:.1e}") } else { format!("{p:.3}") }
}

pub fn rates(results: &Results) -> Sheet {
    let rows = results.cells.iter().map(|cell| {
        let [low, high] = cell.interval.map(|limit| limit * 100.0);
        let (count, rate) = (format!("{:>4}/{}", cell.successes, cell.trials), format!("{:3.0}%", 100.0 * cell.rate()));
        [
            cell.task.clone(),
            cell.condition.clone(),
            cell.policy.clone(),
            count,
            rate,
            format!("{low:5.1}% to {high:5.1}%"),
        ]
    });
    sheet(["task", "condition", "policy", "successes", "rate", "95% Wilson interval"], rows)
}

/// What a figure measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Rate,
    Drop,
    Seconds,
}

impl Unit {
    fn scale(self, value: f64) -> f64 {
        // Adding zero turns -0 into 0.
        value * if self == Self::Seconds { 1.0 } else { 100.0 } + 0.0
    }
}

const DIFFERENCE_HEADING: [&str; 6] = ["difference", "95% interval", "pairs", "p", "corrected", "finding"];

/// Who is compared, and then the columns of [`DIFFERENCE_HEADING`].
fn difference(one: &Difference, unit: Unit) -> [String; 7] {
    let [low, high] = one.interval.map(|limit| unit.scale(limit));
    let (more, less) = if one.difference > 0.0 { (&one.a, &one.b) } else { (&one.b, &one.a) };
    let finding = match unit {
        _ if one.test == Test::None => "not tested".into(),
        _ if !one.separated => "not separated".into(),
        Unit::Rate => format!("{more} is higher"),
        Unit::Drop => format!("{less} drops less"),
        Unit::Seconds => format!("{less} is quicker"),
    };
    let shown = |p| if one.test == Test::None { "n/a".into() } else { p_value(p) };
    let gap = unit.scale(one.difference);
    [
        format!("{} less {}", one.a, one.b),
        if unit == Unit::Seconds { format!("{gap:+.1} s") } else { format!("{gap:+.0} points") },
        format!("{low:+.1} to {high:+.1}"),
        one.pairs.map_or("unpaired".into(), |pairs| pairs.to_string()),
        shown(one.p),
        shown(one.p_adjusted),
        finding,
    ]
}

fn with_heading(first: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Sheet {
    [first.iter().chain(&DIFFERENCE_HEADING).map(ToString::to_string).collect()].into_iter().chain(rows).collect()
}

/// `shared` is what the two sides have in common, and `compared` what they are.
pub fn comparisons(comparisons: &[Comparison], shared: &str, compared: &str) -> Sheet {
    let rows = comparisons.iter().map(|one| {
        let common = one.condition.clone().or(one.policy.clone()).unwrap_or_default();
        [one.task.clone(), common].into_iter().chain(difference(&one.result, Unit::Rate)).collect()
    });
    with_heading(&["task", shared, compared], rows)
}

pub fn differences(differences: &[Difference], measure: &str, unit: Unit) -> Sheet {
    with_heading(&[measure], differences.iter().map(|one| difference(one, unit).into()))
}

fn mean(mean: &Mean, unit: Unit) -> String {
    let [value, low, high] = [mean.mean, mean.interval[0], mean.interval[1]].map(|value| unit.scale(value));
    let symbol = match unit {
        Unit::Rate => "%",
        Unit::Drop => " points",
        Unit::Seconds => " s",
    };
    format!("{value:.1}{symbol} ({low:.1} to {high:.1})")
}

pub fn pooled_rates(rates: &[PolicyRates]) -> Sheet {
    let rows = rates.iter().map(|one| {
        let part = |part: &Option<Mean>, unit| part.as_ref().map(|part| mean(part, unit)).unwrap_or_default();
        [
            one.policy.clone(),
            one.overall.trials.to_string(),
            mean(&one.overall, Unit::Rate),
            part(&one.in_distribution, Unit::Rate),
            part(&one.out_of_distribution, Unit::Rate),
            part(&one.drop, Unit::Drop),
        ]
    });
    let mut sheet =
        sheet(["policy", "trials", "pooled success", "in distribution", "out of distribution", "drop"], rows);
    if rates.iter().all(|one| one.drop.is_none()) {
        sheet.iter_mut().for_each(|row| row.truncate(3));
    }
    sheet
}

/// Each policy's mean, and the differences.
pub fn graded(graded: &Graded, measure: &str, unit: Unit) -> [Sheet; 2] {
    let means = graded.means.iter().map(|(policy, own)| [policy.clone(), mean(own, unit)]);
    [sheet(["policy", &format!("mean {measure}")], means), differences(&graded.differences, measure, unit)]
}

pub fn agreements(agreements: &[Agreement]) -> Sheet {
    let rows = agreements.iter().map(|one| {
        let [low, high] = one.interval.map(|limit| limit * 100.0);
        [
            one.by.clone(),
            format!("{}/{} ({low:.0}% to {high:.0}%)", one.agreed, one.trials),
            one.kappa.map_or("n/a".into(), |kappa| format!("{kappa:.2}")),
            one.before_results.to_string(),
            Vec::from_iter(one.disputed.iter().map(usize::to_string)).join(", "),
        ]
    });
    sheet(["second scorer", "agreed", "Cohen's kappa", "scored blind", "attempts in dispute"], rows)
}

pub fn corrections<'a>(corrections: impl Iterator<Item = &'a Correction>) -> Sheet {
    let rows = corrections.map(|one| {
        let [was, is] = one.success.map(|success| if success { "success" } else { "failure" }.to_owned());
        [one.attempt.to_string(), was, is, if one.results_seen { "yes" } else { "no" }.into(), one.reason.clone()]
    });
    sheet(["attempt", "was", "is", "results seen", "reason"], rows)
}

fn area(auroc: Option<f64>) -> String {
    auroc.map_or("n/a".into(), |auroc| format!("{auroc:.3}"))
}

pub fn distances(novelty: &NoveltyResults) -> Sheet {
    let rows = novelty.conditions.iter().map(|one| {
        let [low, median, high] = one.quartiles;
        [
            one.task.clone(),
            one.condition.clone(),
            one.policy.clone(),
            format!("{median:.2} ({low:.2} to {high:.2})"),
            format!("{}/{}", one.above_threshold, one.trials),
            area(one.auroc_against_standard),
        ]
    });
    sheet(["task", "condition", "policy", "median novelty (quartiles)", "above 1", "AUROC against standard"], rows)
}

pub fn predictions(novelty: &NoveltyResults) -> Sheet {
    let rate = |half: &Option<Half>| {
        half.as_ref().map_or("n/a".into(), |Half { successes, trials, interval: [low, high] }| {
            format!("{successes}/{trials} ({:.0}% to {:.0}%)", low * 100.0, high * 100.0)
        })
    };
    let rows = novelty.failure.iter().map(|one| {
        [
            one.task.clone(),
            one.policy.clone(),
            format!("{:.2}", one.median),
            rate(&one.low),
            rate(&one.high),
            if one.held > 0 { format!("n/a: the monitor itself ended {} trials", one.held) } else { area(one.auroc) },
        ]
    });
    sheet(["task", "policy", "split at", "successes, low novelty", "high novelty", "AUROC for failure"], rows)
}

/// One row for each cell, with a column for each milestone that any has.
pub fn milestones(milestones: &[Milestone]) -> Sheet {
    let names: indexmap::IndexSet<_> = milestones.iter().map(|one| &*one.milestone).collect();
    let cells = milestones.chunk_by(|a, b| (&a.task, &a.condition, &a.policy) == (&b.task, &b.condition, &b.policy));
    let rows = cells.map(|cell| {
        let count = |name: &&str| {
            cell.iter().find(|one| one.milestone == *name).map(|one| format!("{}/{}", one.reached, one.trials))
        };
        [&cell[0].task, &cell[0].condition, &cell[0].policy]
            .map(String::clone)
            .into_iter()
            .chain(names.iter().map(|name| count(name).unwrap_or_default()))
            .collect()
    });
    [["task", "condition", "policy"].iter().chain(&names).map(ToString::to_string).collect()]
        .into_iter()
        .chain(rows)
        .collect()
}

pub fn voids<'a>(voids: impl Iterator<Item = &'a Entry>) -> Sheet {
    let rows = voids.map(|entry| {
        let [attempt, layout] = [entry.attempt, entry.layout].map(|number| number.to_string());
        [
            attempt,
            entry.task.clone(),
            entry.condition.clone(),
            entry.policy.clone(),
            layout,
            entry.reason.clone().unwrap_or_default(),
        ]
    });
    sheet(["attempt", "task", "condition", "policy", "layout", "reason"], rows)
}

pub fn running(policies: &[PolicyTotals]) -> Sheet {
    let rows = policies.iter().map(|policy| {
        let times = policy.inference_ms.map(|times| format!("{:.1} / {:.1} / {:.1}", times.p50, times.p99, times.max));
        [
            policy.name.clone(),
            policy.settings["provider"].as_str().unwrap_or_default().into(),
            times.unwrap_or_default(),
            policy.settings["declared_delay_ms"].as_f64().map(|delay| delay.to_string()).unwrap_or_default(),
            format!("{} of {}", policy.missed_ticks, policy.ticks),
            policy.starved_ticks.to_string(),
            policy.interventions.to_string(),
            policy.smoothness.map(|value| format!("{value:.2}")).unwrap_or_default(),
            policy.voids.to_string(),
        ]
    });
    sheet(
        [
            "policy",
            "provider",
            "inference, ms: p50 / p99 / max",
            "declared delay, ms",
            "missed ticks",
            "starved",
            "guard steps",
            "RMS rad/s²",
            "voids",
        ],
        rows,
    )
}
