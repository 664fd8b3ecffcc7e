//! After an attempt: its score, a void, or an undo.

use anyhow::Result;
use chanter_console::Action;
use chanter_runtime::{Fault, Summary};
use chanter_trials::{Entry, Event};

use super::Bench;
use crate::blinding;

const TAKEOVER: &str = "the operator took over";
const VOID_REASONS: [&str; 4] = [
    "the scene was set up wrongly",
    "someone or something interfered",
    "the hardware gave trouble",
    "it was stopped by mistake",
];

impl Bench<'_, '_> {
    pub(super) fn undo(&mut self) -> Result<()> {
        let attempt = self.study.ledger.history.attempts - 1;
        self.study.append(Entry { event: Event::Undo, attempt, time: Some(blinding::now()), ..Entry::default() })
    }

    pub(super) fn void(&mut self, entry: Entry, reason: &str) -> Result<()> {
        self.study.append(Entry { event: Event::Void, success: false, reason: Some(reason.into()), ..entry })
    }

    pub(super) fn score(&mut self, mut entry: Entry) -> Result<Option<char>> {
        let names = &self.study.launch.tasks[&entry.task].milestones;
        entry.milestones = names.iter().map(|name| (name.clone(), entry.milestones.get(name) == Some(&true))).collect();
        let heading = format!("Score trial {}", self.code(entry.attempt));
        loop {
            let mut choices = Vec::from_iter(
                entry
                    .milestones
                    .iter()
                    .zip('1'..)
                    .map(|((name, reached), key)| Action { checked: Some(*reached), ..Action::new(key, name) }),
            );
            choices.extend(entry.failure.is_none().then(|| Action::new('s', "Success")));
            choices.push(Action::new('f', "Failure"));
            choices.extend(can_be_voided(&entry).then(|| Action::new('v', "Void it, and run it again")));
            let question = entry.failure.as_ref().map_or(format!("Was “{}” done?", entry.instruction), |why| {
                format!("It cannot be a success: {why}.")
            });
            match self.ask(&heading, vec![question], choices)?.key {
                key @ ('s' | 'f') => {
                    return self
                        .study
                        .append(Entry { event: Event::Trial, success: key == 's', ..entry })
                        .map(|()| None);
                }
                'v' => {
                    let mut reasons =
                        Vec::from_iter(VOID_REASONS.iter().zip('1'..).map(|(reason, key)| Action::new(key, *reason)));
                    reasons.push(Action::new('b', "Back"));
                    let lines = vec!["The report lists every void, and the results with each as a failure.".into()];
                    match self.ask("Why is it void?", lines, reasons)?.key {
                        'b' => {}
                        'q' => return Ok(Some('q')),
                        digit => return self.void(entry, VOID_REASONS[digit as usize - '1' as usize]).map(|()| None),
                    }
                }
                digit @ '1'..='9' => entry.milestones[digit as usize - '1' as usize] ^= true,
                other => return Ok(Some(other)),
            }
        }
    }
}

/// What the policy did wrong cannot be run again. A hold for novelty may be the scene's doing, as a stop may.
pub(super) fn can_be_voided(entry: &Entry) -> bool {
    (entry.fault.is_none() || entry.novelty.is_some_and(|novelty| novelty.held))
        && entry.failure.as_deref() != Some(TAKEOVER)
}

/// In words that are the same for every policy.
pub(super) fn failure(summary: &Summary, was_ended: bool) -> Option<String> {
    let reasons = [
        (matches!(summary.fault, Some(Fault::Novel { .. })), "the novelty monitor held the arm"),
        (summary.fault.as_ref().is_some_and(|fault| fault.is_policys()), "the policy brought on a fault"),
        (summary.operator_ticks > 0, TAKEOVER),
        (summary.stopped && !was_ended, "it had to be stopped"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason.into())
}
