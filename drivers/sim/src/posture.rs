//! How the tool is held over the table.

use chanter_runtime::Joints;
use chanter_runtime::kinematics::{Kinematics, Pose};
use nalgebra::{Point3, UnitQuaternion, Vector3};

/// Elbow up and wrist bent down: the branch that every tabletop pose is on.
const OVER_TABLE: Joints = [0.0, 1.5, -1.1, 0.0, 1.0, 0.0];

/// The direction from the base to a point, rad.
pub fn bearing(position: &Point3<f64>) -> f64 {
    position.y.atan2(position.x)
}

/// The joints that put the fingertips at `position`, with the fingers opening across the heading `yaw`.
///
/// The tool points straight down near the table. Higher up joint 5 cannot bend that far, so it leans outwards.
pub fn tool_at(kinematics: &Kinematics, position: &Point3<f64>, yaw: f64) -> Option<Joints> {
    let lean = 3.0 * (position.z - 0.04).max(0.0);
    let about_z = |angle: f64| UnitQuaternion::from_scaled_axis(Vector3::z() * angle);
    let rotation = about_z(bearing(position))
        * UnitQuaternion::from_scaled_axis(Vector3::y() * (std::f64::consts::PI - lean))
        * about_z(bearing(position) - yaw);
    let mut near = OVER_TABLE;
    (near[0], near[5]) = (bearing(position), bearing(position) - yaw);
    kinematics.solve(&Pose::from_parts(position.coords.into(), rotation), &near)
}
