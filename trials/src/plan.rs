//! The trials of a study, in the order they run.

use chanter_runtime::seed;

/// Every policy meets every layout under every condition of every task.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub tasks: usize,
    pub conditions: usize,
    pub policies: usize,
    pub layouts: usize,
    pub seed: u64,
}

/// The indices are into the launch file's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Planned {
    pub task: usize,
    pub condition: usize,
    pub policy: usize,
    pub layout: usize,
}

impl Plan {
    pub fn count(&self) -> usize {
        self.tasks * self.conditions * self.policies * self.layouts
    }

    /// Depends on nothing else, so adding a policy or a condition changes no other trial.
    pub fn layout_seed(&self, layout: usize) -> u64 {
        seed::derive(self.seed, "layout", layout as u64)
    }

    /// Layout by layout, so that a study cut short is still balanced.
    pub fn trials(&self) -> impl Iterator<Item = Planned> {
        (0..self.count()).map(|index| {
            let (index, policy) = (index / self.policies, index % self.policies);
            let (index, condition) = (index / self.conditions, index % self.conditions);
            let (layout, task) = (index / self.tasks, index % self.tasks);
            Planned { task, condition, policy, layout }
        })
    }
}
