//! Success rates, and the differences between policies and between conditions.

use indexmap::IndexMap;
use serde::Serialize;

use crate::statistics::{ALPHA, Bets, Pairs, fisher, holm, unpaired_interval, wilson};
use crate::{Design, Stopping};

/// The condition from which the others' drops are measured.
pub const STANDARD: &str = "standard";

pub fn is_standard(condition: &str) -> bool {
    condition.eq_ignore_ascii_case(STANDARD)
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    pub task: &'a str,
    pub condition: &'a str,
    pub policy: &'a str,
    /// Trials in the same layout are paired.
    pub layout: Option<usize>,
    pub success: bool,
}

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
#[serde(rename_all = "lowercase")]
pub enum Test {
    McNemar,
    Fisher,
    Betting,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub task: String,
    /// Where `a` and `b` are policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Where they are conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    pub a: String,
    pub b: String,
    /// A's success rate less B's, over the layouts that both have if they are paired.
    pub difference: f64,
    pub interval: [f64; 2],
    pub test: Test,
    pub pairs: Option<u64>,
    /// Before any correction for the number of comparisons.
    pub p: f64,
    pub p_adjusted: f64,
    pub separated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Results {
    pub cells: Vec<Cell>,
    pub comparisons: Vec<Comparison>,
    /// From the standard condition to each other one. They are corrected as a family of their own.
    pub drops: Vec<Comparison>,
}

#[derive(Default)]
struct Tally {
    successes: u64,
    trials: u64,
    by_layout: IndexMap<usize, bool>,
}

impl Cell {
    pub fn rate(&self) -> f64 {
        self.successes as f64 / self.trials as f64
    }
}

impl Results {
    /// Names come in the design's order, or else as they first appear.
    pub fn of(outcomes: &[Outcome], stopping: Stopping, design: Option<&Design>) -> Self {
        let mut names: [indexmap::IndexSet<&str>; 3] = Default::default();
        for (names, planned) in
            names.iter_mut().zip(design.iter().flat_map(|design| [&design.tasks, &design.conditions, &design.policies]))
        {
            names.extend(planned.iter().map(String::as_str));
        }
        let mut tallies: IndexMap<[usize; 3], Tally> = IndexMap::new();
        for outcome in outcomes {
            let own = [outcome.task, outcome.condition, outcome.policy];
            let tally = tallies.entry(std::array::from_fn(|part| names[part].insert_full(own[part]).0)).or_default();
            (tally.successes, tally.trials) = (tally.successes + u64::from(outcome.success), tally.trials + 1);
            tally.by_layout.extend(outcome.layout.map(|layout| (layout, outcome.success)));
        }
        tallies.sort_keys();

        let standard = names[1].iter().position(|name| is_standard(name));
        let mut results = Self::default();
        for (&key @ [task, condition, policy], tally) in &tallies {
            let [task_name, condition_name, policy_name] =
                std::array::from_fn(|part| names[part][key[part]].to_owned());
            for (other, theirs) in
                (policy + 1..names[2].len()).filter_map(|other| Some((other, tallies.get(&[task, condition, other])?)))
            {
                let comparison = compare(&task_name, (&policy_name, tally), (names[2][other], theirs), stopping);
                results.comparisons.push(Comparison { condition: Some(condition_name.clone()), ..comparison });
            }
            let usual = standard
                .filter(|standard| *standard != condition)
                .and_then(|standard| Some((names[1][standard], tallies.get(&[task, standard, policy])?)));
            let drop = usual.map(|usual| compare(&task_name, usual, (&condition_name, tally), stopping));
            results.drops.extend(drop.map(|drop| Comparison { policy: Some(policy_name.clone()), ..drop }));
            let Tally { successes, trials, .. } = *tally;
            let interval = wilson(successes, trials);
            results.cells.push(Cell {
                task: task_name,
                condition: condition_name,
                policy: policy_name,
                successes,
                trials,
                interval,
            });
        }
        adjust(&mut results.comparisons, stopping);
        adjust(&mut results.drops, stopping);
        results
    }
}

fn compare(task: &str, (a, ours): (&str, &Tally), (b, theirs): (&str, &Tally), stopping: Stopping) -> Comparison {
    let (mut pairs, mut bets) = (Pairs::default(), Bets::default());
    for (a_won, b_won) in ours.by_layout.iter().filter_map(|(layout, won)| Some((*won, *theirs.by_layout.get(layout)?)))
    {
        pairs.add(a_won, b_won);
        if stopping == Stopping::Anytime {
            bets.add(a_won, b_won);
        }
    }
    let counts = [ours, theirs].map(|tally| (tally.successes, tally.trials));
    let [our_rate, their_rate] = counts.map(|(successes, trials)| successes as f64 / trials as f64);
    let (difference, interval, test, p) = match stopping {
        _ if pairs.count() == 0 => (our_rate - their_rate, unpaired_interval(counts), Test::Fisher, fisher(counts)),
        Stopping::Fixed => (pairs.difference(), pairs.interval(), Test::McNemar, pairs.p_value()),
        Stopping::Anytime => (pairs.difference(), pairs.interval(), Test::Betting, bets.p_value()),
    };
    let ([task, a, b], pairs) = ([task, a, b].map(String::from), Some(pairs.count()).filter(|count| *count > 0));
    Comparison {
        task,
        condition: None,
        policy: None,
        a,
        b,
        difference,
        interval,
        test,
        pairs,
        p,
        p_adjusted: p,
        separated: false,
    }
}

/// Early stopping uses Bonferroni's correction, which is what its rule stopped by.
fn adjust(family: &mut [Comparison], stopping: Stopping) {
    let values: Vec<_> = family.iter().map(|comparison| comparison.p).collect();
    for (comparison, by_holm) in family.iter_mut().zip(holm(&values)) {
        comparison.p_adjusted =
            if stopping == Stopping::Fixed { by_holm } else { (comparison.p * values.len() as f64).min(1.0) };
        comparison.separated = comparison.p_adjusted <= ALPHA;
    }
}
