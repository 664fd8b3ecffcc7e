//! What a reader must see first: the finding, and whatever qualifies it.

use super::sheet::p_value;
use super::{PolicyTotals, Report};
use crate::results::Test;
use crate::{Difference, Results, Rule};

/// Even a scripted expert meets the speed limit as it sets off, in about 4% of a short trial's servo steps.
const NOTICEABLE_SHARE: f64 = 0.1;
/// With fewer, even a lead in every layout has a p above 0.05.
const FEWEST_LAYOUTS: usize = 6;
const DIFFERENCES_SHOWN: usize = 8;

impl Report {
    /// The headline comparison, in a sentence or two.
    pub fn finding(&self) -> String {
        let pooled = &self.results.pooled;
        let trials = self.sources.trials.len();
        let place = match self.sources.designs().next().filter(|design| !design.is_real).map(|design| design.rig()) {
            Some("emulated") => " on an emulated arm",
            Some(_) => " in simulation",
            None => "",
        };
        let count = format!("{}{trials} trials{place}.", if self.sources.is_interim { "Interim: " } else { "" });
        // A sheet's scores are what its owner measured, and few of them may be 1.
        let scores = self.results.progress.as_ref().filter(|_| self.is_of_sheet());
        let differences = scores.map_or(&pooled.differences, |scores| &scores.differences);
        let scope = match scores {
            Some(_) => "In mean score",
            None if self.pools_cells() => "Pooled over tasks and conditions",
            None => "In success rate",
        };
        let found = differences.iter().filter(|one| one.separated).count();
        match (&differences[..], &pooled.rates[..]) {
            ([], [only]) if self.policies.len() == 1 => {
                let [rate, low, high] =
                    [only.overall.mean, only.overall.interval[0], only.overall.interval[1]].map(|share| 100.0 * share);
                format!("{count} {} succeeded in {rate:.1}% (95% interval {low:.1} to {high:.1}).", only.policy)
            }
            ([], _) if self.policies.len() == 1 => count,
            ([], _) => {
                format!("{count} No two policies have a whole layout in common, so there is no pooled comparison.")
            }
            ([only], _) => format!("{count} {scope}, {}.", in_words(only)),
            (all, _) => format!("{count} {scope}, {found} of {} pairs of policies are separated.", all.len()),
        }
    }

    /// Sentences that qualify every figure.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if self.sources.is_interim {
            let planned: usize = self.sources.designs().map(|design| design.plan().count()).sum();
            let progress = match self.sources.trials.len() {
                _ if self.is_of_sheet() => "these trials are of an unfinished study".into(),
                trials => format!("{trials} of {planned} planned trials have been run"),
            };
            notices.push(format!(
                "INTERIM: {progress}. The tests are valid at any time, and far weaker than those of a finished study. \
                 The intervals are only descriptive."
            ));
        } else if self.sources.rule == Rule::Unplanned {
            notices.push(
                "The plan grew after its results had been seen, so the tests are the weaker ones that allow for that."
                    .into(),
            );
        }
        notices.extend(self.pooling_notices());
        notices.extend(self.guard_notices());
        if self.is_of_sheet() && self.results.progress.is_some() {
            notices
                .push("Only a score of 1 counts as a success. The scores themselves are compared as progress.".into());
        }
        let mut differences = self.sources.plan_differences();
        if differences.len() > DIFFERENCES_SHOWN {
            let more = format!("and {} more, in report.json", differences.len() - DIFFERENCES_SHOWN);
            differences.splice(DIFFERENCES_SHOWN.., [more]);
        }
        notices.extend((!differences.is_empty()).then(|| format!("The plans differ: {}.", differences.join("; "))));
        notices
    }

    /// Why the pooled figures may not be what a reader expects.
    fn pooling_notices(&self) -> Vec<String> {
        let Results { pooled, cells, .. } = &self.results;
        let mut notices = Vec::new();
        let whole = self.sources.trials.iter().filter(|trial| !trial.is_in_open_layout).count();
        let tasks_and_conditions = cells.chunk_by(|a, b| (&a.task, &a.condition) == (&b.task, &b.condition));
        if whole < self.sources.trials.len() {
            notices.push(format!(
                "The pooled figures use only the {whole} trials in layouts where their policy met every task and condition."
            ));
        } else if self.pools_cells() && tasks_and_conditions.into_iter().any(|own| own.len() < pooled.rates.len()) {
            notices.push(
                "The policies did not all meet the same tasks and conditions, so their pooled rates cannot be compared. \
                 Each difference covers only what its two policies share."
                    .into(),
            );
        }
        let layouts = pooled.rates.iter().map(|rates| rates.overall.layouts).max().unwrap_or(0);
        if layouts < FEWEST_LAYOUTS && pooled.differences.iter().any(|one| one.pairs.is_some()) {
            notices.push(format!(
                "No difference can be separated in under {FEWEST_LAYOUTS} layouts, whatever its interval, and this has {layouts}."
            ));
        }
        notices
    }

    /// A sentence for each policy whose motion the guard changed noticeably.
    pub(super) fn guard_notices(&self) -> impl Iterator<Item = String> {
        let speed = self.sources.designs().find_map(|design| design.settings.get("limits.speed"));
        let speed = speed.filter(|_| self.sources.studies.len() == 1).map(|speed| format!(" = {speed} rad/s"));
        self.policies.iter().filter_map(move |PolicyTotals { name, limited, .. }| {
            let is_noticeable = limited.values().sum::<f64>() >= NOTICEABLE_SHARE;
            let causes = limited.iter().filter(|(_, share)| is_noticeable && **share >= 0.01).map(|(rule, share)| {
                let cause = match *rule {
                    "speed" => format!("for its speed (limits.speed{})", speed.as_deref().unwrap_or_default()),
                    "boundary" => "at a joint limit, the table or the workspace's edge".into(),
                    _ => "because the arm lagged".into(),
                };
                format!("in {:.0}% of servo steps {cause}", 100.0 * share)
            });
            let causes = Vec::from_iter(causes).join(", and ");
            (!causes.is_empty())
                .then(|| format!("The guard limited the motion of {name} {causes}, which may have cost it successes."))
        })
    }
}

fn in_words(one: &Difference) -> String {
    let Difference { a, b, difference, interval: [low, high], .. } = one;
    let (higher, lower, figures) =
        if *difference < 0.0 { (b, a, [-difference, -high, -low]) } else { (a, b, [*difference, *low, *high]) };
    let [gap, low, high] = figures.map(|share| 100.0 * share + 0.0);
    let evidence = format!("95% interval {low:.1} to {high:.1}; p = {}", p_value(one.p_adjusted));
    if one.test == Test::None {
        format!("{higher} less {lower} is {gap:.1} points, which cannot be tested since they share no scene")
    } else if one.separated {
        format!("{higher} is higher than {lower} by {gap:.1} points ({evidence})")
    } else {
        format!("{a} and {b} are not separated: {higher} less {lower} is {gap:.1} points ({evidence})")
    }
}
