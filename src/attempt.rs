//! One policy on one task, under one condition, in one layout.

use std::sync::Arc;

use chanter_drivers::sim::{Condition, Scene, Task, TaskKind};
use chanter_runtime::kinematics::{JointZero, Kinematics};
use chanter_runtime::{Assignment, Envelope, Goal, JointState, seed};
use chanter_trials::Planned;
use serde_json::json;

use crate::BadInput;
use crate::launch::{CameraSource, Launch, PolicySetup, TaskSetup};
use crate::policy::Description;

/// A task under a condition, in one layout. Each part comes with its name.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub launch: &'a Launch,
    pub task: (&'a String, &'a TaskSetup),
    pub condition: (&'a String, &'a Condition),
    pub layout: usize,
}

pub struct Attempt<'a> {
    pub stage: Stage<'a>,
    pub policy: (&'a String, &'a PolicySetup),
}

const LISTED: &str = "the index is into the launch file's list";

impl<'a> Stage<'a> {
    pub fn new(launch: &'a Launch, task: usize, condition: usize, layout: usize) -> Self {
        let (task, condition) = (launch.tasks.get_index(task), launch.conditions.get_index(condition));
        Self { launch, task: task.expect(LISTED), condition: condition.expect(LISTED), layout }
    }

    pub fn in_layout(self, layout: usize) -> Self {
        Self { layout, ..self }
    }

    pub fn seed(&self) -> u64 {
        self.launch.plan.layout_seed(self.layout)
    }

    pub fn instruction(&self) -> String {
        let (task, choice) = (self.task.1, seed::derive(self.seed(), "wording", 0));
        task.instruction(task.task.block_in(self.seed()), self.condition.1, choice)
    }

    /// Where a motion begins, if the scene or the task says.
    pub fn start(&self, scene: &Scene) -> Option<JointState> {
        if self.launch.sees_simulation() {
            return Some(scene.layout.start);
        }
        let envelope = Envelope { kinematics: scene.kinematics.clone(), limits: self.launch.limits.clone() };
        self.task.1.start.map(|usual| self.condition.1.shift_start(usual, self.seed(), &envelope))
    }

    /// The same, unless the arm is simulated and so there already. A real one is wherever it was left.
    pub fn way_to_start(&self, scene: &Scene) -> Option<JointState> {
        self.start(scene).filter(|_| !self.launch.is_simulated())
    }

    /// Adds what a recording needs, beside the launch file, to be reproduced.
    pub fn describe(&self, context: &mut serde_json::Value) {
        context["task"] = json!({"name": self.task.0, "settings": self.task.1.task});
        context["condition"] = json!({"name": self.condition.0, "settings": self.condition.1});
        context["seed"] = json!(self.launch.plan.seed);
        context["layout"] = json!(self.layout);
    }

    /// Refused if the limits rule the simulated task out, which would otherwise count against the policy.
    pub fn scene(&self) -> Result<Scene, BadInput> {
        let (limits, task) = (&self.launch.limits, self.task.1.task);
        let scene = Scene::new(simulated_kinematics(self.launch), task, self.condition.1.clone(), self.seed());
        let (envelope, layout) =
            (Envelope { kinematics: scene.kinematics.clone(), limits: limits.clone() }, &scene.layout);
        // Only a move towards a boundary is refused, so look both ways.
        let mut reachable = envelope
            .check_path(&layout.start.joints, &layout.goal.joints)
            .and(envelope.check_path(&layout.goal.joints, &layout.start.joints));
        if !matches!(task.kind, TaskKind::Reach | TaskKind::GoTo)
            && limits.table_height.max(limits.workspace_min[2]) > 0.004
        {
            reachable = Err("the tool could not get down to the blocks".into());
        }
        match reachable {
            Err(obstacle) if self.launch.is_simulated() => Err(BadInput(format!(
                "[limits] rule out layout {} of the task `{}`: {obstacle}. Widen them",
                self.layout, self.task.0
            ))),
            _ => Ok(scene),
        }
    }
}

impl<'a> Attempt<'a> {
    pub fn new(launch: &'a Launch, planned: Planned) -> Self {
        let stage = Stage::new(launch, planned.task, planned.condition, planned.layout);
        Self { stage, policy: launch.policies.get_index(planned.policy).expect(LISTED) }
    }

    pub fn assignment(&self, scene: &Scene) -> Result<Assignment, BadInput> {
        let (Stage { launch, task: (task_name, task), .. }, policy) = (self.stage, self.policy.1);
        let views = |given: &Vec<Option<_>>, stage: usize| {
            let views = launch.cameras.values().zip(given).map(|(camera, given)| match &camera.source {
                CameraSource::Sim(spec) => {
                    Some(scene.goal_image(spec, (stage + 1) as f64 / (task.subgoals.len() + 1) as f64))
                }
                CameraSource::RealSense(_) => given.clone(),
            });
            views.collect()
        };
        let subgoals = task.subgoals.iter().enumerate().map(|(stage, given)| views(given, stage)).collect();
        let goal =
            Goal { instruction: self.stage.instruction(), images: views(&task.goal, task.subgoals.len()), subgoals };
        let needed = launch
            .cameras
            .keys()
            .zip(&goal.images)
            .enumerate()
            .filter(|(index, _)| policy.goal_cameras().contains(index));
        if let Some((_, (camera, _))) = needed.into_iter().find(|(_, (_, image))| image.is_none()) {
            return Err(BadInput(format!(
                "the policy `{}` needs a goal image for the camera `{camera}`. Set the goal up, save the views with \
                 `chanter episodes goal {} goal`, and add goal.{camera} = \"goal/{camera}.png\" under [tasks.{}]",
                self.policy.0,
                launch.path.display(),
                task_name
            )));
        }
        let seed = seed::derive(self.stage.seed(), "policy", 0);
        Ok(Assignment {
            goal: Arc::new(goal),
            seed,
            delay: policy.delay,
            timeout: policy.timeout,
            pacing: policy.pacing,
            ..Assignment::lasting(task.ticks)
        })
    }

    pub fn describe(&self, context: &mut serde_json::Value, policy: &Description, executor: &str) {
        context["executor"] = json!(executor);
        context["policy"] = json!({"name": self.policy.0, "settings": policy});
        self.stage.describe(context);
    }
}

/// The first layout under a condition, for commands that have no task.
pub fn idle_scene(launch: &Launch, condition: &Condition) -> Scene {
    let task = Task { kind: TaskKind::Reach, tolerance: 0.0, block: None };
    Scene::new(simulated_kinematics(launch), task, condition.clone(), launch.plan.layout_seed(0))
}

pub fn simulated_kinematics(launch: &Launch) -> Kinematics {
    Kinematics::new(launch.arm.model, JointZero::Current)
}
