//! Which trials a study has, and in what order.

use chanter_runtime::seed;
use serde::{Deserialize, Serialize};

/// Chosen before the first trial, because a fixed-size test that is looked at early is no longer valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stopping {
    #[default]
    Fixed,
    /// A task and condition ends once a betting test has separated all its policies.
    Anytime,
}

/// Every policy meets every layout under every condition of every task.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub tasks: usize,
    pub conditions: usize,
    pub policies: usize,
    pub layouts: usize,
    /// The layouts that are run under one condition before the next is set up.
    pub batch: usize,
    pub seed: u64,
    /// Draws the policies' order in each layout. An operator's study has a secret here, and any other its `seed`.
    pub order_seed: u64,
    pub stopping: Stopping,
}

/// The indices are into the launch file's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Planned {
    pub task: usize,
    pub condition: usize,
    pub policy: usize,
    pub layout: usize,
}

impl Plan {
    /// Forty times the largest study planned for.
    pub const MAX_TRIALS: usize = 1_000_000;

    pub fn count(&self) -> usize {
        self.tasks * self.conditions * self.policies * self.layouts
    }

    /// Of two policies, on one task under one condition.
    pub fn comparisons(&self) -> usize {
        self.tasks * self.conditions * self.policies * self.policies.saturating_sub(1) / 2
    }

    /// Depends on nothing else, so adding a policy or a condition changes no other trial.
    pub fn layout_seed(&self, layout: usize) -> u64 {
        seed::derive(self.seed, "layout", layout as u64)
    }

    /// Batch by batch, so that every task and condition is spread over the whole study.
    pub fn trials(self) -> impl Iterator<Item = Planned> {
        (0..self.layouts.div_ceil(self.batch)).flat_map(move |batch| {
            let layouts = batch * self.batch..self.layouts.min((batch + 1) * self.batch);
            let cells = balanced(self.tasks, batch)
                .flat_map(move |task| balanced(self.conditions, batch + task).map(move |condition| (task, condition)));
            cells.flat_map(move |(task, condition)| {
                layouts.clone().flat_map(move |layout| self.block(task, condition, layout))
            })
        })
    }

    /// Every policy once, in an order of its own.
    fn block(&self, task: usize, condition: usize, layout: usize) -> Vec<Planned> {
        let parts = [("layout", layout), ("task", task), ("condition", condition)];
        let own = parts.into_iter().fold(self.order_seed, |own, (kind, index)| seed::derive(own, kind, index as u64));
        let mut block: Vec<_> = (0..self.policies).map(|policy| Planned { task, condition, policy, layout }).collect();
        block.sort_by_key(|trial| seed::derive(own, "order", trial.policy as u64));
        block
    }
}

/// A row of a Williams square: over enough rows, each item comes in each place, and after each other, equally often.
fn balanced(count: usize, row: usize) -> impl Iterator<Item = usize> {
    let is_mirrored = count % 2 == 1 && row / count % 2 == 1;
    (0..count).map(move |place| {
        let place = if is_mirrored { count - 1 - place } else { place };
        (row + if place % 2 == 1 { place.div_ceil(2) } else { count - place / 2 }) % count
    })
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    #[test]
    fn every_trial_comes_once_in_blocks_whose_orders_are_all_about_as_common() {
        let plan = Plan {
            tasks: 2,
            conditions: 3,
            policies: 3,
            layouts: 203,
            batch: 10,
            seed: 1,
            order_seed: 1,
            stopping: Stopping::Fixed,
        };
        let trials: Vec<_> = plan.trials().collect();
        assert_eq!((trials.len(), trials.iter().collect::<HashSet<_>>().len()), (plan.count(), plan.count()));
        let mut orders: HashMap<Vec<usize>, usize> = HashMap::new();
        for block in trials.chunks(3) {
            assert!(block.iter().all(|trial| Planned { policy: block[0].policy, ..*trial } == block[0]));
            *orders.entry(block.iter().map(|trial| trial.policy).collect()).or_default() += 1;
        }
        assert!(orders.len() == 6 && orders.values().all(|count| (160..250).contains(count)), "{orders:?}");
    }

    #[test]
    fn each_condition_takes_each_place_and_follows_each_other_equally_often() {
        for count in 2..8 {
            let (mut places, mut successions) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
            for row in (0..2 * count).map(|row| Vec::from_iter(balanced(count, row))) {
                row.iter().enumerate().for_each(|(place, item)| *places.entry((place, *item)).or_default() += 1);
                row.windows(2).for_each(|pair| *successions.entry((pair[0], pair[1])).or_default() += 1);
            }
            assert_eq!((places.len(), successions.len()), (count * count, count * (count - 1)));
            assert!(places.values().chain(successions.values()).all(|times| *times == 2));
        }
    }
}
