//! Success rates, and differences between policies.

use indexmap::IndexMap;
use serde::Serialize;

use crate::Trial;
use crate::statistics::{Pairs, wilson};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub successes: u64,
    pub trials: u64,
    pub interval: [f64; 2],
}

/// Over the layouts that both policies ran.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub task: String,
    pub condition: String,
    pub a: String,
    pub b: String,
    /// A's success rate less B's.
    pub difference: f64,
    pub interval: [f64; 2],
    /// Before any correction for the number of comparisons.
    pub p: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Results {
    pub cells: Vec<Cell>,
    pub comparisons: Vec<Comparison>,
}

/// Whether each layout was a success.
type Outcomes = IndexMap<usize, bool>;

impl Results {
    /// Cells come in the order in which their first trials ran.
    pub fn of(trials: &[Trial]) -> Self {
        let mut groups: IndexMap<(&str, &str), IndexMap<&str, Outcomes>> = IndexMap::new();
        for trial in trials {
            let policies = groups.entry((&trial.task, &trial.condition)).or_default();
            policies.entry(&trial.policy).or_default().insert(trial.layout, trial.success);
        }
        let mut results = Self::default();
        for ((task, condition), policies) in groups {
            for (index, (policy, outcomes)) in policies.iter().enumerate() {
                let (successes, trials) = (outcomes.values().filter(|won| **won).count() as u64, outcomes.len() as u64);
                let [task, condition, policy] = [task, condition, policy].map(String::from);
                for (other, others) in policies.iter().skip(index + 1) {
                    let pairs = pair_up(outcomes, others);
                    results.comparisons.push(Comparison {
                        task: task.clone(),
                        condition: condition.clone(),
                        a: policy.clone(),
                        b: other.to_string(),
                        difference: pairs.difference(),
                        interval: pairs.interval(),
                        p: pairs.p_value(),
                    });
                }
                results.cells.push(Cell {
                    task,
                    condition,
                    policy,
                    successes,
                    trials,
                    interval: wilson(successes, trials),
                });
            }
        }
        results
    }
}

fn pair_up(a: &Outcomes, b: &Outcomes) -> Pairs {
    let mut pairs = Pairs::default();
    for (layout, a_won) in a {
        match (a_won, b.get(layout)) {
            (true, Some(true)) => pairs.both += 1,
            (true, Some(false)) => pairs.only_a += 1,
            (false, Some(true)) => pairs.only_b += 1,
            (false, Some(false)) => pairs.neither += 1,
            (_, None) => {}
        }
    }
    pairs
}
