//! One policy on one task, under one condition, in one layout.

use std::sync::Arc;

use chanter_episodes::{Context, Named};
use chanter_input::{BadInput, Parsed};
use chanter_runtime::{Envelope, Goal, Image, JointState, Motion, seed};
use chanter_sim::{Condition, Scene, Task, TaskKind};
use chanter_trials::Planned;
use serde_json::json;

use crate::launch::{CameraSource, Launch, PolicySetup, TaskSetup};

const LISTED: &str = "the index is into the launch file's list";
/// The simulator needs some layout to draw, even if nothing is to be done in it.
const NO_TASK: Task = Task { kind: TaskKind::Reach, tolerance: 0.0, block: None };
/// The tool has to get this near the simulated table to touch a block, m.
const TOOL_CLEARANCE: f64 = 0.004;

/// A task under a condition, in one layout.
#[derive(Clone, Copy)]
pub(crate) struct TrialSetup<'a> {
    pub launch: &'a Launch,
    pub task_name: &'a str,
    pub task: &'a TaskSetup,
    pub condition_name: &'a str,
    pub condition: &'a Condition,
    pub layout: usize,
}

impl<'a> TrialSetup<'a> {
    pub fn new(launch: &'a Launch, task: usize, condition: usize, layout: usize) -> Self {
        let (task_name, task) = launch.tasks.get_index(task).expect(LISTED);
        let (condition_name, condition) = launch.conditions.get_index(condition).expect(LISTED);
        Self { launch, task_name, task, condition_name, condition, layout }
    }

    pub fn seed(&self) -> u64 {
        self.launch.plan.layout_seed(self.layout)
    }

    pub fn instruction(&self) -> String {
        let block = self.task.simulated.map(|task| task.block_in(self.seed()));
        self.task.instruction(block, self.condition, seed::derive(self.seed(), "wording", 0))
    }

    /// The pose at which a motion begins, if the simulated scene or the task gives one.
    pub fn start(&self, scene: Option<&Scene>) -> Option<JointState> {
        if self.launch.sees_simulation() {
            return scene.map(|scene| scene.layout.start);
        }
        let envelope = self.launch.nominal_envelope();
        self.task.start.map(|usual| self.condition.shift_start(usual, self.seed(), &envelope))
    }

    /// The pose to move to first. `None` in simulation, where the arm starts there.
    pub fn way_to_start(&self, scene: Option<&Scene>) -> Option<JointState> {
        self.start(scene).filter(|_| !self.launch.is_simulated())
    }

    /// Adds the task, the condition and the layout to an episode's context.
    pub fn describe(&self, context: &mut Context) {
        context.task = Some(Named { name: self.task_name.into(), settings: json!(self.task.simulated) });
        context.condition = Some(Named { name: self.condition_name.into(), settings: json!(self.condition) });
        context.seed = Some(self.launch.plan.seed);
        context.layout = Some(self.layout);
    }

    /// `None` on a rig with nothing simulated. Refuses a simulated task that the limits rule out, which would otherwise
    /// count against the policy.
    pub fn scene(&self) -> Parsed<Option<Scene>> {
        if !self.launch.uses_simulator() {
            return Ok(None);
        }
        let envelope = self.launch.nominal_envelope();
        let task = self.task.simulated.unwrap_or(NO_TASK);
        let scene = Scene::new(envelope.kinematics.clone(), task, self.condition.clone(), self.seed());
        match obstacle_in(&scene, &envelope).filter(|_| self.launch.is_simulated()) {
            Some(obstacle) => Err(BadInput(format!(
                "[limits] rule out layout {} of the task `{}`: {obstacle}. Widen them",
                self.layout, self.task_name
            ))),
            None => Ok(Some(scene)),
        }
    }

    /// The goal and the subgoals. Simulated cameras draw those that the task does not give, evenly spaced.
    pub fn goal(&self, scene: Option<&Scene>) -> Goal {
        let steps = self.task.subgoals.len() + 1;
        let views = |given: &[Option<Image>], step: usize| {
            let views = self.launch.cameras.values().zip(given).map(|(camera, given)| match (&camera.source, scene) {
                (CameraSource::Sim(spec), Some(scene)) if given.is_none() => {
                    Some(scene.goal_image(spec, step as f64 / steps as f64))
                }
                _ => given.clone(),
            });
            views.collect()
        };
        Goal {
            instruction: self.instruction(),
            images: views(&self.task.goal, steps),
            subgoals: self.task.subgoals.iter().zip(1..).map(|(given, step)| views(given, step)).collect(),
        }
    }
}

fn obstacle_in(scene: &Scene, envelope: &Envelope) -> Option<String> {
    let limits = &envelope.limits;
    let touches_blocks = !matches!(scene.task.kind, TaskKind::Reach | TaskKind::GoTo);
    if touches_blocks && limits.table_height.max(limits.workspace_min[2]) > TOOL_CLEARANCE {
        return Some("the tool could not get down to the blocks".into());
    }
    let start = &scene.layout.start.joints;
    let goal = &scene.layout.goal.joints;
    // Only a move towards a boundary is refused, so look both ways.
    envelope.check_path(start, goal).and(envelope.check_path(goal, start)).err().map(|obstacle| obstacle.to_string())
}

/// The first layout under a condition, for jobs that have no task.
pub(crate) fn idle_scene(launch: &Launch, condition: &Condition) -> Scene {
    Scene::new(launch.nominal_envelope().kinematics, NO_TASK, condition.clone(), launch.plan.layout_seed(0))
}

/// A policy in a [`TrialSetup`].
pub(crate) struct Attempt<'a> {
    pub setup: TrialSetup<'a>,
    pub policy_index: usize,
    pub policy_name: &'a str,
    pub policy: &'a PolicySetup,
}

impl<'a> Attempt<'a> {
    pub fn new(launch: &'a Launch, planned: Planned) -> Self {
        let setup = TrialSetup::new(launch, planned.task, planned.condition, planned.layout);
        let (policy_name, policy) = launch.policies.get_index(planned.policy).expect(LISTED);
        Self { setup, policy_index: planned.policy, policy_name, policy }
    }

    /// Refuses if the policy needs a goal image that the task does not give.
    pub fn motion(&self, scene: Option<&Scene>) -> Parsed<Motion> {
        let launch = self.setup.launch;
        let goal = self.setup.goal(scene);
        if let Some(missing) = self.policy.goal_cameras().iter().find(|camera| goal.images[**camera].is_none()) {
            let (camera, _) = launch.cameras.get_index(*missing).expect(LISTED);
            return Err(BadInput(format!(
                "the policy `{}` needs a goal image for the camera `{camera}`. Set the goal up, save the views with \
                 `chanter episodes goal {} goal`, and add goal.{camera} = \"goal/{camera}.png\" under [tasks.{}]",
                self.policy_name,
                launch.path.display(),
                self.setup.task_name
            )));
        }
        Ok(Motion {
            goal: Arc::new(goal),
            seed: seed::derive(self.setup.seed(), "policy", 0),
            delay: self.policy.delay,
            timeout: self.policy.timeout,
            pacing: self.policy.pacing,
            ..Motion::lasting(self.setup.task.ticks)
        })
    }
}
