//! One policy on one task, under one condition, in one layout.

use std::sync::Arc;

use chanter_drivers::sim::{Condition, Scene, Task, TaskKind};
use chanter_runtime::kinematics::{JointZero, Kinematics};
use chanter_runtime::{Assignment, Envelope, Goal, seed};
use chanter_trials::Planned;
use serde_json::json;

use crate::BadInput;
use crate::launch::{CameraSource, Launch, PolicySetup, TaskSetup};
use crate::policy::Description;

/// Each part comes with its name.
pub struct Attempt<'a> {
    pub launch: &'a Launch,
    pub policy: (&'a String, &'a PolicySetup),
    pub task: (&'a String, &'a TaskSetup),
    pub condition: (&'a String, &'a Condition),
    pub layout: usize,
    layout_seed: u64,
}

impl<'a> Attempt<'a> {
    pub fn new(launch: &'a Launch, planned: Planned) -> Self {
        let listed = "the plan indexes the launch file's lists";
        Self {
            launch,
            policy: launch.policies.get_index(planned.policy).expect(listed),
            task: launch.tasks.get_index(planned.task).expect(listed),
            condition: launch.conditions.get_index(planned.condition).expect(listed),
            layout: planned.layout,
            layout_seed: planned.layout_seed,
        }
    }

    /// Refused if the limits rule the simulated task out, which would otherwise count against the policy.
    pub fn scene(&self) -> Result<Scene, BadInput> {
        let (limits, task) = (&self.launch.limits, self.task.1.task);
        let scene = Scene::new(simulated_kinematics(self.launch), task, self.condition.1.clone(), self.layout_seed);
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

    pub fn assignment(&self, scene: &Scene) -> Result<Assignment, BadInput> {
        let (task, policy) = (self.task.1, self.policy.1);
        let images = self.launch.cameras.values().zip(&task.goal).map(|(camera, given)| match &camera.source {
            CameraSource::Sim(spec) => Some(scene.goal_image(spec)),
            CameraSource::RealSense(_) => given.clone(),
        });
        let instruction = task.instruction(scene.block, self.condition.1, seed::derive(self.layout_seed, "wording", 0));
        let goal = Goal { instruction, images: images.collect() };
        let needed = self
            .launch
            .cameras
            .keys()
            .zip(&goal.images)
            .enumerate()
            .filter(|(index, _)| policy.goal_cameras().contains(index));
        if let Some((_, (camera, _))) = needed.into_iter().find(|(_, (_, image))| image.is_none()) {
            return Err(BadInput(format!(
                "the policy `{}` needs a goal image for the camera `{camera}`. Set the goal up, save the views with \
                 `chanter doctor {} --snapshots goal`, and add goal.{camera} = \"goal/{camera}.png\" under [tasks.{}]",
                self.policy.0,
                self.launch.path.display(),
                self.task.0
            )));
        }
        let seed = seed::derive(self.layout_seed, "policy", 0);
        Ok(Assignment {
            goal: Arc::new(goal),
            seed,
            ticks: task.ticks,
            delay: policy.delay,
            timeout: policy.timeout,
            pacing: policy.pacing,
        })
    }

    /// What a recording needs, beside the launch file, to be reproduced.
    pub fn context(&self, policy: &Description, executor: &str) -> serde_json::Value {
        json!({
            "executor": executor,
            "policy": {"name": self.policy.0, "settings": policy},
            "task": {"name": self.task.0, "settings": self.task.1.task},
            "condition": {"name": self.condition.0, "settings": self.condition.1},
            "seed": self.launch.plan.seed,
            "layout": self.layout,
        })
    }
}

/// The first layout under a condition, for commands that have no task.
pub fn idle_scene(launch: &Launch, condition: &Condition) -> Scene {
    let task = Task { kind: TaskKind::Reach, tolerance: 0.0, block: None };
    Scene::new(simulated_kinematics(launch), task, condition.clone(), launch.plan.layout_seed(0))
}

fn simulated_kinematics(launch: &Launch) -> Kinematics {
    Kinematics::new(launch.arm.model, JointZero::Current)
}
