//! Goal images.

use chanter_runtime::kinematics::Pose;
use chanter_runtime::{Image, seed};
use nalgebra::Vector3;

use crate::camera::{CameraSpec, View};
use crate::condition::{Condition, GoalImages};
use crate::objects::{BLOCK_SIZE, HOVER_HEIGHT};
use crate::posture::bearing;
use crate::scene::{Scene, WorldState};
use crate::task::TaskKind;

impl Scene {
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
