//! Forward kinematics against the vendor's SDK, and inverse against forward.

use chanter_runtime::Joints;
use chanter_runtime::kinematics::{JointZero, Kinematics, Model, Pose};
use nalgebra::{Rotation3, Vector3};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, from_value};

#[test]
fn the_flange_is_where_the_vendors_sdk_puts_it() {
    let vectors: Value = serde_json::from_str(include_str!("vectors/piper_fk.json")).unwrap();
    let cases = vectors["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 30);
    for case in cases {
        for (zero, key) in [(JointZero::Early, "dh_is_offset_0"), (JointZero::Current, "dh_is_offset_1")] {
            let flange =
                Kinematics::new(Model::Piper, zero).base_from_flange(&from_value(case["joints_rad"].clone()).unwrap());
            let [position, angles]: [[f64; 3]; 2] =
                ["xyz_mm", "rpy_deg"].map(|field| from_value(case[key][field].clone()).unwrap());
            assert!((flange.translation.vector * 1000.0 - Vector3::from(position)).amax() < 1e-5, "{case}");

            let [roll, pitch, yaw] = angles.map(f64::to_radians);
            let difference =
                flange.rotation.to_rotation_matrix().matrix() - Rotation3::from_euler_angles(roll, pitch, yaw).matrix();
            // There the SDK snaps its pitch to 90 degrees, by up to 0.81.
            let tolerance = if case[key]["gimbal_lock"] == true { 0.015 } else { 1e-6 };
            assert!(difference.amax() < tolerance, "{case}");
        }
    }
}

/// The poses are of `gripper_base` in the vendor's URDF files (agx_arm_urdf), worked out with SciPy: millimetres, and a
/// rotation vector. Our tables come from another of the vendor's sources, and the two differ by up to 0.26 mm.
#[test]
fn the_gripper_of_each_other_model_is_where_the_vendors_urdf_puts_it() {
    let poses = [[0.0; 6], [0.0, 1.6, -1.0, 1.2, 0.0, 0.0], [-0.9, 0.7, -2.1, -0.6, 1.1, 2.4]];
    let rolling = [[0.0, 1.4835, 0.0], [1.2237, 1.7887, 0.7154], [1.1335, -0.4045, 0.7665]];
    let pitching = [[0.0, 1.4837, 0.0], [0.0, -2.9995, 0.0], [-0.6181, -1.1705, 1.5865]];
    let expected = [
        (Model::PiperH, [[66.39, 0.0, 214.16], [364.38, 0.0, 250.61], [-110.98, 61.9, 628.75]], rolling),
        (Model::PiperL, [[73.06, 0.0, 227.59], [425.64, 0.0, 274.7], [-130.88, 91.26, 731.01]], rolling),
        (Model::PiperX, [[96.64, 0.0, 216.8], [279.75, 0.0, 180.97], [-170.51, 164.69, 686.82]], pitching),
    ];
    for (model, positions, rotations) in expected {
        for ((joints, position), rotation) in poses.iter().zip(positions).zip(rotations) {
            let theirs = Pose::new(Vector3::from(position) / 1000.0, rotation.into());
            let error = theirs.inverse() * Kinematics::new(model, JointZero::Current).base_from_flange(joints);
            assert!(error.translation.vector.norm() < 0.0003 && error.rotation.angle() < 2e-4, "{model} at {joints:?}");
        }
    }
}

#[test]
fn inverse_kinematics_finds_reachable_poses_from_nearby() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    for model in Model::ALL {
        let kinematics = Kinematics::new(model, JointZero::Current);
        let mut solved = 0;
        for _ in 0..1000 {
            let joints: Joints = kinematics.ranges().clone().map(|range| random.random_range(range));
            let wanted = kinematics.base_from_tool(&joints);
            if let Some(found) = kinematics.solve(&wanted, &joints.map(|angle| angle + random.random_range(-0.2..0.2)))
            {
                let error = wanted.inverse() * kinematics.base_from_tool(&found);
                assert!(error.translation.vector.norm() < 1e-5 && error.rotation.angle() < 1e-4);
                assert_eq!(kinematics.clamp(&found), found);
                solved += 1;
            }
        }
        assert!(solved >= 980, "{model:?}: {solved}");
    }
}

#[test]
fn inverse_kinematics_refuses_a_pose_out_of_reach() {
    assert_eq!(Kinematics::default().solve(&Pose::translation(1.2, 0.0, 0.3), &[0.0, 1.5, -1.1, 0.0, 1.0, 0.0]), None);
}
