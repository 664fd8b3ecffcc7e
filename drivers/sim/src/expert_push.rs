//! How the expert does the `push_to` task.

use nalgebra::{Vector2, Vector6};

use crate::objects::BLOCK_SIZE;
use crate::posture::{bearing, tool_at};
use crate::pushing::{CONTACT, HEIGHT};
use crate::scene::{Scene, WorldState};

/// The furthest that the expert's fingers go in a tick, m.
const STEP: f64 = 0.01;
/// The share of what is left, of each kind of error, that the expert takes away in a tick.
const GAIN: f64 = 0.3;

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
