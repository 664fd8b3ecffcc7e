//! What the statistics are given: each trial's outcome, and the rule by which the study ended.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// The condition from which the others' drops are measured.
pub const STANDARD: &str = "standard";

pub fn is_standard(condition: &str) -> bool {
    condition.eq_ignore_ascii_case(STANDARD)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome<'a> {
    pub task: &'a str,
    pub condition: &'a str,
    pub policy: &'a str,
    /// Trials in one layout are not independent, whatever their tasks and conditions. Layouts are numbered in the order
    /// in which they are run.
    pub layout: Option<usize>,
    /// Tells apart what two studies mean by the same task and condition. Two policies are paired only if it is equal.
    pub setting: u64,
    pub success: bool,
    /// From 0 to 1.
    pub progress: Option<f64>,
    /// The time to success, and the time limit, s.
    pub seconds: Option<[f64; 2]>,
    /// Whether its policy still lacks a task or a condition in this layout. Pooling it would weight the others more.
    pub is_in_open_layout: bool,
}

/// How the number of trials came about, which decides the tests that are valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// It was fixed before any result was seen.
    #[default]
    Fixed,
    /// The plan's own rule stops a comparison when its bets have first won enough.
    Anytime,
    /// The study is unfinished, or grew after its results were seen.
    Unplanned,
}

#[derive(Clone, Debug, Default)]
pub struct Analysis<'a> {
    pub rule: Rule,
    /// The planned tasks, conditions and policies, in order. The outcomes' other names follow as they appear.
    pub names: [IndexSet<&'a str>; 3],
}

impl<'a> Analysis<'a> {
    /// The indices of an outcome's task, condition and policy.
    pub(crate) fn place(&mut self, outcome: &Outcome<'a>) -> [usize; 3] {
        let own = [outcome.task, outcome.condition, outcome.policy];
        std::array::from_fn(|part| self.names[part].insert_full(own[part]).0)
    }

    /// The indices of each two policies.
    pub(crate) fn policy_pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.names[2].len();
        (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
    }

    /// Whether two groups of these sizes, which have `shared` scenes in common, are compared on those alone. A few
    /// shared scenes could contradict the rates that the report shows. But only paired trials can be bet on.
    pub(crate) fn is_paired(&self, shared: usize, sizes: [usize; 2]) -> bool {
        shared > 0 && (self.rule != Rule::Fixed || 5 * shared >= 4 * sizes[0].max(sizes[1]))
    }
}
