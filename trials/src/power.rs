//! How small a difference a plan can find.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::statistics::{ALPHA, Bets, Pairs};
use crate::{Plan, Stopping};

pub const POWER: f64 = 0.8;
/// Layouts that are simulated for each difference that is tried.
const EFFORT: usize = 400_000;

/// The least gap between two rates about 50% that the plan's own test finds four times in five, if outcomes are
/// independent, and the correction is at its strictest. `None` if no gap would do, or there is nothing to compare.
pub fn smallest_difference(plan: &Plan) -> Option<f64> {
    let (level, studies) = (ALPHA / plan.comparisons() as f64, (EFFORT / plan.layouts).clamp(10, 4000));
    let is_found = |gap: f64| {
        let mut random = Pcg64::seed_from_u64(0);
        let mut study = || {
            let (mut pairs, mut bets) = (Pairs::default(), Bets::default());
            for _ in 0..plan.layouts {
                let [a, b] = [gap, -gap].map(|side| random.random::<f64>() < 0.5 + side / 2.0);
                if plan.stopping == Stopping::Fixed { pairs.add(a, b) } else { bets.add(a, b) }
            }
            pairs.p_value().min(bets.p_value())
        };
        (0..studies).filter(|_| study() <= level).count() as f64 >= POWER * studies as f64
    };
    let points: Vec<_> = (1..=100).map(|points| f64::from(points) / 100.0).collect();
    points.get(points.partition_point(|gap| !is_found(*gap))).copied().filter(|_| plan.policies > 1)
}
