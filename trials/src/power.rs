//! How small a difference a plan can find.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::clustered::Estimate;
use crate::statistics::{ALPHA, Bets, sign_flip};
use crate::{Plan, Stopping};

pub const POWER: f64 = 0.8;
/// Pairs of trials that are simulated for each difference that is tried.
const EFFORT: usize = 800_000;
/// Beyond this many layouts, the t test gives the exact test's result much sooner.
const EXACT_UP_TO: usize = 500;

/// For the headline comparison, pooled over tasks and conditions.
pub fn smallest_difference(plan: &Plan) -> Option<f64> {
    let cells = plan.tasks * plan.conditions;
    smallest(plan, cells, plan.comparisons() / cells)
}

/// For a comparison on one task under one condition.
pub fn smallest_cell_difference(plan: &Plan) -> Option<f64> {
    smallest(plan, 1, plan.comparisons())
}

/// The least gap between two rates about 50% that the plan's own test finds four times in five, if outcomes are
/// independent, and the correction is at its strictest. `None` if no gap would do, or there is nothing to compare.
fn smallest(plan: &Plan, cells: usize, comparisons: usize) -> Option<f64> {
    if comparisons == 0 {
        return None;
    }
    let studies = (EFFORT / (plan.layouts * cells)).clamp(10, 4000);
    let is_found = |gap: f64| {
        let mut random = Pcg64::seed_from_u64(0);
        let mut lead = || {
            let [a, b] = [gap, -gap].map(|side| random.random::<f64>() < 0.5 + side / 2.0);
            i64::from(a) - i64::from(b)
        };
        let mut study = || Vec::from_iter((0..plan.layouts).map(|_| (0..cells).map(|_| lead()).sum()));
        let found = (0..studies).filter(|_| p_value(plan.stopping, &study(), cells) * comparisons as f64 <= ALPHA);
        found.count() as f64 >= POWER * studies as f64
    };
    let points: Vec<_> = (1..=100).map(|points| f64::from(points) / 100.0).collect();
    points.get(points.partition_point(|gap| !is_found(*gap))).copied()
}

/// `leads` has the total over the `cells` of each layout.
fn p_value(stopping: Stopping, leads: &[i64], cells: usize) -> f64 {
    let means = leads.iter().map(|lead| *lead as f64 / cells as f64);
    if stopping == Stopping::Anytime {
        let mut bets = Bets::default();
        means.for_each(|mean| bets.add_lead(mean));
        return bets.p_value();
    }
    let exact = (leads.len() <= EXACT_UP_TO).then(|| sign_flip(leads)).flatten();
    let by_t = || Some(Estimate::mean(&Vec::from_iter(means.enumerate()))?.p_value(leads.len()));
    exact.or_else(by_t).unwrap_or(1.0)
}
