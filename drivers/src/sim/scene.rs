//! One layout under one condition: everything about a trial that does not move.

use std::sync::Arc;

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{Image, JointState, seed};

use super::camera::{CameraSpec, View};
use super::{Condition, GoalImages, Layout, Placard, Task, TaskKind};

/// Everything that does move.
#[derive(Clone, Debug)]
pub struct WorldState {
    pub arm: JointState,
    /// In the order of the layout's objects.
    pub objects: Vec<Pose>,
    pub placard: Option<MountedPlacard>,
}

/// A calibration board on the table or in the gripper. It is only drawn, and touches nothing.
#[derive(Clone, Debug)]
pub struct MountedPlacard {
    pub placard: Arc<Placard>,
    pub mount: Mount,
    pub mount_from_placard: Pose,
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub kinematics: Kinematics,
    pub task: Task,
    pub condition: Condition,
    pub layout: Layout,
}

impl Scene {
    pub fn new(kinematics: Kinematics, task: Task, condition: Condition, layout_seed: u64) -> Self {
        let layout = Layout::draw(layout_seed, condition.distractors, &kinematics);
        Self { kinematics, task, condition, layout }
    }

    /// What a camera would show with the task done.
    pub fn goal_image(&self, camera: &CameraSpec) -> Image {
        if self.condition.goal_images == GoalImages::AnotherLayout {
            let condition = Condition { goal_images: GoalImages::Own, ..self.condition.clone() };
            let other = seed::derive(self.layout.seed, "another layout", 0);
            return Self::new(self.kinematics.clone(), self.task, condition, other).goal_image(camera);
        }
        let mut objects: Vec<Pose> = self.layout.objects.iter().map(|object| object.base_from_object).collect();
        if self.task.kind != TaskKind::Reach {
            (objects[0].translation.x, objects[0].translation.y) = (self.layout.pad.x, self.layout.pad.y);
        }
        let done = WorldState { arm: self.layout.goal, objects, placard: None };
        View::new(camera, self).draw(self, &done)
    }
}
