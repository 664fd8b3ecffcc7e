//! One layout under one condition: everything about a trial that does not move.

use std::sync::Arc;

use chanter_runtime::kinematics::{Kinematics, Mount, Pose};
use chanter_runtime::{Envelope, JointState, Limits, seed};
use nalgebra::{Point3, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::condition::Condition;
use crate::layout::Layout;
use crate::objects::HOVER_HEIGHT;
use crate::posture::{bearing, tool_at};
use crate::render::Placard;
use crate::task::{Block, Task};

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

    /// Where a camera truly is. The overhead one stands beyond the table's far side and looks back at the arm; the
    /// wrist one looks past the fingertips.
    pub fn mount_from_camera(&self, mount: Mount) -> Pose {
        let condition = &self.condition;
        let (nominal, shift, turn_deg) = match mount {
            Mount::Base => {
                let overhead =
                    Pose::face_towards(&Point3::new(0.78, 0.0, 0.76), &Point3::new(0.25, 0.0, 0.17), &-Vector3::z());
                (overhead, condition.camera_shift, condition.camera_turn_deg)
            }
            Mount::Flange => (flange_from_wrist_camera(), 0.0, condition.wrist_camera_turn_deg),
        };
        let mut random = Pcg64::seed_from_u64(seed::derive(self.layout.seed, "camera", mount as u64));
        let [direction, axis] = [(); 2].map(|()| {
            let (z, around): (f64, f64) =
                (random.random_range(-1.0..1.0), random.random_range(0.0..std::f64::consts::TAU));
            let across = (1.0 - z * z).sqrt();
            Vector3::new(across * around.cos(), across * around.sin(), z)
        });
        nominal * Pose::new(direction * shift, axis * turn_deg.to_radians())
    }
}

pub(crate) fn flange_from_wrist_camera() -> Pose {
    Pose::face_towards(&Point3::new(-0.06, 0.0, 0.05), &Point3::new(0.0, 0.0, 0.2), &Vector3::x())
}
