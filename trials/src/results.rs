//! Success rates, and the differences between policies and between conditions.

use indexmap::IndexMap;
use serde::Serialize;

use crate::pooled::{Graded, Measure, Pooled, Trials};
use crate::statistics::{ALPHA, Bets, Pairs, fisher, holm, unpaired_interval, wilson};
use crate::{Analysis, Outcome, Rule, is_standard};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub successes: u64,
    pub trials: u64,
    pub interval: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    #[serde(rename = "mcnemar")]
    McNemar,
    Fisher,
    Betting,
    SignFlip,
    ClusteredT,
    /// Unpaired trials of a study whose size was not fixed have no valid test.
    None,
}

/// A's figure less B's, over the scenes that both have if they are paired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub a: String,
    pub b: String,
    pub difference: f64,
    pub interval: [f64; 2],
    pub test: Test,
    pub pairs: Option<u64>,
    /// Before any correction for the number of comparisons.
    pub p: f64,
    pub p_adjusted: f64,
    pub separated: bool,
}

/// A difference on one task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub task: String,
    /// Where `a` and `b` are policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Where they are conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(flatten)]
    pub result: Difference,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Results {
    /// Over all tasks and conditions.
    pub pooled: Pooled,
    pub cells: Vec<Cell>,
    pub comparisons: Vec<Comparison>,
    /// From the standard condition to each other one. They are corrected as a family of their own.
    pub drops: Vec<Comparison>,
    /// `None` unless every trial has it.
    pub progress: Option<Graded>,
    pub seconds_to_success: Option<Graded>,
}

#[derive(Default)]
struct Tally {
    successes: u64,
    trials: u64,
    /// Each layout's setting and success.
    by_layout: IndexMap<usize, (u64, bool)>,
}

impl Cell {
    pub fn rate(&self) -> f64 {
        self.successes as f64 / self.trials as f64
    }
}

impl Difference {
    /// Before [`adjust`].
    pub(crate) fn new(names: [&str; 2], difference: f64, interval: [f64; 2], (test, p): (Test, f64)) -> Self {
        let [a, b] = names.map(String::from);
        Self { a, b, difference, interval, test, pairs: None, p, p_adjusted: p, separated: false }
    }
}

impl Results {
    pub fn of<'a>(outcomes: &[Outcome<'a>], mut analysis: Analysis<'a>) -> Self {
        let mut tallies: IndexMap<[usize; 3], Tally> = IndexMap::new();
        let places = Vec::from_iter(outcomes.iter().map(|outcome| analysis.place(outcome)));
        for (outcome, place) in outcomes.iter().zip(&places) {
            let tally = tallies.entry(*place).or_default();
            tally.successes += u64::from(outcome.success);
            tally.trials += 1;
            tally.by_layout.extend(outcome.layout.map(|layout| (layout, (outcome.setting, outcome.success))));
        }
        tallies.sort_keys();

        let mut results = Self::of_cells(&tallies, &analysis);
        let trials = Trials::new(outcomes, &places, &analysis);
        results.pooled = trials.pool();
        if let [tasks, conditions, _] = &analysis.names
            && tasks.len() * conditions.len() == 1
        {
            // With nothing to pool, the cell's own interval is the better one.
            results.pooled.differences = results.comparisons.iter().map(|one| one.result.clone()).collect();
        }
        results.progress = trials.grade(Measure::Progress);
        results.seconds_to_success = trials.grade(Measure::Seconds);
        results
    }

    fn of_cells(tallies: &IndexMap<[usize; 3], Tally>, analysis: &Analysis) -> Self {
        let [tasks, conditions, policies] = &analysis.names;
        let standard = conditions.iter().position(|name| is_standard(name));
        let mut results = Self::default();
        for (&[task, condition, policy], tally) in tallies {
            let cell = Cell {
                task: tasks[task].into(),
                condition: conditions[condition].into(),
                policy: policies[policy].into(),
                successes: tally.successes,
                trials: tally.trials,
                interval: wilson(tally.successes, tally.trials),
            };
            for other in policy + 1..policies.len() {
                results.comparisons.extend(tallies.get(&[task, condition, other]).map(|theirs| Comparison {
                    task: cell.task.clone(),
                    condition: Some(cell.condition.clone()),
                    policy: None,
                    result: compare([policies[policy], policies[other]], [tally, theirs], true, analysis),
                }));
            }
            if let Some(standard) = standard.filter(|standard| *standard != condition) {
                results.drops.extend(tallies.get(&[task, standard, policy]).map(|usual| Comparison {
                    task: cell.task.clone(),
                    condition: None,
                    policy: Some(cell.policy.clone()),
                    result: compare([conditions[standard], conditions[condition]], [usual, tally], false, analysis),
                }));
            }
            results.cells.push(cell);
        }
        let planned_comparisons = tasks.len() * conditions.len() * analysis.policy_pairs().count();
        let planned_drops = tasks.len() * conditions.len().saturating_sub(1) * policies.len();
        adjust(results.comparisons.iter_mut().map(|one| &mut one.result), analysis.rule, planned_comparisons);
        adjust(results.drops.iter_mut().map(|one| &mut one.result), analysis.rule, planned_drops);
        results
    }
}

/// Two policies are paired only in the same setting. Two conditions differ in that by design.
fn compare(names: [&str; 2], [ours, theirs]: [&Tally; 2], needs_same_setting: bool, analysis: &Analysis) -> Difference {
    let mut pairs = Pairs::default();
    let mut bets = Bets::default();
    for (layout, (our_setting, a_won)) in &ours.by_layout {
        if let Some((their_setting, b_won)) = theirs.by_layout.get(layout)
            && (our_setting == their_setting || !needs_same_setting)
        {
            pairs.add(*a_won, *b_won);
            if analysis.rule != Rule::Fixed {
                bets.add(*a_won, *b_won);
            }
        }
    }
    let counts = [ours, theirs].map(|tally| (tally.successes, tally.trials));
    if !analysis.is_paired(pairs.count() as usize, counts.map(|(_, trials)| trials as usize)) {
        let [our_rate, their_rate] = counts.map(|(successes, trials)| successes as f64 / trials as f64);
        let test = if analysis.rule == Rule::Fixed { (Test::Fisher, fisher(counts)) } else { (Test::None, 1.0) };
        return Difference::new(names, our_rate - their_rate, unpaired_interval(counts), test);
    }
    let test = match analysis.rule {
        Rule::Fixed => (Test::McNemar, pairs.p_value()),
        rule => (Test::Betting, bets.p_value_under(rule)),
    };
    Difference { pairs: Some(pairs.count()), ..Difference::new(names, pairs.difference(), pairs.interval(), test) }
}

/// Corrects a family of tests by Holm's method. Bets are corrected by Bonferroni's, over all that were `planned`, since
/// that is what early stopping goes by and since the rest are still to come.
pub(crate) fn adjust<'a>(family: impl Iterator<Item = &'a mut Difference>, rule: Rule, planned: usize) {
    let family = Vec::from_iter(family);
    let by_holm = holm(&Vec::from_iter(family.iter().map(|one| one.p)));
    for (one, by_holm) in family.into_iter().zip(by_holm) {
        one.p_adjusted = if rule == Rule::Fixed { by_holm } else { (one.p * planned as f64).min(1.0) };
        one.separated = one.p_adjusted <= ALPHA;
    }
}
