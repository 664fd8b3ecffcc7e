//! How one study was run, in sentences for its methods.

use crate::{Amendment, Design, History, Judging, Stopping};

fn listed(kind: &str, kinds: &str, names: &[String]) -> String {
    format!("{} {} ({})", names.len(), if names.len() == 1 { kind } else { kinds }, names.join(", "))
}

pub fn describe(history: &History) -> Vec<String> {
    let Some(design) = history.design() else {
        let trials = history.trials.len();
        return vec![format!(
            "{trials} trials were run and judged in simulation, with every policy in the same layouts."
        )];
    };
    let mut sentences = plan(history, design);
    sentences.extend(history.amendments.iter().map(amendment));
    if design.judging == Judging::Simulator {
        sentences.push("The simulator judged each trial, and inference took each policy's declared delay.".into());
    } else {
        sentences.extend(scoring(history, design));
    }
    if !history.corrections.is_empty() {
        sentences.push(format!(
            "Scores corrected later, each with a recorded reason: {}, of which {} after the results had been seen.",
            history.corrections.len(),
            history.corrections.iter().filter(|correction| correction.results_seen).count()
        ));
    }
    sentences
}

fn plan(history: &History, design: &Design) -> Vec<String> {
    let rig = match design.rig() {
        "real" => "on an AgileX PiPER",
        "emulated" => "on an emulated arm",
        _ => "in simulation",
    };
    let stopping = match design.stopping {
        Stopping::Fixed => "no early stopping",
        Stopping::Anytime => "a rule to stop a task and condition once all policies were separated",
    };
    let frozen = if history.amendments.is_empty() {
        "was frozen before the first trial"
    } else {
        "was frozen before the first trial and later amended"
    };
    let mut sentences = vec![
        format!(
            "We evaluated {} on {} under {}, {rig} at 10 Hz, with Chanter {}.",
            listed("policy", "policies", &design.policies),
            listed("task", "tasks", &design.tasks),
            listed("condition", "conditions", &design.conditions),
            history.header.chanter,
        ),
        format!(
            "The plan (SHA-256 {:.12}, seed {}) {frozen}, with {} layouts for each task and {stopping}; {} of its {} trials were run.",
            design.hash,
            design.seed,
            design.layouts,
            history.trials.len(),
            design.plan().count(),
        ),
    ];
    if design.policies.len() > 1 {
        let order = match history.header.secret {
            None if design.is_blind() => "an order that was drawn from the seed, which the operator could know",
            _ => "a fresh random order",
        };
        sentences.push(format!("In each layout, the policies ran in {order}."));
    }
    if design.conditions.len() > 1 {
        sentences.push(format!(
            "The same layouts served all conditions, which alternated in counterbalanced batches of {}.",
            design.batch.min(design.layouts)
        ));
    }
    sentences
}

fn amendment(amendment: &Amendment) -> String {
    let Amendment { reason, trials, layouts: [before, after], added, .. } = amendment;
    let layouts = (after > before).then(|| format!("{} layouts", after - before));
    let names = added.iter().map(|(kind, names)| format!("to the {kind} {}", names.join(", ")));
    let additions = Vec::from_iter(layouts.into_iter().chain(names)).join(", and ");
    let seen = if amendment.results_seen {
        "when the results so far had been seen"
    } else {
        "before any result had been seen"
    };
    let mut text =
        format!("After {trials} trials, {seen}, an amendment added {additions}, for this reason: “{reason}”.");
    if *trials > 0 && !added.is_empty() {
        let late = Vec::from_iter(added.values().flatten().map(String::as_str)).join(", ");
        text += &format!(
            " In the layouts that had been run by then, {late} came later and was not interleaved with the rest."
        );
    }
    text
}

fn scoring(history: &History, design: &Design) -> Vec<String> {
    let blinding = match history.unblinded_early {
        _ if !design.is_blind() => "An operator scored each trial.".into(),
        None => "An operator who was not shown the policy scored each trial.".into(),
        Some(scored) => format!(
            "An operator who was not shown the policy scored each trial, but scoring went on after the results were unblinded, at trial {scored}."
        ),
    };
    let failures = format!(
        "Takeovers and faults of a policy counted as failures, and so did stops and an arm that did not follow, unless \
         they were voided. Attempts voided and run again: {}, of which {} had been stopped. Scores taken back and given again: {}.",
        history.voids.len(),
        history.voids.iter().filter(|entry| entry.failure.is_some()).count(),
        history.undos
    );
    let lost = (history.lost > 0).then(|| {
        format!(
            "The ledger was restored from a copy that lacked {} attempts, whose trials were run again.",
            history.lost
        )
    });
    let late = history.amendments.iter().any(Amendment::has_late_policy).then(|| {
        "Where a policy came late, the operator could tell that the trials were of a new one, so those were not blind.".to_owned()
    });
    [blinding].into_iter().chain(late).chain([failures]).chain(lost).collect()
}
