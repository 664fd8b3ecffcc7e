//! The arm's units, which go no further than this crate.

use chanter_runtime::kinematics::{Model, Pose};
use chanter_runtime::{Dynamics, JOINTS, Joints};
use nalgebra::{Translation3, UnitQuaternion};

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

/// A pose as three frames have it: X and Y, Z and RX, and RY and RZ.
pub fn to_pose_pairs(pose: &Pose) -> [[i32; 2]; 3] {
    let (roll, pitch, yaw) = pose.rotation.euler_angles();
    let [x, y, z] = pose.translation.vector.map(to_micrometres).into();
    let [roll, pitch, yaw] = [roll, pitch, yaw].map(to_millidegrees);
    [[x, y], [z, roll], [pitch, yaw]]
}

pub fn from_pose_pairs([[x, y], [z, roll], [pitch, yaw]]: [[i32; 2]; 3]) -> Pose {
    let [roll, pitch, yaw] = [roll, pitch, yaw].map(from_millidegrees);
    let position = Translation3::from([x, y, z].map(from_micrometres));
    Pose::from_parts(position, UnitQuaternion::from_euler_angles(roll, pitch, yaw))
}

/// Each joint's torque for its motor's current, N·m/A: the products of the three factors in the vendor's pyAgxArm.
pub fn torque_constants(model: Model) -> Joints {
    match model {
        Model::Piper => [4.725, 4.725, 4.725, 0.7788, 0.7788, 0.7788],
        Model::PiperH => [4.725, 4.1344, 4.725, 1.2322, 1.2322, 1.2322],
        Model::PiperL => [4.725, 4.1344, 4.725, 0.7788, 0.7788, 0.7788],
        Model::PiperX => [4.725, 4.1344, 4.725, 1.2322, 0.7788, 0.7788],
    }
}

/// One motor's report.
#[derive(Clone, Copy, Debug)]
pub struct MotorReading {
    /// 0.001 rad/s.
    pub speed: i16,
    /// mA.
    pub current: i16,
}

/// Velocities and efforts in SI units. The gripper's effort is in 0.001 N·m.
pub fn to_dynamics(model: Model, motors: [Option<MotorReading>; JOINTS], gripper_effort: Option<i16>) -> Dynamics {
    let from_thousandths = |value: i16| f64::from(value) / 1000.0;
    let motors = motors.iter().all(Option::is_some).then(|| motors.map(|motor| motor.expect("all are there")));
    let constants = torque_constants(model);
    Dynamics {
        velocities: motors.map(|motors| motors.map(|motor| from_thousandths(motor.speed))),
        efforts: motors
            .map(|motors| std::array::from_fn(|joint| from_thousandths(motors[joint].current) * constants[joint])),
        gripper_effort: gripper_effort.map(from_thousandths),
    }
}
