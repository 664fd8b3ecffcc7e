//! The guard, against limits that are worked out again here from the kinematics alone.

use chanter_runtime::kinematics::{JointZero, Kinematics, Model};
use chanter_runtime::{Envelope, Fault, Guard, JointState, Joints, Limits};
use nalgebra::Point3;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const STEP: f64 = 0.01;
const OVER_TABLE: JointState = JointState { joints: [0.0, 1.5, -1.1, 0.0, 1.0, 0.0], gripper: 0.03 };

fn guard_at(limits: Limits, kinematics: Kinematics, pose: &JointState) -> Guard {
    let envelope = Envelope { kinematics, limits };
    Guard::new(envelope.clone(), Guard::first_command(&envelope, pose).unwrap())
}

fn tool(joints: &Joints) -> Point3<f64> {
    Kinematics::default().base_from_tool(joints) * Point3::origin()
}

/// Steps a guard whose arm follows perfectly.
fn chase(guard: &mut Guard, wanted: &JointState, steps: usize) -> JointState {
    for _ in 0..steps {
        let measured = *guard.command().target();
        guard.step(wanted, &measured).unwrap();
    }
    *guard.command().target()
}

fn assert_inside(Envelope { kinematics, limits }: &Envelope, target: &JointState) {
    assert_eq!(kinematics.clamp(&target.joints), target.joints);
    assert!((0.0..=limits.gripper_range).contains(&target.gripper));
    let links = kinematics.base_from_links(&target.joints);
    let tool = kinematics.base_from_tool(&target.joints) * Point3::origin();
    let (camera, elbow) = (links[5] * Point3::from(limits.wrist_camera), links[2] * Point3::origin());
    for point in [tool, camera, elbow, links[3] * Point3::origin(), links[4] * Point3::origin()] {
        assert!(point.z > limits.table_height, "{point}");
        assert!(
            (0..3)
                .all(|axis| (limits.workspace_min[axis] - 1e-9..=limits.workspace_max[axis] + 1e-9)
                    .contains(&point[axis])),
            "{point}"
        );
    }
    for point in [tool, camera] {
        assert!(point.z > 0.123 || point.xy().coords.norm() > 0.0999, "{point}");
    }
}

fn wild_target(random: &mut Pcg64, last: &JointState) -> JointState {
    let scale = [0.01, 0.5, 3.0, 3.0, 1e3, 1e300][random.random_range(0..6)];
    let mut wild = |near: f64| near + random.random_range(-scale..scale);
    JointState { joints: last.joints.map(&mut wild), gripper: wild(last.gripper) }
}

#[test]
fn no_sequence_of_targets_gets_a_command_past_the_limits() {
    let mut random = Pcg64::seed_from_u64(7);
    let (mut boundary_steps, mut lead_steps) = (0, 0);
    for round in 0..50 {
        let limits = Limits {
            speed: random.random_range(0.2..3.0),
            acceleration: random.random_range(2.0..5.0),
            workspace_max: [
                random.random_range(0.5..0.7),
                random.random_range(0.1..0.6),
                random.random_range(0.55..0.8),
            ],
            table_height: random.random_range(-0.1..0.05),
            ..Limits::default()
        };
        let model = Model::ALL[round / 2 % 4];
        let kinematics = Kinematics::new(model, [JointZero::Current, JointZero::Early][round % 2]);
        let mut guard = guard_at(limits.clone(), kinematics, &OVER_TABLE);
        let (mut measured, mut wanted, mut velocity) = (OVER_TABLE, OVER_TABLE, [0.0; 6]);
        let mut closing = 1.0;

        for _ in 0..20_000 {
            if random.random_ratio(1, 60) {
                wanted = wild_target(&mut random, &measured);
                // The arm is quick, slow or stuck.
                closing = [1.0, 0.15, 0.07, 0.0][random.random_range(0..4)];
            }
            let (before, counts) = (*guard.command().target(), guard.interventions());
            let after = *guard.step(&wanted, &measured).unwrap().target();

            assert_inside(guard.envelope(), &after);
            assert!(after.distance(&measured) <= limits.lead() + 1e-9);
            let held_back =
                guard.interventions().lead > counts.lead || after.distance(&measured) > limits.lead() - 0.04;
            for (joint, last) in velocity.iter_mut().enumerate() {
                let speed = (after.joints[joint] - before.joints[joint]) / STEP;
                assert!(speed.abs() <= limits.speed + 1e-9);
                // Only an arm that has stopped following may be braked harder, and then never sped up harder.
                let change = if held_back { speed.abs() - f64::abs(*last) } else { (speed - *last).abs() };
                assert!(change <= limits.acceleration * STEP + 1e-9, "round {round}: {last} to {speed}");
                *last = speed;
            }
            measured = measured.toward(&after, closing);
        }
        boundary_steps += guard.interventions().boundary;
        lead_steps += guard.interventions().lead;
    }
    assert!(boundary_steps > 100_000 && lead_steps > 100_000, "the limits were hardly tried");
}

#[test]
fn a_target_that_is_not_finite_is_refused_and_changes_nothing() {
    let mut guard = guard_at(Limits::default(), Kinematics::default(), &OVER_TABLE);
    for bad in [f64::NAN, f64::INFINITY] {
        for wanted in [JointState { gripper: bad, ..OVER_TABLE }, JointState { joints: [bad; 6], ..OVER_TABLE }] {
            assert_eq!(guard.step(&wanted, &OVER_TABLE), Err(Fault::NotFinite));
            assert_eq!(*guard.command().target(), OVER_TABLE);
        }
    }
}

#[test]
fn from_outside_the_workspace_only_inward_motion_passes() {
    let limits = Limits { table_height: tool(&OVER_TABLE.joints).z + 0.05, ..Limits::default() };
    let mut guard = guard_at(limits, Kinematics::default(), &OVER_TABLE);
    let with_shoulder = |angle| JointState { joints: [0.0, angle, -1.1, 0.0, 1.0, 0.0], ..OVER_TABLE };
    let pushed_down = chase(&mut guard, &with_shoulder(1.8), 100);
    assert!(tool(&pushed_down.joints).z >= tool(&OVER_TABLE.joints).z);
    assert!(chase(&mut guard, &with_shoulder(1.2), 600).distance(&with_shoulder(1.2)) < 0.02);
}

#[test]
fn pressing_on_the_table_does_not_stop_motion_along_it() {
    let mut guard = guard_at(Limits::default(), Kinematics::default(), &OVER_TABLE);
    chase(&mut guard, &JointState { joints: [0.0, 2.2, -1.1, 0.0, 1.0, 0.0], ..OVER_TABLE }, 150);
    let end = chase(&mut guard, &JointState { joints: [0.8, 2.2, -1.1, 0.0, 1.0, 0.0], ..OVER_TABLE }, 400);
    assert!((end.joints[0] - 0.8).abs() < 0.1 && tool(&end.joints).z > 0.0, "{end:?}");
}

#[test]
fn a_folded_arm_is_drawn_inside_its_limits_and_one_far_outside_is_refused() {
    let envelope = Envelope { kinematics: Kinematics::default(), limits: Limits::default() };
    let folded = JointState { joints: [0.0, -0.035, 0.03, 0.0, 0.3, 0.0], gripper: -0.001 };
    let drawn_in = JointState { joints: [0.0, 0.0, 0.0, 0.0, 0.3, 0.0], gripper: 0.0 };
    assert_eq!(*Guard::first_command(&envelope, &folded).unwrap().target(), drawn_in);
    let wrong = JointState { joints: [0.0, -0.6, 0.0, 0.0, 0.0, 0.0], gripper: 0.0 };
    assert!(matches!(Guard::first_command(&envelope, &wrong), Err(Fault::StartsOutsideLimits { joint: 2, .. })));
}

#[test]
fn a_joint_is_not_drawn_in_if_that_would_press_the_tool_into_the_table() {
    // Joint 5 has the tool bent back under the wrist, so straightening it lowers the tool.
    let bent_back = JointState { joints: [0.0, 1.9, -0.7, 0.0, 79f64.to_radians(), 0.0], gripper: 0.0 };
    let with_table_at = |table_height| {
        let limits = Limits { table_height, ..Limits::default() };
        Guard::first_command(&Envelope { kinematics: Kinematics::default(), limits }, &bent_back)
    };
    let height = tool(&bent_back.joints).z;
    assert!(matches!(with_table_at(height), Err(Fault::TableInTheWay { joint: 5, .. })));
    assert!(with_table_at(height - 0.05).is_ok());
}

#[test]
fn a_path_is_checked_between_its_ends() {
    let limits = Limits { workspace_max: [0.3, 0.6, 0.8], ..Limits::default() };
    let envelope = Envelope { kinematics: Kinematics::default(), limits };
    let [left, right] = [1.2, -1.2].map(|turn| [turn, 1.5, -1.1, 0.0, 1.0, 0.0]);
    assert!(envelope.contains(&left) && envelope.contains(&right));
    assert!(
        envelope.check_path(&left, &right).unwrap_err().to_string().ends_with("would reach the workspace's maximum x")
    );
}
