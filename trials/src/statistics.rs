//! Intervals and tests for success counts. All intervals are at 95%.

const Z: f64 = 1.959_963_984_540_054;

/// Wilson's score interval for `successes` out of `trials`, which must be at least one.
pub fn wilson(successes: u64, trials: u64) -> [f64; 2] {
    let (rate, n) = (successes as f64 / trials as f64, trials as f64);
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let [low, high] = [centre - spread, centre + spread].map(|limit| limit / (1.0 + Z * Z / n));
    [if successes == 0 { 0.0 } else { low }, if successes == trials { 1.0 } else { high }]
}

/// How two policies did on the same layouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pairs {
    pub both: u64,
    pub only_a: u64,
    pub only_b: u64,
    pub neither: u64,
}

impl Pairs {
    pub fn count(&self) -> u64 {
        self.both + self.only_a + self.only_b + self.neither
    }

    /// A's success rate less B's.
    pub fn difference(&self) -> f64 {
        (self.only_a as f64 - self.only_b as f64) / self.count() as f64
    }

    /// Newcombe's interval for a paired difference: two Wilson intervals joined through their correlation,
    /// with a continuity correction on that.
    pub fn interval(&self) -> [f64; 2] {
        let [both, only_a, only_b, neither, n] =
            [self.both, self.only_a, self.only_b, self.neither, self.count()].map(|count| count as f64);
        let margins = (both + only_a) * (only_b + neither) * (both + only_b) * (only_a + neither);
        let association = both * neither - only_a * only_b;
        let corrected = if association > 0.0 { (association - n / 2.0).max(0.0) } else { association };
        let correlation = if margins > 0.0 { corrected / margins.sqrt() } else { 0.0 };

        let [(a_below, a_above), (b_below, b_above)] = [self.only_a, self.only_b].map(|only| {
            let (rate, [low, high]) = ((self.both + only) as f64 / n, wilson(self.both + only, self.count()));
            (rate - low, high - rate)
        });
        let join = |x: f64, y: f64| (x * x - 2.0 * correlation * x * y + y * y).sqrt();
        [self.difference() - join(a_below, b_above), self.difference() + join(a_above, b_below)]
    }

    /// McNemar's exact test, two-sided.
    pub fn p_value(&self) -> f64 {
        let differing = (self.only_a + self.only_b) as f64;
        // In logarithms, because 2 to the power of a large study's count overflows.
        let mut log_term = -differing * std::f64::consts::LN_2;
        let mut tail = log_term.exp();
        for wins in 1..=self.only_a.min(self.only_b) {
            log_term += ((differing - wins as f64 + 1.0) / wins as f64).ln();
            tail += log_term.exp();
        }
        (2.0 * tail).min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: [f64; 2], expected: [f64; 2]) {
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 6e-5), "{found:?}");
    }

    #[test]
    fn wilson_matches_scipy() {
        assert_near(wilson(0, 100), [0.0, 0.0370]);
        assert_near(wilson(9, 10), [0.5958, 0.9821]);
        assert_near(wilson(67, 100), [0.5731, 0.7544]);
        assert_near(wilson(100, 100), [0.9630, 1.0]);
    }

    #[test]
    fn mcnemar_matches_scipy() {
        let p = |only_a, only_b| Pairs { only_a, only_b, ..Pairs::default() }.p_value();
        assert!((p(15, 5) - 0.041_389).abs() < 1e-6);
        assert!((p(5100, 4900) - 0.046_586).abs() < 1e-6);
        assert_eq!(p(0, 0), 1.0);
    }

    #[test]
    fn the_paired_interval_matches_newcombes_examples() {
        assert_near(Pairs { both: 36, only_a: 12, only_b: 2, neither: 0 }.interval(), [0.0569, 0.3404]);
        assert_near(Pairs { both: 20, only_a: 12, only_b: 2, neither: 16 }.interval(), [0.0562, 0.3292]);
    }
}
