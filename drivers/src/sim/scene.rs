//! One layout under one condition: everything about a trial that does not move.

use chanter_runtime::kinematics::{Kinematics, Pose};
use chanter_runtime::{Image, JointState, seed};

use super::camera::{CameraSpec, View};
use super::{Condition, GoalImages, Layout, Task, TaskKind};

/// Everything that does move.
#[derive(Clone, Debug)]
pub struct WorldState {
    pub arm: JointState,
    /// In the order of the layout's objects.
    pub objects: Vec<Pose>,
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

    /// What each camera would show with the task done.
    pub fn goal_images(&self, cameras: &[CameraSpec]) -> Vec<Image> {
        if self.condition.goal_images == GoalImages::AnotherLayout {
            let condition = Condition { goal_images: GoalImages::Own, ..self.condition.clone() };
            let other = seed::derive(self.layout.seed, "another layout", 0);
            return Self::new(self.kinematics.clone(), self.task, condition, other).goal_images(cameras);
        }
        let mut objects: Vec<Pose> = self.layout.objects.iter().map(|object| object.base_from_object).collect();
        if self.task.kind != TaskKind::Reach {
            (objects[0].translation.x, objects[0].translation.y) = (self.layout.pad.x, self.layout.pad.y);
        }
        let done = WorldState { arm: self.layout.goal, objects };
        cameras.iter().map(|camera| View::new(camera, self).draw(self, &done)).collect()
    }
}
