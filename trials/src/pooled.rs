//! Figures over all tasks and conditions, clustered by layout.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::clustered::{Estimate, Sample};
use crate::results::{Test, adjust};
use crate::statistics::{Bets, sign_flip};
use crate::{Analysis, Difference, Outcome, Rule, is_standard};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mean {
    pub mean: f64,
    pub interval: [f64; 2],
    pub trials: usize,
    pub layouts: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PolicyRates {
    pub policy: String,
    pub overall: Mean,
    /// These three cover the tasks that were run under the standard condition and under another.
    pub in_distribution: Option<Mean>,
    pub out_of_distribution: Option<Mean>,
    pub drop: Option<Mean>,
}

/// Of success.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Pooled {
    pub rates: Vec<PolicyRates>,
    /// The headline comparison, for each two policies.
    pub differences: Vec<Difference>,
    /// A's drop out of distribution less B's.
    pub drop_differences: Vec<Difference>,
}

/// Of the progress score, or of the time to success.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Graded {
    pub means: IndexMap<String, Mean>,
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Success,
    Progress,
    Seconds,
}

impl Measure {
    fn of(self, outcome: &Outcome) -> Option<f64> {
        match self {
            Self::Success => Some(outcome.success.into()),
            Self::Progress => outcome.progress,
            Self::Seconds => outcome.seconds.map(|[seconds, limit]| seconds.min(limit)),
        }
    }
}

/// The same for two policies' trials if they are a pair.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Scene {
    /// The task and the condition.
    cell: [usize; 2],
    cluster: usize,
    setting: u64,
}

/// Which of a policy's trials a figure covers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    All,
    InDistribution,
    OutOfDistribution,
}

/// One policy's lead over another.
struct Lead {
    estimate: Estimate,
    /// The total lead and the number of pairs in each layout. It is empty if the trials are not paired.
    by_layout: BTreeMap<usize, (f64, usize)>,
}

/// The trials that can be pooled.
pub(crate) struct Trials<'a> {
    analysis: &'a Analysis<'a>,
    by_policy: Vec<IndexMap<Scene, &'a Outcome<'a>>>,
    standard: Option<usize>,
    /// Those that have trials under the standard condition and under another.
    shifted_tasks: HashSet<usize>,
}

impl<'a> Trials<'a> {
    /// `places` has the indices of each outcome's task, condition and policy.
    pub fn new(outcomes: &'a [Outcome<'a>], places: &[[usize; 3]], analysis: &'a Analysis<'a>) -> Self {
        let standard = analysis.names[1].iter().position(|name| is_standard(name));
        let mut by_policy = vec![IndexMap::new(); analysis.names[2].len()];
        let mut tasks: [HashSet<usize>; 2] = Default::default();
        for (index, (outcome, &[task, condition, policy])) in outcomes.iter().zip(places).enumerate() {
            if !outcome.is_in_open_layout {
                // A trial with no layout is a cluster by itself.
                let cluster = outcome.layout.unwrap_or(usize::MAX - index);
                by_policy[policy].insert(Scene { cell: [task, condition], cluster, setting: outcome.setting }, outcome);
                tasks[usize::from(Some(condition) == standard)].insert(task);
            }
        }
        Self { analysis, by_policy, standard, shifted_tasks: &tasks[0] & &tasks[1] }
    }

    pub fn pool(&self) -> Pooled {
        let rates = self.analysis.names[2].iter().enumerate().filter_map(|(policy, name)| self.rates(policy, name));
        Pooled {
            rates: rates.collect(),
            differences: self.compare_all(|pair, names| self.difference(pair, names, Measure::Success, 1.0)),
            drop_differences: self.compare_all(|pair, names| self.drop_difference(pair, names)),
        }
    }

    /// `None` unless every trial has the measure.
    pub fn grade(&self, measure: Measure) -> Option<Graded> {
        let outcomes = || self.by_policy.iter().flat_map(IndexMap::values);
        if outcomes().next().is_none() || outcomes().any(|outcome| measure.of(outcome).is_none()) {
            return None;
        }
        let limits = outcomes().filter_map(|outcome| outcome.seconds).map(|[_, limit]| limit);
        let most = if measure == Measure::Seconds { limits.fold(0.0, f64::max) } else { 1.0 };
        let means = self.analysis.names[2].iter().enumerate().filter_map(|(policy, name)| {
            let (estimate, trials) = self.mean(policy, Part::All, measure)?;
            Some((name.to_string(), Mean::new(&estimate, estimate.interval([0.0, most]), trials)))
        });
        let differences = self.compare_all(|pair, names| self.difference(pair, names, measure, most));
        Some(Graded { means: means.collect(), differences })
    }

    fn values(&self, policy: usize, part: Part, measure: Measure) -> impl Iterator<Item = (&Scene, f64)> {
        let is_covered = move |Scene { cell: [task, condition], .. }: &Scene| {
            let is_standard = Some(*condition) == self.standard;
            part == Part::All || (self.shifted_tasks.contains(task) && is_standard == (part == Part::InDistribution))
        };
        let covered = self.by_policy[policy].iter().filter(move |(scene, _)| is_covered(scene));
        covered.filter_map(move |(scene, outcome)| Some((scene, measure.of(outcome)?)))
    }

    /// With the number of trials.
    fn mean(&self, policy: usize, part: Part, measure: Measure) -> Option<(Estimate, usize)> {
        let values = Vec::from_iter(self.values(policy, part, measure).map(|(scene, value)| (scene.cluster, value)));
        Some((Estimate::mean(&values)?, values.len()))
    }

    fn rates(&self, policy: usize, name: &str) -> Option<PolicyRates> {
        let [overall, inside, outside] = [Part::All, Part::InDistribution, Part::OutOfDistribution]
            .map(|part| self.mean(policy, part, Measure::Success));
        let rate =
            |(estimate, trials): &(Estimate, usize)| Mean::new(estimate, estimate.rate_interval(*trials), *trials);
        Some(PolicyRates {
            policy: name.into(),
            overall: rate(&overall?),
            in_distribution: inside.as_ref().map(rate),
            out_of_distribution: outside.as_ref().map(rate),
            drop: inside.zip(outside).map(|((inside, trials), (outside, more_trials))| {
                let drop = inside.less(outside);
                Mean::new(&drop, drop.interval([-1.0, 1.0]), trials + more_trials)
            }),
        })
    }

    fn compare_all(&self, compare: impl Fn([usize; 2], [&str; 2]) -> Option<Difference>) -> Vec<Difference> {
        let pairs = self.analysis.policy_pairs().map(<[usize; 2]>::from);
        let names = |pair: [usize; 2]| pair.map(|policy| self.analysis.names[2][policy]);
        let mut family = Vec::from_iter(pairs.filter_map(|pair| compare(pair, names(pair))));
        adjust(family.iter_mut(), self.analysis.rule, self.analysis.policy_pairs().count());
        family
    }

    fn lead(&self, pair @ [a, b]: [usize; 2], part: Part, measure: Measure) -> Option<Lead> {
        let leads = Vec::from_iter(
            self.values(a, part, measure)
                .filter_map(|(scene, ours)| Some((scene.cluster, ours - measure.of(self.by_policy[b].get(scene)?)?))),
        );
        // A task or a condition that only one of them has says nothing about their difference.
        let cells = pair.map(|policy| HashSet::<_>::from_iter(self.by_policy[policy].keys().map(|scene| scene.cell)));
        let is_shared = |scene: &Scene| cells.iter().all(|cells| cells.contains(&scene.cell));
        let sizes = pair.map(|policy| self.values(policy, part, measure).filter(|(scene, _)| is_shared(scene)).count());

        let mut by_layout: BTreeMap<_, (f64, usize)> = BTreeMap::new();
        if !self.analysis.is_paired(leads.len(), sizes) {
            let samples = pair.into_iter().flat_map(|policy| {
                self.values(policy, part, measure).map(move |(&Scene { cell, cluster, .. }, value)| Sample {
                    cell,
                    cluster,
                    is_first: policy == a,
                    value,
                })
            });
            return Some(Lead { estimate: Estimate::within_cells(&Vec::from_iter(samples))?, by_layout });
        }
        for (layout, lead) in &leads {
            let (total, pairs) = by_layout.entry(*layout).or_default();
            *total += lead;
            *pairs += 1;
        }
        Some(Lead { estimate: Estimate::mean(&leads)?, by_layout })
    }

    /// `most` is the largest value that the measure can have.
    fn difference(&self, pair: [usize; 2], names: [&str; 2], measure: Measure, most: f64) -> Option<Difference> {
        let lead = self.lead(pair, Part::All, measure)?;
        let exact = (measure == Measure::Success && self.analysis.rule == Rule::Fixed && !lead.by_layout.is_empty())
            .then(|| sign_flip(&Vec::from_iter(lead.by_layout.values().map(|(total, _)| *total as i64))))
            .flatten();
        let by_layout = Vec::from_iter(lead.means().map(|(_, mean)| mean / most));
        let test =
            exact.map_or_else(|| self.test(&lead.estimate, &by_layout, differing(&by_layout)), |p| (Test::SignFlip, p));
        let Lead { estimate, .. } = &lead;
        let difference = Difference::new(names, estimate.value, estimate.interval([-most, most]), test);
        Some(Difference { pairs: lead.pairs(), ..difference })
    }

    /// A's drop less B's is A's lead in distribution less its lead out of distribution.
    fn drop_difference(&self, pair: [usize; 2], names: [&str; 2]) -> Option<Difference> {
        let inside = self.lead(pair, Part::InDistribution, Measure::Success)?;
        let outside = self.lead(pair, Part::OutOfDistribution, Measure::Success)?;
        let pairs = inside.pairs().zip(outside.pairs()).map(|(inside, outside)| inside + outside);
        let outside_means = BTreeMap::from_iter(outside.means());
        let by_layout = inside.means().filter_map(|(layout, mean)| Some((mean - outside_means.get(&layout)?) / 2.0));
        let by_layout = Vec::from_iter(by_layout);
        // A layout that only one of the two parts has is evidence too.
        let unshared = |own: &Lead, other: &Lead| {
            own.means().filter(|(layout, mean)| *mean != 0.0 && !other.by_layout.contains_key(layout)).count()
        };
        let signs = differing(&by_layout) + unshared(&inside, &outside) + unshared(&outside, &inside);
        let estimate = inside.estimate.less(outside.estimate);
        let test = self.test(&estimate, &by_layout, signs);
        Some(Difference { pairs, ..Difference::new(names, estimate.value, estimate.interval([-2.0, 2.0]), test) })
    }

    /// `by_layout` has each layout's own estimate, scaled to lie from -1 to 1. It is empty if the trials are unpaired.
    /// `signs` is the number of paired layouts that favour either policy.
    fn test(&self, estimate: &Estimate, by_layout: &[f64], signs: usize) -> (Test, f64) {
        match self.analysis.rule {
            Rule::Fixed if by_layout.is_empty() => (Test::ClusteredT, estimate.p_value(estimate.clusters() / 2)),
            Rule::Fixed => (Test::ClusteredT, estimate.p_value(signs)),
            _ if by_layout.is_empty() => (Test::None, 1.0),
            rule => {
                let mut bets = Bets::default();
                by_layout.iter().for_each(|lead| bets.add_lead(*lead));
                (Test::Betting, bets.p_value_under(rule))
            }
        }
    }
}

fn differing(leads: &[f64]) -> usize {
    leads.iter().filter(|lead| **lead != 0.0).count()
}

impl Lead {
    fn means(&self) -> impl Iterator<Item = (usize, f64)> {
        self.by_layout.iter().map(|(layout, (total, pairs))| (*layout, total / *pairs as f64))
    }

    fn pairs(&self) -> Option<u64> {
        Some(self.by_layout.values().map(|(_, pairs)| *pairs as u64).sum()).filter(|pairs| *pairs > 0)
    }
}

impl Mean {
    fn new(estimate: &Estimate, interval: [f64; 2], trials: usize) -> Self {
        Self { mean: estimate.value, interval, trials, layouts: estimate.clusters() }
    }
}
