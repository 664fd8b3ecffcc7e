//! The layouts of the `push_to` task.
//!
//! The fingers start on the table, behind the block but to one side of the line along which it must go. They always
//! face away from the base.

use chanter_runtime::{Envelope, JointState};
use nalgebra::{Point3, Vector3};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::objects::{BLOCK_SIZE, in_sector};
use crate::physics::FINGER;
use crate::posture::{bearing, tool_at};

/// Of the fingertips, m.
pub const HEIGHT: f64 = 0.016;
/// Fingers held a little apart touch a block at two points, which keeps it from turning away, m.
const OPENING: f64 = 0.016;
/// From the middle of the block to the middle of fingers that touch it, m.
pub const CONTACT: f64 = BLOCK_SIZE / 2.0 + FINGER.data.0[0][0];

fn towards(angle: f64) -> Vector3<f64> {
    Vector3::new(angle.cos(), angle.sin(), 0.0)
}

/// The arm's start and goal, and the block's. `None` if the arm cannot get there.
pub fn draw(random: &mut Pcg64, envelope: &Envelope) -> Option<(JointState, JointState, Point3<f64>, Point3<f64>)> {
    let block = in_sector(random, 0.26..0.32, 0.45, 0.0..0.0);
    let [onward, behind] =
        [0.6, 0.8].map(|spread: f64| towards(bearing(&block) + random.random_range(-spread..spread)));
    let place = block + onward * random.random_range(0.08..0.13);
    let [start, goal] = [block - behind * random.random_range(0.07..0.09), place - towards(bearing(&place)) * CONTACT]
        .map(|spot| tool_at(&envelope.kinematics, &(spot + Vector3::z() * HEIGHT), bearing(&spot)))
        .map(|joints| {
            Some(JointState { joints: joints.filter(|joints| envelope.contains(joints))?, gripper: OPENING })
        });
    Some((start?, goal?, block, place))
}
