//! Means and differences of means, where trials in one layout are not independent.

use std::collections::{BTreeMap, HashMap};

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::statistics::{ALPHA, wilson, wilson_of_rate};

/// A standard error below this is rounding.
const NO_SPREAD: f64 = 1e-12;

/// An estimate, with each cluster's share of its error.
#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub value: f64,
    errors: BTreeMap<usize, f64>,
}

/// One value for [`Estimate::within_cells`].
pub(crate) struct Sample {
    pub cell: [usize; 2],
    pub cluster: usize,
    pub is_first: bool,
    pub value: f64,
}

impl Estimate {
    /// The mean of values that each come with their cluster. `None` if there are none.
    pub fn mean(values: &[(usize, f64)]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().map(|(_, value)| value).sum::<f64>() / count;
        let errors = values.iter().map(|(cluster, value)| (*cluster, (value - mean) / count));
        (!values.is_empty()).then(|| Self::new(mean, errors))
    }

    /// The first group's lead over the second, by least squares with a level for each cell. Cells that are easy, and
    /// that one group met more often, then do not favour it. `None` if no cell has both groups.
    pub fn within_cells(samples: &[Sample]) -> Option<Self> {
        let mut totals: HashMap<[usize; 2], [f64; 3]> = HashMap::new();
        for sample in samples {
            let [count, firsts, values] = totals.entry(sample.cell).or_default();
            *count += 1.0;
            *firsts += f64::from(sample.is_first);
            *values += sample.value;
        }
        let centred = samples.iter().map(|sample| {
            let [count, firsts, values] = totals[&sample.cell];
            (sample.cluster, f64::from(sample.is_first) - firsts / count, sample.value - values / count)
        });
        let centred = Vec::from_iter(centred.filter(|(_, group, _)| *group != 0.0));
        let spread: f64 = centred.iter().map(|(_, group, _)| group * group).sum();
        let lead = centred.iter().map(|(_, group, value)| group * value).sum::<f64>() / spread;
        let errors = centred.iter().map(|(cluster, group, value)| (*cluster, group * (value - lead * group) / spread));
        (!centred.is_empty()).then(|| Self::new(lead, errors))
    }

    fn new(value: f64, shares: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut errors = BTreeMap::new();
        for (cluster, share) in shares {
            *errors.entry(cluster).or_default() += share;
        }
        Self { value, errors }
    }

    pub fn less(self, other: Self) -> Self {
        let negated = other.errors.into_iter().map(|(cluster, error)| (cluster, -error));
        Self::new(self.value - other.value, self.errors.into_iter().chain(negated))
    }

    pub fn clusters(&self) -> usize {
        self.errors.len()
    }

    /// Liang and Zeger's, with the usual factor for few clusters. `None` if the clusters do not differ.
    fn standard_error(&self) -> Option<f64> {
        let clusters = self.clusters() as f64;
        let variance = self.errors.values().map(|error| error * error).sum::<f64>() * clusters / (clusters - 1.0);
        Some(variance.sqrt()).filter(|error| self.clusters() > 1 && *error > NO_SPREAD)
    }

    fn student(&self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.clusters() as f64 - 1.0).expect("a standard error needs two clusters")
    }

    /// The t interval, within the `bounds` of the value.
    pub fn interval(&self, bounds: [f64; 2]) -> [f64; 2] {
        let Some(error) = self.standard_error() else {
            // Every layout so far was alike. Up to this share of all layouts may still differ, by anything.
            let [_, unseen] = wilson(0, self.clusters() as u64);
            return bounds.map(|bound| self.value + unseen * (bound - self.value));
        };
        let reach = error * self.student().inverse_cdf(1.0 - ALPHA / 2.0);
        [(self.value - reach).max(bounds[0]), (self.value + reach).min(bounds[1])]
    }

    /// Wilson's interval for a rate over `trials`, as if from as many independent trials as give the same variance.
    pub fn rate_interval(&self, trials: usize) -> [f64; 2] {
        let clusters = self.clusters() as f64;
        let equivalent =
            self.standard_error().map_or(clusters, |error| self.value * (1.0 - self.value) / error.powi(2));
        wilson_of_rate(self.value, equivalent.clamp(clusters, trials as f64))
    }

    /// The t test of zero, two-sided. That overstates what a few layouts show, so the result is never below the chance
    /// that `signs` coins all fall alike.
    pub fn p_value(&self, signs: usize) -> f64 {
        let by_t = match self.standard_error() {
            Some(error) => 2.0 * self.student().sf(self.value.abs() / error),
            None => f64::from(self.value.abs() <= NO_SPREAD),
        };
        by_t.max(0.5_f64.powf(signs as f64 - 1.0)).min(1.0)
    }
}
