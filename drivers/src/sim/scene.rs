//! One layout under one condition: everything about a trial that does not move.

use std::sync::Arc;

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{Envelope, Image, JointState, Limits, seed};
use nalgebra::{Point3, Vector3};

use super::camera::{CameraSpec, View};
use super::layout::{BLOCK_SIZE, HOVER_HEIGHT};
use super::posture::{bearing, tool_at};
use super::{Block, Condition, GoalImages, Layout, Placard, Task, TaskKind};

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
    /// The one that the task is about.
    pub block: Block,
}

impl Scene {
    pub fn new(kinematics: Kinematics, task: Task, condition: Condition, layout_seed: u64) -> Self {
        let mut layout = Layout::draw(layout_seed, task.kind, condition.distractors, &kinematics);
        let block = task.block_in(layout_seed);
        if task.kind.names_a_block() {
            let spot = layout.objects[block as usize].position();
            let over = tool_at(&kinematics, &Point3::new(spot.x, spot.y, HOVER_HEIGHT), bearing(&spot));
            layout.goal.joints = over.expect("blocks are put within reach");
        }
        let envelope = Envelope { kinematics: kinematics.clone(), limits: Limits::default() };
        layout.start = condition.shift_start(layout.start, layout_seed, &envelope);
        Self { kinematics, task, condition, layout, block }
    }

    /// What a camera would show with the task done, or with the arm and the block at `progress` along straight lines.
    pub fn goal_image(&self, camera: &CameraSpec, progress: f64) -> Image {
        if self.condition.goal_images == GoalImages::AnotherLayout {
            let condition = Condition { goal_images: GoalImages::Own, ..self.condition.clone() };
            let other = seed::derive(self.layout.seed, "another layout", 0);
            return Self::new(self.kinematics.clone(), self.task, condition, other).goal_image(camera, progress);
        }
        let mut objects: Vec<Pose> = self.layout.objects.iter().map(|object| object.base_from_object).collect();
        let (mut arm, block, pad) = (self.layout.goal, &mut objects[self.block as usize], self.layout.pad);
        if self.task.kind.has_pad() {
            (block.translation.x, block.translation.y) = (pad.x, pad.y);
        } else if self.task.kind == TaskKind::Pick {
            (block.translation.z, arm.gripper) = (HOVER_HEIGHT, BLOCK_SIZE);
        } else if self.task.kind == TaskKind::PushTo {
            // The fingers square it up as they push.
            *block = Pose::new(Vector3::new(pad.x, pad.y, block.translation.z), Vector3::z() * bearing(&pad));
        }
        if progress < 1.0 {
            *block = self.layout.objects[self.block as usize].base_from_object.lerp_slerp(block, progress);
            arm = self.layout.start.toward(&arm, progress);
        }
        let done = WorldState { arm, objects, placard: None };
        View::new(camera, self).draw(self, &done)
    }
}
