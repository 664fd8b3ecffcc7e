//! The `push_to` task: its layouts, and how the expert does it.
//!
//! The fingers start on the table, behind the block but to one side of the line along which it must go. They always
//! face away from the base.

use chanter_runtime::{Envelope, JointState};
use nalgebra::{Point3, Vector2, Vector3, Vector6};
use rand::RngExt;
use rand_pcg::Pcg64;

use super::layout::{BLOCK_SIZE, in_sector};
use super::physics::FINGER;
use super::posture::{bearing, tool_at};
use super::scene::{Scene, WorldState};

/// Of the fingertips, m.
const HEIGHT: f64 = 0.016;
/// Fingers held a little apart touch a block at two points, which keeps it from turning away, m.
const OPENING: f64 = 0.016;
/// From the middle of the block to the middle of fingers that touch it, m.
const CONTACT: f64 = BLOCK_SIZE / 2.0 + FINGER.data.0[0][0];
/// The furthest that the expert's fingers go in a tick, m.
const STEP: f64 = 0.01;
/// The share of what is left, of each kind of error, that the expert takes away in a tick.
const GAIN: f64 = 0.3;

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

/// Lines the fingers up behind the block, then moves them as the block should move.
pub struct Push<'a> {
    scene: &'a Scene,
    /// Where the block will be once the arm has caught up with its commands.
    block: Vector2<f64>,
}

impl<'a> Push<'a> {
    pub fn new(scene: &'a Scene, world: &WorldState) -> Self {
        Self { scene, block: world.objects[0].translation.vector.xy() }
    }

    pub fn step(&mut self, joints: &Vector6<f64>) -> Vector6<f64> {
        let (kinematics, place) = (&self.scene.kinematics, self.scene.layout.pad.coords.xy());
        let tool = kinematics.base_from_tool(&(*joints).into()).translation.vector;
        let outward = self.block.normalize();
        let sideways = Vector2::new(-outward.y, outward.x);
        let (mut gap, aside) =
            ((self.block - tool.xy()).dot(&outward) - CONTACT, (self.block - tool.xy()).dot(&sideways));
        if gap < 0.0 && aside.abs() < BLOCK_SIZE {
            (self.block, gap) = (self.block - outward * gap, 0.0);
        }

        let (lined_up, touching) = ((1.3 - aside.abs() / 0.018).clamp(0.0, 1.0), (1.5 - gap / 0.012).clamp(0.0, 1.0));
        let left = place - self.block;
        let approach = outward * (gap - 0.025 * (1.0 - lined_up) + lined_up * left.dot(&outward).min(0.02))
            + sideways * aside * 1.5;
        let pushing = lined_up * touching;
        let shift = ((left + sideways * aside * 0.5) * pushing + approach * (1.0 - pushing)) * GAIN;
        let next = (tool.xy() + shift.cap_magnitude(STEP)).push(tool.z + (HEIGHT - tool.z) * 2.0 * GAIN).into();
        tool_at(kinematics, &next, bearing(&next)).map_or(Vector6::zeros(), |next| Vector6::from(next) - joints)
    }
}
