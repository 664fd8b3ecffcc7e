//! From a velocity of the tool to one of the joints, calmly at singularities and limits.

use nalgebra::{Matrix6, Vector6};

use crate::kinematics::LEVER;
use crate::{Envelope, JOINTS, Jog, Joints, SERVO_PERIOD};

/// Directions in which the arm is less able than this are damped, m per rad.
const NEAR_SINGULAR: f64 = 0.04;
/// The weight of keeping the tool's orientation, once a joint is at its limit and something must give.
const TURNING_YIELDS: f64 = 0.1;
/// A joint this near its limit is left out of the motion, rad.
const AT_LIMIT: f64 = 0.01;
/// The arm stops if it cannot move within about 25 degrees of the way that is asked.
const LEAST_COSINE: f64 = 0.9;

/// The joints' next velocity, after `current`.
pub(crate) fn velocity(
    envelope: &Envelope,
    joints: &Joints,
    current: &Vector6<f64>,
    jog: &Jog,
    [linear, angular]: [f64; 2],
) -> Vector6<f64> {
    let (limits, ranges) = (&envelope.limits, envelope.kinematics.ranges());
    let twist =
        Vector6::from_fn(|axis, _| jog.twist[axis].clamp(-1.0, 1.0) * if axis < 3 { linear } else { angular * LEVER });
    let room = |joint: usize, speed: f64| {
        if speed > 0.0 { ranges[joint].end() - joints[joint] } else { joints[joint] - ranges[joint].start() }
    };

    let mut jacobian = envelope.kinematics.jacobian(joints);
    let mut wanted = damped(&jacobian, &twist);
    let is_turning = twist.rows(3, 3).norm() > 0.0;
    for round in 0..JOINTS {
        let Some(stuck) =
            (0..JOINTS).find(|joint| wanted[*joint].abs() > 1e-9 && room(*joint, wanted[*joint]) < AT_LIMIT)
        else {
            break;
        };
        jacobian.column_mut(stuck).fill(0.0);
        if round == 0 && !is_turning {
            jacobian.rows_mut(3, 3).scale_mut(TURNING_YIELDS);
        }
        wanted = damped(&jacobian, &twist);
    }

    // Slow down smoothly as the motion that is possible turns away from the one that is asked.
    let achieved = jacobian * wanted;
    let cosine = achieved.dot(&twist) / (achieved.norm() * twist.norm()).max(1e-12);
    let mut scale = (2.0 * (cosine - LEAST_COSINE) / (1.0 - LEAST_COSINE)).clamp(0.0, 1.0);
    for (joint, speed) in wanted.iter().enumerate().filter(|(_, speed)| speed.abs() > 1e-9) {
        let can_brake_from = (limits.acceleration * room(joint, *speed).max(0.0)).sqrt();
        scale = scale.min(can_brake_from.min(limits.speed) / speed.abs());
    }
    // The guard brakes each joint by itself, which would swing the tool, so come up to a boundary slowly.
    let stops_in_time = |scale: f64| {
        let seconds = wanted.amax() * scale / limits.acceleration + 2.0 * SERVO_PERIOD.as_secs_f64();
        envelope.nearly_contains(&(Vector6::from(*joints) + wanted * scale * seconds).into())
    };
    if envelope.nearly_contains(joints) {
        scale = (0..8).map(|tries| scale * 0.7_f64.powi(tries)).find(|scale| stops_in_time(*scale)).unwrap_or(0.0);
    }
    // All joints change speed together, or the tool would leave its line.
    let change = wanted * scale - current;
    current + change * (limits.acceleration * SERVO_PERIOD.as_secs_f64() / change.amax()).min(1.0)
}

/// Least squares, in which a direction's gain falls back to zero as it becomes singular.
fn damped(jacobian: &Matrix6<f64>, twist: &Vector6<f64>) -> Vector6<f64> {
    let squares = jacobian.tr_mul(jacobian).symmetric_eigen();
    let along = squares.eigenvectors.tr_mul(&jacobian.tr_mul(twist));
    squares.eigenvectors * along.zip_map(&squares.eigenvalues, |part, square| part / square.max(NEAR_SINGULAR.powi(2)))
}
