//! What a ledger's lines add up to.

use std::collections::HashSet;

use chanter_runtime::seed;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Design, Entry, Event, Plan, Rule, Schedule, Stopping};

/// What a study was begun with, or amended to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StudyHeader {
    /// The text of the launch file.
    pub launch: String,
    pub overrides: Vec<String>,
    /// The version of Chanter.
    pub chanter: String,
    pub began: Option<String>,
    /// Drawn for an operator's study, so that nobody can foresee its order and its codes. Format 2 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<u64>,
    /// Format 1 has none.
    pub design: Option<Design>,
    /// Each policy's settings, which differ from family to family.
    pub policies: IndexMap<String, Value>,
}

impl StudyHeader {
    /// `chanter emulate` is on a pseudo-terminal, and no adapter is.
    fn names_an_emulator(&self) -> bool {
        let lines = self.launch.lines().chain(self.overrides.iter().map(String::as_str));
        let settings = lines.filter_map(|line| line.split('#').next()?.split_once('='));
        let mut buses = settings.filter(|(key, _)| ["bus", "arm.bus"].contains(&key.trim()));
        buses
            .next_back()
            .is_some_and(|(_, bus)| bus.contains("/dev/pts/") || bus.trim_matches([' ', '"', '\'']) == "sim")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Amendment {
    pub reason: String,
    pub time: Option<String>,
    /// How many trials and attempts the study had by then.
    pub trials: usize,
    pub attempts: usize,
    pub results_seen: bool,
    /// The layouts before and after.
    pub layouts: [usize; 2],
    /// The names of the new tasks, conditions and policies, by kind.
    pub added: IndexMap<&'static str, Vec<String>>,
}

impl Amendment {
    /// Whether it adds trials to comparisons whose results were known. A new policy only makes new comparisons, of a
    /// size that was fixed before.
    fn extends_after_a_look(&self) -> bool {
        let [before, after] = self.layouts;
        self.results_seen && (after > before || self.added.keys().any(|kind| *kind != "policies"))
    }

    /// Whether a policy ran alone in layouts that the others had finished, so that the operator could tell it.
    pub(crate) fn has_late_policy(&self) -> bool {
        self.trials > 0 && self.added.contains_key("policies")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Correction {
    pub attempt: usize,
    /// Whether it was a success, before and after.
    pub success: [bool; 2],
    pub reason: String,
    pub time: Option<String>,
    pub results_seen: bool,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Whether the ledger was begun in format 2, which froze only the keys that were typed and kept one photo for all
    /// conditions.
    pub is_format_2: bool,
    /// After any amendments.
    pub header: StudyHeader,
    /// With any corrections applied.
    pub trials: Vec<Entry>,
    pub voids: Vec<Entry>,
    /// An attempt that has been started or has ended, and has no score.
    pub open: Option<Entry>,
    pub attempts: usize,
    pub undos: usize,
    /// Attempts that were run, and that a restored ledger no longer has.
    pub lost: usize,
    pub amendments: Vec<Amendment>,
    pub corrections: Vec<Correction>,
    /// Each with whether the results had been seen by then.
    pub reviews: Vec<(Entry, bool)>,
    /// How many trials had been scored when the results were first shown, if an attempt was run or scored after that.
    pub unblinded_early: Option<usize>,
    unblinded: Option<usize>,
    /// How the last attempt was settled, if by the operator.
    last_scored: Option<Event>,
    /// The task, condition, policy and layout of each trial.
    counted: HashSet<([String; 3], usize)>,
}

fn identity(entry: &Entry) -> ([String; 3], usize) {
    ([&entry.task, &entry.condition, &entry.policy].map(String::clone), entry.layout)
}

impl History {
    pub(crate) fn new(format: u64, mut header: StudyHeader) -> Self {
        let is_format_2 = format == 2;
        // Format 2 called every rig real unless all of it was simulated.
        let was_emulated = is_format_2 && header.names_an_emulator();
        if let Some(design) = header.design.as_mut().filter(|design| was_emulated && design.is_real) {
            design.is_real = false;
            design.settings.insert("rig".into(), "emulated".into());
        }
        Self { is_format_2, header, ..Self::default() }
    }

    pub fn design(&self) -> Option<&Design> {
        self.header.design.as_ref()
    }

    /// The plan, in this study's own order.
    pub fn plan(&self) -> Option<Plan> {
        self.design().map(|design| Plan { order_seed: self.order_seed(), ..design.plan() })
    }

    fn order_seed(&self) -> u64 {
        self.header.secret.or(self.design().map(|design| design.seed)).unwrap_or_default()
    }

    /// What the operator knows an attempt by. Each has its own, since a label for each policy would soon be learned.
    pub fn code(&self, attempt: usize) -> String {
        format!("{:04X}", seed::derive(self.order_seed(), "code", attempt as u64) as u16)
    }

    pub fn can_undo(&self) -> bool {
        self.last_scored.is_some()
    }

    /// A study that is not blind shows its results as it goes, and so does a policy that came late.
    pub fn were_results_seen(&self) -> bool {
        let has_shown_trials = !self.trials.is_empty() && !self.design().is_some_and(Design::is_blind);
        has_shown_trials || self.unblinded.is_some() || self.amendments.iter().any(Amendment::has_late_policy)
    }

    pub fn is_finished(&self) -> bool {
        Schedule::after(self).is_none_or(|schedule| schedule.left().next().is_none())
    }

    /// Which tests are valid for these trials.
    pub(crate) fn rule(&self) -> Rule {
        if self.design().is_some_and(|design| design.stopping == Stopping::Anytime) {
            Rule::Anytime
        } else if !self.is_finished() || self.amendments.iter().any(Amendment::extends_after_a_look) {
            Rule::Unplanned
        } else {
            Rule::Fixed
        }
    }

    /// Whether a line that is the same as an earlier one is a new event. After an undo, the same score gives the same
    /// line. Any other has been doubled by an editor or a merge.
    pub(crate) fn expects(&self, entry: &Entry) -> bool {
        match entry.event {
            Event::Trial | Event::Void => self.open.as_ref().is_some_and(|open| open.attempt == entry.attempt),
            Event::Undo => self.can_undo() && entry.attempt + 1 == self.attempts,
            _ => false,
        }
    }

    pub(crate) fn check(&self, entry: &Entry) -> Result<(), &'static str> {
        if u32::try_from(entry.attempt).is_err() {
            return Err("its attempt has a number that no study reaches");
        }
        let Some(design) = self.design() else { return Ok(()) };
        let is_planned = || design.planned(entry).is_some_and(|trial| trial.layout < design.layouts);
        match entry.event {
            event if event.is_attempt() && !is_planned() => {
                Err("its task, condition, policy or layout is not in the study's plan")
            }
            Event::Trial if self.counted.contains(&identity(entry)) => {
                Err("an earlier line has another result for the same trial, as when two copies of a study are merged")
            }
            Event::Correct if self.trial(entry.attempt).is_none() => {
                Err("it corrects a trial that no earlier line has")
            }
            Event::Amend => {
                let new = entry.study.as_ref().and_then(|study| study.design.as_ref());
                let new = new.ok_or("it amends the plan, and does not give the new one")?;
                if new.layouts < design.layouts || new.names_beyond(design).next().is_some() {
                    return Err("its amendment takes something out of the plan");
                }
                new.check()
            }
            _ => Ok(()),
        }
    }

    /// The trial that an attempt counts as, if it does.
    pub fn trial(&self, attempt: usize) -> Option<&Entry> {
        self.trials.iter().rfind(|trial| trial.attempt == attempt)
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        match entry.event {
            Event::Unblind => self.unblinded = self.unblinded.or(Some(self.trials.len())),
            Event::Review => self.reviews.push((entry, self.were_results_seen())),
            Event::Amend => self.amend(entry),
            Event::Correct => self.correct(entry),
            Event::Undo => self.undo(),
            Event::Lost => {
                let first = self.open.take().map_or(self.attempts, |open| open.attempt);
                self.attempts = self.attempts.max(entry.attempt + 1);
                self.lost += self.attempts - first;
                self.last_scored = None;
            }
            Event::Started | Event::Ended | Event::Trial | Event::Void => self.add_attempt(entry),
        }
    }

    fn add_attempt(&mut self, entry: Entry) {
        self.unblinded_early = self.unblinded;
        self.attempts = self.attempts.max(entry.attempt + 1);
        self.last_scored = self.open.take().filter(|open| open.event == Event::Ended).map(|_| entry.event);
        match entry.event {
            Event::Trial => {
                self.counted.insert(identity(&entry));
                self.trials.push(entry);
            }
            Event::Void => self.voids.push(entry),
            _ => self.open = Some(entry),
        }
    }

    fn undo(&mut self) {
        let Some(event) = self.last_scored.take() else { return };
        let scored = if event == Event::Void { self.voids.pop() } else { self.trials.pop() };
        if let Some(scored) = &scored {
            self.counted.remove(&identity(scored));
        }
        self.open = scored.map(|scored| Entry { event: Event::Ended, success: false, reason: None, ..scored });
        self.unblinded_early = self.unblinded;
        self.undos += 1;
    }

    fn correct(&mut self, entry: Entry) {
        let results_seen = self.were_results_seen();
        let Some(trial) = self.trials.iter_mut().rfind(|trial| trial.attempt == entry.attempt) else { return };
        self.corrections.push(Correction {
            attempt: entry.attempt,
            success: [trial.success, entry.success],
            reason: entry.reason.clone().unwrap_or_default(),
            time: entry.time,
            results_seen,
        });
        trial.success = entry.success;
        trial.milestones = entry.milestones;
        trial.reason = entry.reason;
        self.last_scored = None;
    }

    fn amend(&mut self, entry: Entry) {
        let Some(header) = entry.study else { return };
        let Some((old, new)) = self.design().zip(header.design.as_ref()) else { return };
        let mut added: IndexMap<_, Vec<String>> = IndexMap::new();
        for (kind, name) in old.names_beyond(new) {
            added.entry(kind).or_default().push(name.clone());
        }
        self.amendments.push(Amendment {
            reason: entry.reason.unwrap_or_default(),
            time: entry.time,
            trials: self.trials.len(),
            attempts: self.attempts,
            results_seen: self.were_results_seen(),
            layouts: [old.layouts, new.layouts],
            added,
        });
        let StudyHeader { began, secret, .. } = std::mem::take(&mut self.header);
        self.header = StudyHeader { began, secret, ..*header };
    }
}
