//! A study's frozen plan, and the folder in which it begins or goes on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use chanter_drivers::sim::{Condition, GoalImages};
use chanter_policies::{Method, sha256};
use chanter_trials::{Design, Entry, History, Judging, LEDGER_FILE, Ledger, Planned, Schedule};
use indexmap::IndexMap;
use serde_json::json;

use crate::attempt::Attempt;
use crate::launch::{Launch, PolicyKind};
use crate::output::RunFolder;
use crate::policy::Description;
use crate::{BadInput, blinding};

/// Limits that rule a scene out are reported before the study if it is one of these, or else when it comes up.
const SCENES_CHECKED_FIRST: usize = 500;

/// Refuses a study that could not be run, or whose conditions would not be what their names say.
pub fn design(launch: &Launch) -> Result<Design, BadInput> {
    check_conditions(launch)?;
    let distinct = launch.plan.trials().filter(|trial| (trial.condition, trial.policy) == (0, 0));
    distinct.take(SCENES_CHECKED_FIRST).try_for_each(|trial| Attempt::new(launch, trial).stage.scene().map(drop))?;
    if launch.judging == Judging::Operator {
        for (task, policy) in
            (0..launch.tasks.len()).flat_map(|task| (0..launch.policies.len()).map(move |policy| (task, policy)))
        {
            let attempt = Attempt::new(launch, Planned { task, condition: 0, policy, layout: 0 });
            let scene = attempt.stage.scene()?;
            attempt.assignment(&scene)?;
            super::layouts::markers(&attempt.stage)?;
            attempt.stage.start(&scene).ok_or_else(|| {
                let advice = "Move the arm there, and copy the joints and the gripper from `chanter arm status --json` into start = [...]";
                BadInput(format!("the task `{}` has no start, which each trial needs. {advice}", attempt.stage.task.0))
            })?;
        }
    }

    let mut settings = launch.settings.clone();
    settings.insert("rig".into(), json!(if launch.is_simulated() { "simulated" } else { "real" }));
    // A bundle, a bank or a goal image may move, but not change.
    for (name, policy) in &launch.policies {
        if let PolicyKind::Learned { bundle, .. } = &policy.kind {
            settings.retain(|key, _| {
                ![format!("policies.{name}.server"), format!("policies.{name}.certificates")].contains(key)
            });
            settings.insert(bundle_key(name), json!(format!("SHA-256 {}", bundle.hash())));
        }
        if let Some(novelty) = &policy.novelty {
            settings.insert(format!("policies.{name}.novelty.bank"), json!(format!("SHA-256 {}", novelty.bank.hash)));
            settings.swap_remove(&format!("policies.{name}.novelty.encoder"));
        }
    }
    for (name, task) in &launch.tasks {
        for (camera, image) in
            launch.cameras.keys().zip(&task.goal).filter_map(|(camera, image)| Some((camera, image.as_ref()?)))
        {
            settings.insert(format!("tasks.{name}.goal.{camera}"), json!(format!("SHA-256 {}", sha256(&image.rgb))));
        }
        let subgoals = Vec::from_iter(task.subgoals.iter().flatten().flatten().map(|image| sha256(&image.rgb)));
        if !subgoals.is_empty() {
            settings.insert(format!("tasks.{name}.subgoals"), json!(subgoals));
        }
    }
    settings.sort_keys();
    let plan = launch.plan;
    Ok(with_hash(Design {
        tasks: launch.tasks.keys().cloned().collect(),
        conditions: launch.conditions.keys().cloned().collect(),
        policies: launch.policies.keys().cloned().collect(),
        layouts: plan.layouts,
        batch: plan.batch,
        seed: plan.seed,
        stopping: plan.stopping,
        judging: launch.judging,
        is_real: !launch.is_simulated(),
        settings,
        hash: String::new(),
    }))
}

fn bundle_key(policy: &str) -> String {
    format!("policies.{policy}.bundle")
}

fn with_hash(design: Design) -> Design {
    let design = Design { hash: String::new(), ..design };
    Design { hash: sha256(json!(design).to_string().as_bytes()), ..design }
}

/// `design`, but with the hash that `frozen` has for each bundle that has since been replaced by a newer format of it.
fn with_earlier_bundles(launch: &Launch, design: &Design, frozen: &Design) -> Design {
    let mut design = design.clone();
    for (name, policy) in &launch.policies {
        let key = bundle_key(name);
        if let PolicyKind::Learned { bundle, .. } = &policy.kind
            && let Some(setting) = frozen.settings.get(&key)
            && setting
                .as_str()
                .and_then(|text| text.strip_prefix("SHA-256 "))
                .is_some_and(|hash| bundle.stands_for(hash))
        {
            design.settings.insert(key, setting.clone());
        }
    }
    with_hash(design)
}

fn check_conditions(launch: &Launch) -> Result<(), BadInput> {
    for (name, condition) in &launch.conditions {
        let Condition { setup, noise, rephrased, rephrasing, start_shift_deg, .. } = condition.clone();
        let by_software =
            Condition { setup: setup.clone(), noise, rephrased, rephrasing, start_shift_deg, ..Condition::default() };
        let is_goal_unused =
            launch.policies.values().all(|policy| matches!(policy.kind.method(), Some(Method::Vla(_))));
        let problem = if condition.goal_images != GoalImages::Own && is_goal_unused {
            "changes the goal images, which a VLA is never shown. Remove it"
        } else if !launch.sees_simulation() && *condition != by_software {
            "changes what only the simulator can, and this rig has real cameras. Say what the operator is to do, as setup = \"...\""
        } else if launch.judging == Judging::Simulator
            && setup.is_some()
            && *condition == (Condition { setup, ..Condition::default() })
        {
            "has only a setup, which needs an operator. Give it a key such as distractors = 4, or set trials.judge = \"operator\""
        } else {
            continue;
        };
        return Err(BadInput(format!("{}: the condition `{name}` {problem}", launch.path.display())));
    }
    Ok(())
}

/// Where a study is to be, before anything has been written.
pub struct Venue<'a> {
    pub launch: &'a Launch,
    pub design: Design,
    pub folder: RunFolder,
    /// If it is being resumed.
    ledger: Option<Ledger>,
}

pub struct Study<'a> {
    pub launch: &'a Launch,
    pub design: Design,
    pub folder: RunFolder,
    pub ledger: Ledger,
}

impl<'a> Venue<'a> {
    pub fn find(launch: &'a Launch, design: Design, asked: Option<&Path>) -> Result<Self> {
        let begun = asked.map_or_else(
            || unfinished(launch, &design),
            |folder| Vec::from_iter(folder.join(LEDGER_FILE).exists().then(|| folder.into())),
        );
        for folder in begun {
            let Some(ledger) = Ledger::resume(&folder).map_err(BadInput)? else {
                if asked.is_some() || design.judging == Judging::Operator {
                    bail!("another Chanter is running the study in {}", folder.display());
                }
                continue;
            };
            let frozen = ledger.history.design.as_ref();
            let design = frozen.map_or(design.clone(), |frozen| with_earlier_bundles(launch, &design, frozen));
            let changes =
                frozen.map_or(vec!["it was begun before plans were frozen".into()], |frozen| frozen.changes(&design));
            if !changes.is_empty() {
                let (place, changes) = (folder.display(), changes.join("; "));
                bail!(BadInput(format!(
                    "the study in {place} has another plan, and nothing is overwritten: {changes}. Change that back, or give --out a new folder"
                )));
            }
            tracing::info!("going on with {}, which has {} trials", folder.display(), ledger.history.trials.len());
            return Ok(Self { launch, design, folder: RunFolder::continuing(folder), ledger: Some(ledger) });
        }
        Ok(Self { launch, design, folder: RunFolder::choose(asked, &launch.path)?, ledger: None })
    }

    pub fn trials_done(&self) -> usize {
        self.ledger.as_ref().map_or(0, |ledger| ledger.history.trials.len())
    }

    /// Freezes the plan, if this is the study's beginning.
    pub fn open(self, policies: &[Description]) -> Result<Study<'a>> {
        let Self { launch, design, folder, ledger } = self;
        folder.make()?;
        let header = json!({
            "launch": launch.text,
            "overrides": launch.overrides,
            "chanter": env!("CARGO_PKG_VERSION"),
            "began": blinding::now(),
            "design": design,
            "policies": IndexMap::<_, _>::from_iter(launch.policies.keys().zip(policies)),
        });
        let ledger =
            ledger.map_or_else(|| Ledger::create(folder.path(), &header), Ok).map_err(|problem| anyhow!(problem))?;
        Ok(Study { launch, design, folder, ledger })
    }
}

/// This launch file's studies under `runs/` that may be the one that is meant, newest first. An operator's is days of
/// work, so a change to its plan is reported; a simulated one with another plan is simply another study.
fn unfinished(launch: &Launch, design: &Design) -> Vec<PathBuf> {
    let stem = format!("{}-", launch.path.file_stem().unwrap_or_default().display());
    let is_own = |name: &str| {
        name.strip_prefix(&stem)
            .is_some_and(|time| time.len() >= 15 && time.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
    };
    let entries = fs::read_dir("runs").into_iter().flatten().flatten();
    let mut folders: Vec<_> =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_own)).map(|entry| entry.path()).collect();
    folders.sort_by(|a, b| b.cmp(a));
    let mut candidates = Vec::from_iter(folders.into_iter().filter_map(|folder| {
        let history = History::read(&folder).ok()?;
        let frozen = history.design.as_ref()?;
        let is_same = frozen.hash == with_earlier_bundles(launch, design, frozen).hash;
        let is_begun = [frozen, design].map(|one| (one.judging, one.is_real))
            == [(Judging::Operator, design.is_real); 2]
            && history.attempts > 0;
        ((is_same || is_begun) && Schedule::after(frozen, &history).left().next().is_some())
            .then_some((!is_same, folder))
    }));
    candidates.sort_by_key(|(is_other, _)| *is_other);
    candidates.into_iter().map(|(_, folder)| folder).collect()
}

impl Study<'_> {
    pub fn append(&mut self, entry: Entry) -> Result<()> {
        self.ledger.append(entry).map_err(|problem| anyhow!(problem))
    }
}
