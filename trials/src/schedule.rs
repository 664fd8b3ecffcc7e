//! Which of a plan's trials are still to be run.

use std::collections::HashMap;

use crate::statistics::{ALPHA, Bets};
use crate::{History, Plan, Planned, Stopping};

pub struct Schedule {
    plan: Plan,
    done: HashMap<Planned, bool>,
    /// For each task and condition, a bet on each pair of policies.
    bets: HashMap<(usize, usize), Vec<Bets>>,
}

impl Schedule {
    pub fn new(plan: Plan) -> Self {
        Self { plan, done: HashMap::new(), bets: HashMap::new() }
    }

    /// `None` for a ledger of format 1, which has no plan.
    pub fn after(history: &History) -> Option<Self> {
        let design = history.design()?;
        let mut schedule = Self::new(history.plan()?);
        for (entry, trial) in history.trials.iter().filter_map(|entry| Some((entry, design.planned(entry)?))) {
            schedule.record(trial, entry.success);
        }
        Some(schedule)
    }

    pub fn record(&mut self, trial: Planned, success: bool) {
        self.done.insert(trial, success);
        if self.plan.stopping == Stopping::Fixed {
            return;
        }
        let block = (0..self.plan.policies).map(|policy| self.done.get(&Planned { policy, ..trial }).copied());
        // Only a whole block is bet on, so that none is left half run.
        if let Some(block) = block.collect::<Option<Vec<_>>>() {
            let pairs = Vec::from_iter((0..block.len()).flat_map(|a| (a + 1..block.len()).map(move |b| (a, b))));
            let bets =
                self.bets.entry((trial.task, trial.condition)).or_insert_with(|| vec![Bets::default(); pairs.len()]);
            bets.iter_mut().zip(pairs).for_each(|(bet, (a, b))| bet.add(block[a], block[b]));
        }
    }

    pub fn wants(&self, trial: &Planned) -> bool {
        let is_separated = |bet: &Bets| bet.p_value() * self.plan.comparisons() as f64 <= ALPHA;
        let is_settled =
            self.bets.get(&(trial.task, trial.condition)).is_some_and(|bets| bets.iter().all(is_separated));
        !is_settled && !self.done.contains_key(trial)
    }

    /// In order. Under early stopping, some may turn out not to be needed.
    pub fn left(&self) -> impl Iterator<Item = Planned> {
        self.plan.trials().filter(|trial| self.wants(trial))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::{Analysis, Outcome, Results, Rule};

    /// The trials that were run, and whether any two policies were called different.
    fn simulate(stopping: Stopping, rates: &[f64], random: &mut Pcg64) -> (usize, bool) {
        let plan = Plan {
            tasks: 1,
            conditions: 1,
            policies: rates.len(),
            layouts: 100,
            batch: 10,
            seed: 0,
            order_seed: 0,
            stopping,
        };
        let (mut schedule, mut outcomes) = (Schedule::new(plan), Vec::new());
        // Some layouts are harder than others, for every policy.
        let hardness: Vec<f64> = (0..100).map(|_| random.random_range(-0.2..0.2)).collect();
        for trial in plan.trials() {
            if schedule.wants(&trial) {
                let success = random.random_bool(rates[trial.policy] + hardness[trial.layout]);
                schedule.record(trial, success);
                outcomes.push(Outcome {
                    policy: ["a", "b", "c"][trial.policy],
                    layout: Some(trial.layout),
                    success,
                    ..Outcome::default()
                });
            }
        }
        let rule = if stopping == Stopping::Fixed { Rule::Fixed } else { Rule::Anytime };
        let results = Results::of(&outcomes, Analysis { rule, ..Analysis::default() });
        (outcomes.len(), results.comparisons.iter().any(|comparison| comparison.result.separated))
    }

    #[test]
    fn in_ten_thousand_studies_of_equal_policies_neither_rule_finds_a_difference_in_more_than_one_in_twenty() {
        let mut random = Pcg64::seed_from_u64(4);
        for (stopping, policies) in
            [Stopping::Fixed, Stopping::Anytime].into_iter().flat_map(|stopping| [(stopping, 2), (stopping, 3)])
        {
            let found = (0..10_000).filter(|_| simulate(stopping, &vec![0.5; policies], &mut random).1).count();
            println!("{stopping:?}, {policies} policies: {found} of 10,000");
            assert!((50..=500).contains(&found), "{stopping:?}, {policies} policies: {found}");
        }
    }

    #[test]
    fn a_large_gap_stops_the_study_early_at_the_end_of_a_block() {
        let mut random = Pcg64::seed_from_u64(5);
        let mut lengths: Vec<_> = (0..200).map(|_| simulate(Stopping::Anytime, &[0.74, 0.29], &mut random)).collect();
        assert!(lengths.iter().all(|(trials, separated)| trials % 2 == 0 && (*separated || *trials == 200)));
        lengths.sort();
        assert!((30..56).contains(&lengths[100].0), "{:?}", lengths[100]);
    }
}
