//! A study's frozen plan.

use chanter_input::{BadInput, Parsed};
use chanter_policies::sha256;
use chanter_runtime::ArmKind;
use chanter_sim::{Condition, GoalImages};
use chanter_trials::{Design, History, Judging, Planned};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::layouts;
use crate::attempt::Attempt;
use crate::launch::{Launch, PolicyKind, PolicySetup};

/// Limits that rule a scene out are reported before the study if it is one of these, or else when it comes up.
const SCENES_CHECKED_FIRST: usize = 500;

/// Refuses a study that could not be run, or whose conditions would not be what their names say.
pub fn check(launch: &Launch) -> Parsed<()> {
    launch.require_work()?;
    check_conditions(launch)?;
    let distinct = launch.plan.trials().filter(|trial| trial.condition == 0 && trial.policy == 0);
    for trial in distinct.take(SCENES_CHECKED_FIRST) {
        Attempt::new(launch, trial).setup.scene()?;
    }
    if launch.judging == Judging::Operator {
        for task in 0..launch.tasks.len() {
            for policy in 0..launch.policies.len() {
                check_for_operator(&Attempt::new(launch, Planned { task, condition: 0, policy, layout: 0 }))?;
            }
        }
    }
    Ok(())
}

/// The plan for a new study. `arm` is what answers on a bus outside this process.
pub fn freeze(launch: &Launch, arm: ArmKind) -> Design {
    with_settings(launch, arm, launch.settings_in_effect())
}

/// The launch file's plan, in the terms in which an earlier study froze its own.
pub fn in_terms_of(history: &History, launch: &Launch, arm: ArmKind) -> Design {
    let settings = if history.is_format_2 { launch.typed_settings.clone() } else { launch.settings_in_effect() };
    let mut design = with_settings(launch, arm, settings);
    // A bundle may since have been replaced by a newer format of itself.
    for (name, policy) in &launch.policies {
        let key = bundle_key(name);
        if let Some(learned) = policy.learned()
            && let Some(setting) = history.design().and_then(|frozen| frozen.settings.get(&key))
            && let Some(hash) = setting.as_str().and_then(|text| text.strip_prefix("SHA-256 "))
            && learned.bundle.stands_for(hash)
        {
            design.settings.insert(key, setting.clone());
        }
    }
    with_hash(design)
}

/// What `design` changes or removes of a study's frozen plan, in words.
pub fn changes_beyond_additions(frozen: &Design, design: &Design) -> Vec<String> {
    // These come into effect only with a new condition or a new policy, which the earlier trials did not have.
    let was_rephrased = frozen.settings.iter().any(|(key, value)| {
        key.starts_with("conditions.") && (key.ends_with(".language") || (key.ends_with(".rephrased") && value == true))
    });
    frozen.changes_beyond_additions(design, |key| match key.split('.').collect::<Vec<_>>()[..] {
        ["tasks", _, "rephrasings"] => !was_rephrased,
        ["tasks", _, "goal", _] | ["recording", _] => true,
        _ => false,
    })
}

fn with_settings(launch: &Launch, arm: ArmKind, mut settings: IndexMap<String, Value>) -> Design {
    let rig = match arm {
        _ if launch.is_rehearsal() => "rehearsal",
        _ if launch.is_simulated() => "simulated",
        ArmKind::Real if !launch.arm.bus.is_in_process() => "real",
        _ => "emulated",
    };
    let is_real = rig == "real";
    settings.insert("rig".into(), json!(rig));
    // A bundle, a bank or a goal image may move, but not change.
    for (name, policy) in &launch.policies {
        if let PolicyKind::Custom(custom) = &policy.kind {
            settings.insert(format!("policies.{name}.version"), json!(custom.version));
        }
        if let Some(learned) = policy.learned() {
            settings.retain(|key, _| {
                ![format!("policies.{name}.server"), format!("policies.{name}.certificates")].contains(key)
            });
            settings.insert(bundle_key(name), json!(format!("SHA-256 {}", learned.bundle.hash())));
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
    with_hash(Design {
        tasks: launch.tasks.keys().cloned().collect(),
        conditions: launch.conditions.keys().cloned().collect(),
        policies: launch.policies.keys().cloned().collect(),
        layouts: plan.layouts,
        batch: plan.batch,
        seed: plan.seed,
        stopping: plan.stopping,
        judging: launch.judging,
        is_real,
        settings,
        hash: String::new(),
    })
}

fn check_for_operator(attempt: &Attempt) -> Parsed<()> {
    let scene = attempt.setup.scene()?;
    attempt.motion(scene.as_ref())?;
    layouts::markers(&attempt.setup)?;
    if attempt.setup.start(scene.as_ref()).is_none() {
        return Err(BadInput(format!(
            "the task `{}` has no start, which each trial needs. Move the arm there, and copy the joints and the gripper \
             from `chanter arm status --json` into start = [...]",
            attempt.setup.task_name
        )));
    }
    Ok(())
}

fn bundle_key(policy: &str) -> String {
    format!("policies.{policy}.bundle")
}

fn with_hash(design: Design) -> Design {
    let design = Design { hash: String::new(), ..design };
    Design { hash: sha256(json!(design).to_string().as_bytes()), ..design }
}

/// Refuses a condition that rephrases the instruction if a policy never reads it, since that policy would seem robust.
pub fn check_language(launch: &Launch) -> Parsed<()> {
    let rephrased = launch.conditions.iter().find(|(_, condition)| condition.rephrased);
    let unread = launch.policies.iter().find(|(_, policy)| !policy.goal_cameras().is_empty());
    let Some(((condition, _), (policy, _))) = rephrased.zip(unread) else { return Ok(()) };
    Err(BadInput(format!(
        "{}: the condition `{condition}` rephrases the instruction, and the policy `{policy}` reads none, so it would \
         seem robust to that. Remove one of them, or run them in separate studies and join those with `chanter report A B`",
        launch.path.display()
    )))
}

fn check_conditions(launch: &Launch) -> Parsed<()> {
    for (name, condition) in &launch.conditions {
        let Condition { setup, noise, rephrased, rephrasing, start_shift_deg, .. } = condition.clone();
        let by_software =
            Condition { setup: setup.clone(), noise, rephrased, rephrasing, start_shift_deg, ..Condition::default() };
        let takes_no_goal = |policy: &PolicySetup| policy.learned().is_some() && policy.goal_cameras().is_empty();
        let is_goal_unused = launch.policies.values().all(takes_no_goal);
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
