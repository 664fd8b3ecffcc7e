//! The things on the table.

use std::ops::Range;

use chanter_runtime::kinematics::Pose;
use nalgebra::Point3;
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::render::{Colour, Shape};

/// The edge of a block, m.
pub const BLOCK_SIZE: f64 = 0.035;
/// Of the fingertips when they travel over the blocks, m.
pub const HOVER_HEIGHT: f64 = 0.085;

#[derive(Clone, Debug)]
pub struct Object {
    pub shape: Shape,
    pub colour: Colour,
    pub base_from_object: Pose,
}

impl Object {
    pub fn position(&self) -> Point3<f64> {
        self.base_from_object.translation.vector.into()
    }
}

/// A point in front of the arm, up to `spread` radians to either side.
pub(crate) fn in_sector(random: &mut Pcg64, radii: Range<f64>, spread: f64, heights: Range<f64>) -> Point3<f64> {
    let (radius, angle) = (random.random_range(radii), random.random_range(-spread..spread));
    Point3::new(radius * angle.cos(), radius * angle.sin(), random.random_range(heights.start..=heights.end))
}
