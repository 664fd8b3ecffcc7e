//! The paragraph that says how the figures came about.

use super::Report;
use crate::{Design, Judging, Stopping};

fn listed(kind: &str, kinds: &str, names: &[String]) -> String {
    format!("{} {} ({})", names.len(), if names.len() == 1 { kind } else { kinds }, names.join(", "))
}

impl Report {
    pub(super) fn methods(&self) -> String {
        let trials = self.history.trials.len();
        let mut sentences = match self.history.design() {
            Some(design) => self.protocol(design),
            None if self.folder.is_some() => vec![format!(
                "{trials} trials were run and judged in simulation, with every policy in the same layouts."
            )],
            None => vec![format!(
                "The outcomes of {trials} trials were read from a table; how they were ordered and judged is not known from it."
            )],
        };
        sentences.push("Success rates are given with 95% Wilson intervals.".into());
        let families = [
            (self.results.comparisons.len(), "between policies"),
            (self.results.drops.len(), "with the standard condition"),
        ];
        let families = Vec::from_iter(
            families
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, kind)| format!("over the comparisons {kind} ({count})")),
        );
        if !families.is_empty() {
            let is_mixed = self.results.comparisons.iter().chain(&self.results.drops).any(|one| one.pairs.is_none());
            let (test, correction) = match self.stopping {
                _ if !self.is_paired => ("are unpaired, with Newcombe's 95% interval and Fisher's exact test", "Holm"),
                Stopping::Fixed => {
                    ("are paired by layout, with Newcombe's 95% interval and McNemar's exact test", "Holm")
                }
                Stopping::Anytime => ("are paired by layout, with an anytime-valid betting test", "Bonferroni"),
            };
            let exception = if self.is_paired && is_mixed { " (Fisher's where no layout is shared)" } else { "" };
            sentences.push(format!(
                "Differences {test}{exception}, two-sided at 0.05 after {correction}'s correction {}.",
                families.join(", and separately ")
            ));
        }
        if self.stopping == Stopping::Anytime {
            sentences.push("Since trials could stop early, the intervals are descriptive, and differences tend to look larger than they are.".into());
        }
        if !self.novelty.conditions.is_empty() {
            sentences.push("Novelty is the mean distance of a trial's first frames, in mean patch features, to the nearest training frames.".into());
        }
        sentences.push("The intervals cover the choice of layouts for these checkpoints, and not the variation between training runs.".into());
        sentences.join(" ")
    }

    fn protocol(&self, design: &Design) -> Vec<String> {
        let history = &self.history;
        let planned = design.plan().count();
        let mut sentences = vec![
            format!(
                "We evaluated {} on {} under {}, {}, with Chanter {}.",
                listed("policy", "policies", &design.policies),
                listed("task", "tasks", &design.tasks),
                listed("condition", "conditions", &design.conditions),
                if design.is_real { "on an AgileX PiPER at 10 Hz" } else { "in simulation at 10 Hz" },
                history.header.chanter,
            ),
            format!(
                "The plan (SHA-256 {:.12}, seed {}) was frozen before the first trial, with {} layouts for each task and {}; {} of its {planned} trials were run.",
                design.hash,
                design.seed,
                design.layouts,
                if design.stopping == Stopping::Fixed {
                    "no early stopping"
                } else {
                    "a rule to stop a task and condition once all policies were separated"
                },
                history.trials.len(),
            ),
        ];
        if design.policies.len() > 1 {
            sentences.push("In each layout, all policies ran in a fresh random order.".into());
        }
        if design.conditions.len() > 1 {
            sentences.push(format!(
                "The same layouts served all conditions, which alternated in counterbalanced batches of {}.",
                design.batch.min(design.layouts)
            ));
        }
        if design.judging == Judging::Simulator {
            sentences.push("The simulator judged each trial, and inference took each policy's declared delay.".into());
            return sentences;
        }
        sentences.push(match history.unblinded_early {
            _ if !design.is_blind() => "An operator scored each trial.".into(),
            None => "An operator who was not shown the policy scored each trial.".into(),
            Some(scored) => format!("An operator who was not shown the policy scored each trial, but scoring went on after the results were unblinded, at trial {scored}."),
        });
        sentences.push(format!(
            "Takeovers and faults of a policy counted as failures, and so did stops unless they were voided. \
             Attempts voided and run again: {}, of which {} had been stopped. Scores taken back and given again: {}.",
            history.voids.len(),
            history.voids.iter().filter(|entry| entry.failure.is_some()).count(),
            history.undos
        ));
        sentences
    }
}
