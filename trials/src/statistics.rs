//! Intervals and tests for success counts. All intervals are at 95%.

use crate::Rule;

const Z: f64 = 1.959_963_984_540_054;

/// Wilson's score interval for `successes` out of `trials`, which must be at least one.
pub fn wilson(successes: u64, trials: u64) -> [f64; 2] {
    wilson_of_rate(successes as f64 / trials as f64, trials as f64)
}

/// The same for a rate that is as certain as one from `n` independent trials.
pub(crate) fn wilson_of_rate(rate: f64, n: f64) -> [f64; 2] {
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let [low, high] = [centre - spread, centre + spread].map(|limit| limit / (1.0 + Z * Z / n));
    [if rate == 0.0 { 0.0 } else { low }, if rate == 1.0 { 1.0 } else { high }]
}

/// The chance of calling equal policies different, over all of a study's comparisons.
pub const ALPHA: f64 = 0.05;

/// Two Wilson intervals joined, for the first rate less the second. Each is successes and trials.
fn newcombe(counts: [(u64, u64); 2], correlation: f64) -> [f64; 2] {
    let [(a, a_below, a_above), (b, b_below, b_above)] = counts.map(|(successes, trials)| {
        let (rate, [low, high]) = (successes as f64 / trials as f64, wilson(successes, trials));
        (rate, rate - low, high - rate)
    });
    let join = |x: f64, y: f64| (x * x - 2.0 * correlation * x * y + y * y).max(0.0).sqrt();
    [a - b - join(a_below, b_above), a - b + join(a_above, b_below)]
}

pub fn unpaired_interval(counts: [(u64, u64); 2]) -> [f64; 2] {
    newcombe(counts, 0.0)
}

/// Fisher's exact test, two-sided: the chance of a table with these margins that is no likelier than this one.
pub fn fisher([(a, of_a), (b, of_b)]: [(u64, u64); 2]) -> f64 {
    let (all, least) = (a + b, (a + b).saturating_sub(of_b));
    // In logarithms, each from the one before.
    let mut chances = vec![0.0];
    for own in least..all.min(of_a) {
        let ratio = ((of_a - own) * (all - own)) as f64 / ((own + 1) * (of_b + own + 1 - all)) as f64;
        chances.push(chances[chances.len() - 1] + ratio.ln());
    }
    let (seen, most) = (chances[(a - least) as usize], chances.iter().copied().fold(f64::MIN, f64::max));
    let total =
        |limit: f64| chances.iter().filter(|chance| **chance <= limit).map(|chance| (chance - most).exp()).sum::<f64>();
    total(seen + 1e-9) / total(f64::MAX)
}

/// Holm's adjusted p-values, in the order given.
pub fn holm(values: &[f64]) -> Vec<f64> {
    let (mut order, mut adjusted, mut floor) = (Vec::from_iter(0..values.len()), vec![0.0; values.len()], 0.0_f64);
    order.sort_by(|a, b| values[*a].total_cmp(&values[*b]));
    for (rank, index) in order.into_iter().enumerate() {
        floor = floor.max((values[index] * (values.len() - rank) as f64).min(1.0));
        adjusted[index] = floor;
    }
    adjusted
}

/// A test that may be looked at after every layout: the wealth from betting fixed shares on either policy. If they
/// are equal, the chance that it ever reaches 1 / p is at most p.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bets {
    /// The logarithm of each bet's wealth, for stakes of 0.1 to 0.9 on the first policy and then on the second.
    wealth: [f64; 18],
    peak: f64,
}

impl Bets {
    pub fn add(&mut self, a_won: bool, b_won: bool) {
        self.add_lead(f64::from(a_won) - f64::from(b_won));
    }

    /// `lead` is the first policy's over the second in one layout, from -1 to 1.
    pub fn add_lead(&mut self, lead: f64) {
        if lead != 0.0 {
            for (bet, wealth) in self.wealth.iter_mut().enumerate() {
                let stake = (bet % 9 + 1) as f64 / 10.0;
                *wealth += (if bet < 9 { stake } else { -stake } * lead).ln_1p();
            }
            self.peak = self.peak.max(self.value());
        }
    }

    pub fn value(&self) -> f64 {
        self.wealth.iter().map(|wealth| wealth.exp()).sum::<f64>() / self.wealth.len() as f64
    }

    pub fn p_value(&self) -> f64 {
        1.0 / self.peak.max(1.0)
    }

    /// Without a rule that stopped at the peak, a lead that has since been lost is no finding.
    pub(crate) fn p_value_under(&self, rule: Rule) -> f64 {
        if rule == Rule::Anytime { self.p_value() } else { 1.0 / self.value().max(1.0) }
    }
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
    pub fn add(&mut self, a_won: bool, b_won: bool) {
        *match (a_won, b_won) {
            (true, true) => &mut self.both,
            (true, false) => &mut self.only_a,
            (false, true) => &mut self.only_b,
            (false, false) => &mut self.neither,
        } += 1;
    }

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

        newcombe([self.only_a, self.only_b].map(|only| (self.both + only, self.count())), correlation)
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

/// The sign-flip test, two-sided: the chance of a total as far from zero if each of `leads` were as likely negated.
/// With leads of 1 and -1, it is McNemar's exact test. `None` if counting every case would take too long.
pub fn sign_flip(leads: &[i64]) -> Option<f64> {
    const MOST_STEPS: u64 = 20_000_000;
    let sizes = Vec::from_iter(leads.iter().map(|lead| lead.unsigned_abs() as usize).filter(|size| *size > 0));
    // By symmetry, one tail is enough: that in which the negated leads add up to no more than the lesser side did.
    let lesser = (sizes.iter().sum::<usize>() - leads.iter().sum::<i64>().unsigned_abs() as usize) / 2;
    if sizes.len() as u64 * lesser as u64 > MOST_STEPS {
        return None;
    }
    let mut chances = vec![0.0; lesser + 1];
    chances[0] = 1.0;
    for size in sizes {
        for total in (0..=lesser).rev() {
            chances[total] = (chances[total] + total.checked_sub(size).map_or(0.0, |rest| chances[rest])) / 2.0;
        }
    }
    Some((2.0 * chances.iter().sum::<f64>()).min(1.0))
}

/// The least value that at least `share` of them do not exceed.
pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

/// The chance that one of `positives` exceeds one of `negatives`, with ties as halves.
pub fn auroc(positives: &[f64], negatives: &[f64]) -> Option<f64> {
    let mut sorted = negatives.to_vec();
    sorted.sort_by(f64::total_cmp);
    let halves =
        |value: &f64| sorted.partition_point(|other| other < value) + sorted.partition_point(|other| other <= value);
    let pairs = positives.len() * negatives.len();
    (pairs > 0).then(|| positives.iter().map(halves).sum::<usize>() as f64 / (2 * pairs) as f64)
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
    fn unpaired_tests_give_the_known_values_for_the_papers_counts() {
        for (a, b, interval, p) in [
            (75, 67, [-0.0456, 0.2023], 0.2753),
            (100, 86, [0.0739, 0.2214], 7.49e-5),
            (67, 40, [0.1322, 0.3938], 2.10e-4),
        ] {
            assert_near(unpaired_interval([(a, 100), (b, 100)]), interval);
            assert!((fisher([(a, 100), (b, 100)]) / p - 1.0).abs() < 3e-3);
        }
    }

    #[test]
    fn bets_give_the_known_values_and_ignore_ties() {
        for (wins, losses, expected) in [(15, 5, 3.522_836), (7, 0, 14.374), (0, 8, 24.912)] {
            let mut bets = Bets::default();
            (0..wins + losses).for_each(|block| bets.add(block < wins, block >= wins));
            bets.add(true, true);
            assert!((bets.value() / expected - 1.0).abs() < 5e-5);
        }
    }

    #[test]
    fn the_paired_interval_matches_newcombes_examples() {
        assert_near(Pairs { both: 36, only_a: 12, only_b: 2, neither: 0 }.interval(), [0.0569, 0.3404]);
        assert_near(Pairs { both: 20, only_a: 12, only_b: 2, neither: 16 }.interval(), [0.0562, 0.3292]);
    }
}
