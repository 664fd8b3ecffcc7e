//! The paragraph that says how the figures came about.

use super::{Report, protocol};
use crate::results::Test;
use crate::{Difference, Rule};

impl Report {
    pub(super) fn methods(&self) -> String {
        let mut sentences = self.origin();
        sentences.extend(self.guard_methods());
        for one in &self.agreements {
            let kappa = one.kappa.map(|kappa| format!(" (Cohen's kappa {kappa:.2})")).unwrap_or_default();
            sentences.push(format!(
                "{} scored {} trials again from video, {} of them before any result was shown, and agreed with the first \
                 score on {}{kappa}.",
                one.by, one.trials, one.before_results, one.agreed
            ));
        }
        sentences.push("Success rates are given with 95% Wilson intervals.".into());
        sentences.extend(self.pooled_methods());
        sentences.extend(self.cell_methods());
        sentences.extend(self.graded_methods());
        if self.sources.rule != Rule::Fixed {
            sentences.push(
                "Since the number of trials was not fixed, the intervals are descriptive, and differences tend to look \
                 larger than they are."
                    .into(),
            );
        }
        if !self.novelty.conditions.is_empty() {
            sentences.push("Novelty is the mean distance of a trial's first frames, in mean patch features, to the nearest training frames.".into());
        }
        sentences.push("The intervals cover the choice of layouts for these checkpoints, and not the variation between training runs.".into());
        sentences.join(" ")
    }

    fn origin(&self) -> Vec<String> {
        let interim = self.sources.is_interim.then(|| "This is an interim report of an unfinished study.".to_owned());
        let mut sentences = Vec::from_iter(interim);
        match &self.sources.studies[..] {
            [] => sentences.push(format!(
                "The outcomes of {} trials were read from a table; how they were ordered and judged is not known from it.",
                self.sources.trials.len()
            )),
            [only] => sentences.extend(protocol::describe(&only.history)),
            studies => {
                sentences.push(format!(
                    "{} studies were joined. Policies of different studies were not interleaved, and were paired only in \
                     the same scenes. The tests assume that no study was added because of another's results.",
                    studies.len()
                ));
                for study in studies {
                    sentences.push(format!("Study {}:", study.name));
                    sentences.extend(protocol::describe(&study.history));
                }
                let differences = self.sources.plan_differences().join("; ");
                sentences.extend((!differences.is_empty()).then(|| format!("Their plans differ: {differences}.")));
            }
        }
        sentences
    }

    fn guard_methods(&self) -> Vec<String> {
        let notices = Vec::from_iter(self.guard_notices());
        let most = self.policies.iter().map(|policy| policy.limited.values().sum()).fold(0.0, f64::max);
        if notices.is_empty() && most > 0.0 {
            let percent = (100.0 * most).ceil();
            return vec![format!("A safety guard limited each policy's motion in at most {percent}% of servo steps.")];
        }
        notices
    }

    fn correction(&self) -> &'static str {
        match self.sources.rule {
            Rule::Fixed => "Holm's correction",
            Rule::Anytime | Rule::Unplanned => "Bonferroni's correction for all that were planned",
        }
    }

    fn pooled_methods(&self) -> Vec<String> {
        let pooled = &self.results.pooled;
        if !self.pools_cells() {
            return Vec::new();
        }
        let mut sentences = vec![match self.sources.rule {
            Rule::Fixed => "Pooled figures cover all tasks and conditions, with standard errors clustered by layout.",
            _ => "Pooled figures cover the layouts in which a policy has met every task and condition, with standard errors clustered by layout.",
        }
        .to_owned()];
        if !pooled.differences.is_empty() {
            sentences.push(format!(
                "The headline comparison is the pooled difference in success rate, tested {}, two-sided at 0.05 after {} over \
                 the pairs of policies.",
                tests_of(pooled.differences.iter()),
                self.correction()
            ));
        }
        if !pooled.drop_differences.is_empty() {
            sentences.push(format!(
                "A policy's drop is its rate under the standard condition less its rate under the others, and drops are \
                 compared {}.",
                tests_of(pooled.drop_differences.iter())
            ));
        }
        sentences
    }

    fn cell_methods(&self) -> Option<String> {
        let families =
            [(&self.results.comparisons, "between policies"), (&self.results.drops, "with the standard condition")];
        let families = families.into_iter().filter(|(family, _)| !family.is_empty());
        let tests = tests_of(families.clone().flat_map(|(family, _)| family).map(|one| &one.result));
        let families = families.map(|(family, kind)| format!("over the comparisons {kind} ({})", family.len()));
        let families = Vec::from_iter(families).join(", and separately ");
        (!families.is_empty()).then(|| {
            format!(
                "Differences on one task have Newcombe's 95% interval and are tested {tests}, two-sided at 0.05 after {} \
                 {families}.",
                self.correction()
            )
        })
    }

    fn graded_methods(&self) -> Vec<String> {
        let progress = if self.is_of_sheet() {
            "Progress is the table's score"
        } else {
            "Progress is the share of a task's milestones and its success that were reached, less one for each mistake"
        };
        let seconds = "Time to success counts a failure as the time limit (a restricted mean)";
        let measures = [(&self.results.progress, progress), (&self.results.seconds_to_success, seconds)];
        let described = measures.into_iter().filter_map(|(graded, meaning)| {
            Some(match &graded.as_ref()?.differences[..] {
                [] => format!("{meaning}."),
                all => format!("{meaning}; it is a secondary outcome, compared {}.", tests_of(all.iter())),
            })
        });
        described.collect()
    }
}

fn tests_of<'a>(differences: impl Iterator<Item = &'a Difference>) -> String {
    let tests = differences.map(|one| match (one.test, one.pairs) {
        (Test::McNemar, _) => "by McNemar's exact test, paired by layout",
        (Test::Fisher, _) => "by Fisher's exact test, unpaired",
        (Test::SignFlip, _) => "by an exact sign-flip test over paired layouts",
        (Test::ClusteredT, Some(_)) => "by a cluster-robust t test, paired by layout",
        (Test::ClusteredT, None) => "by a cluster-robust t test, unpaired within each task and condition",
        (Test::Betting, _) => "by an anytime-valid betting test, paired by layout",
        (Test::None, _) => "not at all where they are unpaired",
    });
    Vec::from_iter(indexmap::IndexSet::<_>::from_iter(tests)).join(", or ")
}
