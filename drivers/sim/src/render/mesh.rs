//! Solids as convex faces.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use chanter_runtime::kinematics::Pose;
use nalgebra::{Point3, Vector3};

pub const SIDES: usize = 12;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Half extents.
    Box(Vector3<f64>),
    /// Along z.
    Cylinder { radius: f64, half_height: f64 },
}

static CIRCLE: LazyLock<[[f64; 2]; SIDES]> = LazyLock::new(|| {
    std::array::from_fn(|side| (TAU * side as f64 / SIDES as f64).sin_cos()).map(|(sin, cos)| [cos, sin])
});

impl Shape {
    pub fn half_extents(&self) -> Vector3<f64> {
        match *self {
            Self::Box(half) => half,
            Self::Cylinder { radius, half_height } => Vector3::new(radius, radius, half_height),
        }
    }

    /// Gives each face's corners and its outward unit normal, moved by `pose`.
    pub(super) fn for_each_face(&self, pose: &Pose, face: impl FnMut(&[Point3<f64>], Vector3<f64>)) {
        match self {
            Self::Box(half) => prism(&[[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]], half, pose, face),
            Self::Cylinder { .. } => prism(&CIRCLE, &self.half_extents(), pose, face),
        }
    }
}

/// `outline` runs anticlockwise.
fn prism<const N: usize>(
    outline: &[[f64; 2]; N],
    half: &Vector3<f64>,
    pose: &Pose,
    mut face: impl FnMut(&[Point3<f64>], Vector3<f64>),
) {
    let [bottom, top] = [-half.z, half.z].map(|z| outline.map(|[x, y]| pose * Point3::new(x * half.x, y * half.y, z)));
    let up = pose * Vector3::z();
    face(&top, up);
    face(&bottom, -up);
    for (this, next) in (0..N).map(|side| (side, (side + 1) % N)) {
        face(&[bottom[this], bottom[next], top[next], top[this]], (top[next] - top[this]).cross(&up).normalize());
    }
}
