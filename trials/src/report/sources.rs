//! The trials that a report covers, from studies or from a sheet.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::scene::{Scene, Scenes};
use crate::spreadsheet::Spreadsheet;
use crate::{Analysis, Design, Entry, History, Outcome, Plan, Rule};

/// A study to report on.
pub struct Source {
    /// What the report calls it.
    pub name: String,
    /// Where its ledger and its pictures are.
    pub folder: PathBuf,
    pub history: History,
}

/// Why studies cannot be reported as one.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("{0} and {1} are copies of one study, whose trials would count twice. Name only one")]
    Copies(String, String),
    #[error("{0} ran on a real arm and {1} did not, so their rates cannot be pooled. Report them apart")]
    RealAndNot(String, String),
}

/// A trial or a void, with what the statistics need beyond its entry.
#[derive(Default)]
pub(super) struct Attempt {
    /// Its policy has the name that the report gives it.
    pub entry: Entry,
    /// The index of its study. `None` in a sheet.
    pub study: Option<usize>,
    pub scene: Option<Scene>,
    pub progress: Option<f64>,
    layout: Option<usize>,
    setting: u64,
    pub is_in_open_layout: bool,
}

impl Attempt {
    pub fn outcome(&self) -> Outcome<'_> {
        let Self { entry, layout, setting, progress, is_in_open_layout, .. } = self;
        Outcome {
            task: &entry.task,
            condition: &entry.condition,
            policy: &entry.policy,
            layout: *layout,
            setting: *setting,
            success: entry.success,
            progress: *progress,
            seconds: entry.seconds_to_success().zip(entry.seconds_allowed).map(<[f64; 2]>::from),
            is_in_open_layout: *is_in_open_layout,
        }
    }
}

#[derive(Default)]
pub(super) struct Sources {
    pub studies: Vec<Source>,
    pub trials: Vec<Attempt>,
    pub voids: Vec<Attempt>,
    /// Every planned policy's settings, by the name that the report gives it.
    pub policies: IndexMap<String, Value>,
    pub rule: Rule,
    pub is_interim: bool,
}

impl Sources {
    pub fn of_sheet(sheet: Spreadsheet) -> Self {
        let is_graded = sheet.trials.iter().any(|trial| trial.score.fract() != 0.0);
        let open = open_sheet_layouts(&sheet);
        let trials = sheet.trials.into_iter().zip(open).map(|(trial, is_in_open_layout)| Attempt {
            is_in_open_layout,
            progress: is_graded.then_some(trial.score),
            layout: trial.layout,
            setting: trial.setting,
            entry: Entry {
                task: trial.task,
                condition: trial.condition,
                policy: trial.policy,
                success: trial.score == 1.0,
                ..Entry::default()
            },
            ..Attempt::default()
        });
        Self { trials: trials.collect(), rule: sheet.rule, is_interim: sheet.is_interim, ..Self::default() }
    }

    pub fn of_studies(studies: Vec<Source>) -> Self {
        let histories = || studies.iter().map(|study| &study.history);
        let mut sources = Self {
            rule: histories().map(History::rule).max().unwrap_or_default(),
            is_interim: !histories().all(History::is_finished),
            ..Self::default()
        };
        let ambiguous = ambiguous_policies(&studies);
        // Without a milestone, the progress score would only repeat the success rate.
        let has_milestones = histories().flat_map(|history| &history.trials).any(|trial| !trial.milestones.is_empty());
        let mut origins = IndexSet::new();
        for (index, Source { name: study, history, .. }) in studies.iter().enumerate() {
            let rename = |policy: &String| {
                if ambiguous.contains(policy) { format!("{policy} ({study})") } else { policy.clone() }
            };
            for policy in
                history.design().iter().flat_map(|design| &design.policies).chain(history.header.policies.keys())
            {
                sources
                    .policies
                    .insert(rename(policy), history.header.policies.get(policy).cloned().unwrap_or_default());
            }
            let open = open_layouts(history);
            let mut scenes = Scenes::of(history);
            for (entries, attempts) in [(&history.trials, &mut sources.trials), (&history.voids, &mut sources.voids)] {
                attempts.extend(entries.iter().map(|entry| {
                    let scene = scenes.of_trial(entry);
                    let (origin, _) = origins.insert_full(scene.origin);
                    Attempt {
                        entry: Entry { policy: rename(&entry.policy), ..entry.clone() },
                        study: Some(index),
                        scene: Some(scene),
                        progress: entry.progress().filter(|_| has_milestones),
                        layout: Some(scene.layout.wrapping_add(origin * Plan::MAX_TRIALS)),
                        setting: scene.setting.into(),
                        is_in_open_layout: open.contains(&(&entry.policy, entry.layout)),
                    }
                }));
            }
        }
        Self { studies, ..sources }
    }

    pub fn designs(&self) -> impl Iterator<Item = &Design> + Clone {
        self.studies.iter().filter_map(|study| study.history.design())
    }

    pub fn analysis(&self) -> Analysis<'_> {
        let tasks = self.designs().flat_map(|design| &design.tasks).map(String::as_str);
        let conditions = self.designs().flat_map(|design| &design.conditions).map(String::as_str);
        let policies = self.policies.keys().map(String::as_str);
        Analysis { rule: self.rule, names: [tasks.collect(), conditions.collect(), policies.collect()] }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.trials.iter().map(|trial| &trial.entry)
    }

    /// What the studies' plans have differently, in words.
    pub fn plan_differences(&self) -> Vec<String> {
        let mut planned = self.studies.iter().filter_map(|study| Some((&study.name, study.history.design()?)));
        let Some((first, ours)) = planned.next() else { return Vec::new() };
        let mut differences = Vec::new();
        for (other, theirs) in planned {
            for (study, names) in [(first, theirs.names_beyond(ours)), (other, ours.names_beyond(theirs))] {
                differences.extend(names.map(|(kind, name)| format!("only {study} has {kind}.{name}")));
            }
            differences
                .extend(ours.differing_keys(theirs).map(|key| {
                    format!("{key} is {} in {first} and {} in {other}", ours.shown(key), theirs.shown(key))
                }));
        }
        differences
    }
}

pub(super) fn check_join(studies: &[Source]) -> Result<(), JoinError> {
    let is_real = |study: &Source| study.history.design().is_some_and(|design| design.is_real);
    let identity = |Source { history, .. }: &Source| {
        let first = history.trials.first().map(|trial| serde_json::json!(trial.inference_ms));
        (history.header.began.clone(), history.header.secret, first)
    };
    for (index, study) in studies.iter().enumerate() {
        if let Some(copy) = studies[..index].iter().find(|earlier| identity(earlier) == identity(study)) {
            return Err(JoinError::Copies(copy.name.clone(), study.name.clone()));
        }
    }
    match studies.iter().find(|study| is_real(study)).zip(studies.iter().find(|study| !is_real(study))) {
        Some((real, other)) => Err(JoinError::RealAndNot(real.name.clone(), other.name.clone())),
        None => Ok(()),
    }
}

/// The names that cannot stand for one policy: two studies give it different settings, or both ran it in one layout.
fn ambiguous_policies(studies: &[Source]) -> HashSet<&String> {
    let mut ambiguous = HashSet::new();
    if studies.len() == 1 {
        return ambiguous;
    }
    let mut settings = HashMap::new();
    let mut trials = HashSet::new();
    for Source { history, .. } in studies {
        let mut scenes = Scenes::of(history);
        for trial in &history.trials {
            let Scene { origin, layout, .. } = scenes.of_trial(trial);
            if !trials.insert((&trial.task, &trial.condition, &trial.policy, origin, layout)) {
                ambiguous.insert(&trial.policy);
            }
        }
        for policy in HashSet::<_>::from_iter(history.trials.iter().map(|trial| &trial.policy)) {
            let own = history.design().map(|design| Vec::from_iter(design.settings_of("policies", policy)));
            if own.is_none() || settings.insert(policy, own.clone()).is_some_and(|earlier| earlier != own) {
                ambiguous.insert(policy);
            }
        }
    }
    ambiguous
}

/// For each trial of a study whose size was not fixed, whether its policy lacks a task or a condition in its layout.
fn open_sheet_layouts(sheet: &Spreadsheet) -> Vec<bool> {
    let mut cells: HashMap<_, HashSet<_>> = HashMap::new();
    let mut counts: HashMap<_, usize> = HashMap::new();
    for trial in sheet.trials.iter().filter(|_| sheet.rule != Rule::Fixed) {
        cells.entry(&trial.policy).or_default().insert([&trial.task, &trial.condition]);
        *counts.entry((&trial.policy, trial.layout)).or_default() += 1;
    }
    let is_open = |policy, layout| counts.get(&(policy, layout)).is_some_and(|count| *count < cells[policy].len());
    sheet.trials.iter().map(|trial| is_open(&trial.policy, trial.layout)).collect()
}

/// Each policy and layout that lacks some of the planned tasks and conditions.
fn open_layouts(history: &History) -> HashSet<(&String, usize)> {
    let cells = history.design().map_or(0, |design| design.tasks.len() * design.conditions.len());
    let mut counts: HashMap<_, usize> = HashMap::new();
    for trial in &history.trials {
        *counts.entry((&trial.policy, trial.layout)).or_default() += 1;
    }
    counts.into_iter().filter(|(_, count)| *count < cells).map(|(key, _)| key).collect()
}
