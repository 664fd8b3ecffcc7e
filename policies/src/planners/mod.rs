//! Search for a cheap plan by sampling: Guarded A, CEM and MPPI.
//!
//! A [`Problem`] says what can be done and what it costs. A plan is a flat list of standardised actions.

mod settings;
#[cfg(test)]
mod tests;

use std::time::Instant;

use chanter_runtime::PolicyError;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

pub use settings::{Cost, Planner, Search};

/// Guarded A keeps its standard deviations within these.
const GUARDED_SPREADS: [f32; 2] = [1e-4, 10.0];
/// The share of MPPI's noise that carries over from one action to the next.
const MPPI_SMOOTHING: f32 = 0.5;

pub trait Problem {
    /// The numbers in one action.
    fn action_size(&self) -> usize;

    /// Changes a plan into the nearest that can be carried out.
    fn clip(&self, plan: &mut [f32]);

    /// One for each of the plans, which lie end to end.
    fn costs(&mut self, plans: &[f32]) -> Result<Vec<f32>, PolicyError>;
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Found {
    #[serde(skip)]
    pub plan: Vec<f32>,
    /// Predicted. CEM and MPPI end on a mean that was never scored.
    pub cost: Option<f32>,
    /// Of the plan that the search began with.
    pub start_cost: f32,
    /// Fewer than were asked for, if the deadline came.
    pub rounds: usize,
}

/// The plans of one round are drawn around `mean`.
struct Sampler<'a> {
    search: &'a Search,
    mean: Vec<f32>,
    spread: Vec<f32>,
    random: Pcg64Mcg,
}

impl Search {
    /// Makes at least one round. If the next would end after `deadline`, it returns the cheapest plan so far.
    pub fn run(
        &self,
        problem: &mut impl Problem,
        start: &[f32],
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<Found, PolicyError> {
        let (length, mut start) = (start.len(), start.to_vec());
        problem.clip(&mut start);
        let (spread, random) = (vec![self.spread; length], Pcg64Mcg::seed_from_u64(seed));
        let mut sampler = Sampler { search: self, mean: start.clone(), spread, random };
        let (mut best, mut plans) =
            (Found { plan: start.clone(), ..Found::default() }, vec![0.0; self.samples * length]);

        while best.rounds < self.rounds {
            let began = Instant::now();
            let kept = if self.planner.is_guarded() { vec![&start, &best.plan] } else { vec![&sampler.mean] };
            let (kept, (fixed, drawn)) = (kept.iter().copied().flatten(), plans.split_at_mut(kept.len() * length));
            fixed.iter_mut().zip(kept).for_each(|(slot, value)| *slot = *value);
            drawn.chunks_mut(length).for_each(|plan| sampler.draw(plan, problem));

            let costs = best.consider(problem, &plans)?;
            sampler.refit(&plans, &costs);
            problem.clip(&mut sampler.mean);
            best.rounds += 1;
            if best.rounds < self.rounds && deadline.is_some_and(|deadline| Instant::now() + began.elapsed() > deadline)
            {
                return Ok(best);
            }
        }
        if self.planner.is_guarded() {
            return best.consider(problem, &sampler.mean).map(|_| best);
        }
        Ok(Found { plan: sampler.mean, cost: None, ..best })
    }
}

impl Found {
    /// Scores plans, and takes the cheapest if it is cheaper than any before. The first of all is the start.
    fn consider(&mut self, problem: &mut impl Problem, plans: &[f32]) -> Result<Vec<f32>, PolicyError> {
        let costs = problem.costs(plans)?;
        for (plan, &cost) in plans.chunks(self.plan.len()).zip(&costs) {
            if !cost.is_finite() {
                return Err(format!("the model predicted a cost of {cost} for a plan").into());
            } else if self.cost.is_none() {
                (self.start_cost, self.cost) = (cost, Some(cost));
            } else if self.cost.is_some_and(|least| cost < least) {
                self.plan.copy_from_slice(plan);
                self.cost = Some(cost);
            }
        }
        Ok(costs)
    }
}

impl Sampler<'_> {
    fn draw(&mut self, plan: &mut [f32], problem: &impl Problem) {
        plan.fill_with(|| self.random.sample(StandardNormal));
        if self.search.planner == Planner::Mppi {
            for at in problem.action_size()..plan.len() {
                plan[at] = MPPI_SMOOTHING * plan[at - problem.action_size()] + (1.0 - MPPI_SMOOTHING) * plan[at];
            }
        }
        for ((value, mean), spread) in plan.iter_mut().zip(&self.mean).zip(&self.spread) {
            *value = mean + spread * *value;
        }
        problem.clip(plan);
    }

    fn refit(&mut self, plans: &[f32], costs: &[f32]) {
        let (length, Search { planner, elites, temperature, .. }) = (self.mean.len(), *self.search);
        let mut order = Vec::from_iter(0..costs.len());
        order.sort_by(|a, b| costs[*a].total_cmp(&costs[*b]));
        let weights = if planner == Planner::Mppi {
            // Costs have no natural unit, so they are measured by how far the median is above the least.
            let (least, median) = (costs[order[0]], costs[order[order.len() / 2]]);
            let unit = (temperature * (median - least)).max(f32::MIN_POSITIVE);
            Vec::from_iter(order.iter().map(|at| ((least - costs[*at]) / unit).exp()))
        } else {
            vec![1.0; elites]
        };
        let total: f32 = weights.iter().sum();
        let average = |of: &dyn Fn(usize, f32) -> f32| {
            let mut sums = vec![0.0; length];
            for (weight, at) in weights.iter().zip(&order) {
                let terms = plans[at * length..].iter().enumerate().map(|(index, value)| of(index, *value));
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * weight / total);
            }
            sums
        };

        let mean = average(&|_, value| value);
        if planner != Planner::Mppi {
            let variances = average(&|index, value| (value - mean[index]).powi(2)).into_iter();
            self.spread = match planner.is_guarded() {
                true => {
                    variances.map(|variance| variance.sqrt().clamp(GUARDED_SPREADS[0], GUARDED_SPREADS[1])).collect()
                }
                false => variances.map(|variance| (variance * total / (total - 1.0)).sqrt()).collect(),
            };
        }
        self.mean = mean;
    }
}
