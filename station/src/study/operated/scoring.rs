//! After an attempt: its score, a void, or an undo.

use chanter_trials::{Entry, Event};

use super::{OperatorStudy, QUIT, UNDO};
use crate::Result;
use crate::operator::Action;
use crate::study::entries;

const VOID_REASONS: [&str; 4] = [
    "the scene was set up wrongly",
    "someone or something interfered",
    "the hardware gave trouble",
    "it was stopped by mistake",
];

impl OperatorStudy<'_> {
    pub(super) fn undo(&mut self) -> Result<()> {
        let attempt = self.study.history().attempts - 1;
        Ok(self.study.ledger.append(Entry { attempt, ..entries::now_for(Event::Undo) })?)
    }

    pub(super) fn void(&mut self, entry: Entry, reason: &str) -> Result<()> {
        Ok(self.study.ledger.append(Entry {
            event: Event::Void,
            success: false,
            reason: Some(reason.into()),
            ..entry
        })?)
    }

    /// Returns the key if the operator chose to undo or to quit.
    pub(super) fn score(&mut self, mut entry: Entry) -> Result<Option<char>> {
        let names = &self.launch.tasks[&entry.task].milestones;
        entry.milestones = names.iter().map(|name| (name.clone(), entry.milestones.get(name) == Some(&true))).collect();
        let heading = format!("Score trial {}", self.study.history().code(entry.attempt));
        let question = match &entry.failure {
            Some(failure) => format!("It cannot be a success: {failure}."),
            None => format!("Was “{}” done?", entry.instruction),
        };
        loop {
            match self.ask(&heading, &question, scores(&entry))? {
                key @ ('s' | 'f') => {
                    self.study.ledger.append(Entry { event: Event::Trial, success: key == 's', ..entry })?;
                    return Ok(None);
                }
                'v' => match self.ask_void_reason()? {
                    'b' => {}
                    key @ (QUIT | UNDO) => return Ok(Some(key)),
                    digit => return self.void(entry, VOID_REASONS[index_of(digit)]).map(|()| None),
                },
                digit @ '1'..='9' => entry.milestones[index_of(digit)] ^= true,
                other => return Ok(Some(other)),
            }
        }
    }

    fn ask_void_reason(&mut self) -> Result<char> {
        let mut reasons = Vec::from_iter(VOID_REASONS.iter().zip('1'..).map(|(reason, key)| Action::new(key, *reason)));
        reasons.push(Action::new('b', "Back"));
        self.ask("Why is it void?", "The report lists every void, and the results with each as a failure.", reasons)
    }
}

fn scores(entry: &Entry) -> Vec<Action> {
    let milestones = entry.milestones.iter().zip('1'..);
    let mut actions = Vec::from_iter(
        milestones.map(|((name, reached), key)| Action { checked: Some(*reached), ..Action::new(key, name) }),
    );
    actions.extend(entry.failure.is_none().then(|| Action::new('s', "Success")));
    actions.push(Action::new('f', "Failure"));
    actions.extend(entry.can_be_voided().then(|| Action::new('v', "Void it, and run it again")));
    actions
}

/// The key 1 chooses the first of a list.
fn index_of(digit: char) -> usize {
    digit as usize - '1' as usize
}
