//! The arm's units, which go no further than this crate.

use chanter_runtime::Joints;

pub fn to_millidegrees(radians: f64) -> i32 {
    (radians.to_degrees() * 1000.0).round() as i32
}

pub fn from_millidegrees(millidegrees: i32) -> f64 {
    (f64::from(millidegrees) / 1000.0).to_radians()
}

pub fn to_micrometres(metres: f64) -> i32 {
    (metres * 1e6).round() as i32
}

pub fn from_micrometres(micrometres: i32) -> f64 {
    f64::from(micrometres) / 1e6
}

/// Joints travel two to a frame.
pub fn joint_pair(joints: &Joints, pair: u8) -> [i32; 2] {
    [0, 1].map(|side| to_millidegrees(joints[usize::from(pair) * 2 + side]))
}

/// What a speed of 100% means for every joint, rad/s.
pub const FULL_SPEED: f64 = 3.0;
