//! How well a second scoring of the trials agrees with the first.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use crate::History;
use crate::statistics::{Pairs, wilson};

#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub by: String,
    pub trials: u64,
    pub agreed: u64,
    pub interval: [f64; 2],
    /// Cohen's. `None` if both gave one and the same score throughout.
    pub kappa: Option<f64>,
    /// How many of the trials were scored again before any result had been shown.
    pub before_results: u64,
    /// The attempts on which they differ.
    pub disputed: Vec<usize>,
}

/// For each reviewer. A correction that follows a review would inflate the agreement, so the first score is used.
pub(crate) fn agreements(history: &History) -> Vec<Agreement> {
    let mut first_scores =
        HashMap::<_, _>::from_iter(history.trials.iter().map(|trial| (trial.attempt, trial.success)));
    first_scores.extend(history.corrections.iter().rev().map(|correction| (correction.attempt, correction.success[0])));
    let mut by_reviewer: IndexMap<_, IndexMap<_, _>> = IndexMap::new();
    for (review, results_seen) in &history.reviews {
        if let Some(first) = first_scores.get(&review.attempt) {
            let own = by_reviewer.entry(review.by.clone().unwrap_or_default()).or_default();
            own.insert(review.attempt, ([*first, review.success], *results_seen));
        }
    }
    let agreement = |(by, reviews): (String, IndexMap<usize, ([bool; 2], bool)>)| {
        let mut pairs = Pairs::default();
        reviews.values().for_each(|([first, second], _)| pairs.add(*first, *second));
        let agreed = pairs.both + pairs.neither;
        let disputed = reviews.iter().filter(|(_, ([first, second], _))| first != second);
        Agreement {
            by,
            trials: pairs.count(),
            agreed,
            interval: wilson(agreed, pairs.count()),
            kappa: kappa(pairs),
            before_results: reviews.values().filter(|(_, results_seen)| !results_seen).count() as u64,
            disputed: disputed.map(|(attempt, _)| *attempt).collect(),
        }
    };
    by_reviewer.into_iter().map(agreement).collect()
}

fn kappa(pairs: Pairs) -> Option<f64> {
    let [both, only_a, only_b, neither] = [pairs.both, pairs.only_a, pairs.only_b, pairs.neither].map(|n| n as f64);
    let by_chance = (both + only_a) * (only_a + neither) + (both + only_b) * (only_b + neither);
    (by_chance > 0.0).then(|| 2.0 * (both * neither - only_a * only_b) / by_chance)
}
