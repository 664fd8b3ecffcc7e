use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::kinematics::Kinematics;
use crate::{Guard, Jog, Limits};

const OVER_TABLE: JointState = JointState { joints: [0.0, 1.5, -1.1, 0.0, 0.8, 0.0], gripper: 0.03 };

/// A follower and a guard, on an arm that is always where it was told to be.
struct Bench {
    steering: Steering,
    follower: Follower,
    guard: Guard,
}

impl Bench {
    fn at(pose: JointState) -> Self {
        let limits = Limits { speed: 1.5, acceleration: 5.0, ..Limits::default() };
        let (envelope, steering) =
            (Envelope { kinematics: Kinematics::default(), limits }, Steering::new(true, [0.1, 0.6]));
        let command = Guard::first_command(&envelope, &pose).unwrap();
        Self { follower: Follower::new(steering.clone(), pose), guard: Guard::new(envelope, command), steering }
    }

    fn pose(&self) -> JointState {
        *self.guard.command().target()
    }

    fn tool(&self) -> crate::kinematics::Pose {
        self.guard.envelope().kinematics.base_from_tool(&self.pose().joints)
    }

    /// Gives who steered at the last step, and the greatest speed of any joint.
    fn run(&mut self, steps: usize, input: Option<Input>) -> (Control, f64) {
        (0..steps).fold((Control::Policy, 0.0), |(_, fastest), _| {
            input.inspect(|input| self.steering.inputs.put(*input));
            let (control, before) = (self.follower.listen(), self.pose());
            let wanted = self.follower.advance(&before, self.guard.envelope());
            self.guard.step(&wanted, &before).unwrap();
            (control, f64::max(fastest, self.pose().distance(&before) * 100.0))
        })
    }
}

fn leader(base: f64) -> Option<Input> {
    Some(Input::Pose { joints: [base, 1.5, -1.1, 0.0, 0.8, 0.0], gripper: Some(0.06) })
}

fn jog(twist: [f64; 6]) -> Option<Input> {
    Some(Input::Jog(Jog { twist, gripper: 0.0 }))
}

#[test]
fn it_glides_to_the_leader_and_only_then_follows_at_full_speed_without_passing_it() {
    let mut bench = Bench::at(OVER_TABLE);
    assert_eq!(bench.run(20, None), (Control::Waiting, 0.0));
    let (control, fastest) = bench.run(200, leader(0.8));
    assert!(control == Control::Gliding && fastest <= 0.3 + 1e-9);
    assert_eq!(bench.run(100, leader(0.8)).0, Control::Teleop);
    assert_eq!(bench.pose().gripper, 0.06);

    assert!(bench.run(20, leader(1.1)).1 > 0.9);
    for _ in 0..100 {
        bench.run(1, leader(1.1));
        assert!(bench.pose().joints[0] <= 1.1 + 1e-9);
    }
    assert!((bench.pose().joints[0] - 1.1).abs() < 1e-9);
}

#[test]
fn a_leader_that_has_not_moved_while_it_was_silent_is_followed_again_without_a_glide() {
    let mut bench = Bench::at(OVER_TABLE);
    bench.run(100, leader(0.0));
    (1..=6).for_each(|step| _ = bench.run(1, leader(0.2 * f64::from(step))));
    assert_eq!(bench.run(50, None).0, Control::Waiting);
    assert_eq!(bench.run(1, leader(1.21)).0, Control::Teleop);
}

#[test]
fn a_takeover_keeps_the_arm_and_its_grip_until_the_leader_is_brought_to_them() {
    let mut bench = Bench::at(OVER_TABLE);
    bench.steering.is_alone = false;
    bench.follower = Follower::new(bench.steering.clone(), OVER_TABLE);
    bench.steering.order(Order::SwapControl);
    let holding = |base, gripper| Some(Input::Pose { joints: [base, 1.5, -1.1, 0.0, 0.8, 0.0], gripper });
    for far in [holding(0.5, Some(0.03)), holding(0.2, Some(0.07))] {
        assert_eq!((bench.run(100, far).0, bench.pose()), (Control::Gliding, OVER_TABLE));
    }
    assert_eq!(bench.run(100, holding(0.2, Some(0.035))).0, Control::Teleop);
}

#[test]
fn a_silent_leader_is_followed_again_only_from_where_it_was_or_on_an_order() {
    let mut bench = Bench::at(OVER_TABLE);
    bench.run(100, leader(0.0));
    assert_eq!((bench.run(9, None).0, bench.run(1, None).0), (Control::Teleop, Control::Waiting));
    assert_eq!(bench.run(50, leader(0.1)).0, Control::Teleop);
    bench.run(20, None);
    assert_eq!(bench.run(50, leader(1.0)), (Control::Paused, 0.0));
    bench.steering.order(Order::PauseOrResume);
    assert_eq!(bench.run(50, leader(1.0)).0, Control::Gliding);
    assert_eq!(bench.run(1, Some(Input::Released)).0, Control::Waiting);
}

#[test]
fn a_jog_moves_the_tool_along_or_about_the_one_axis() {
    for axis in 0..6 {
        let (mut bench, mut twist) = (Bench::at(OVER_TABLE), [0.0; 6]);
        twist[axis] = 0.5;
        let before = bench.tool();
        bench.run(60, jog(twist));
        bench.run(30, jog([0.0; 6]));
        let moved = bench.tool().translation.vector - before.translation.vector;
        let turned = (bench.tool().rotation * before.rotation.inverse()).scaled_axis();
        // Over 0.6 s, as a share of the full speeds.
        let done = Vector6::from_iterator((moved / 0.06).iter().chain(&(turned / 0.36)).copied());
        assert!((done - Vector6::from(twist)).amax() < 0.1, "axis {axis}: {done}");
    }
}

#[test]
fn jogging_into_any_singularity_or_limit_is_calm() {
    let mut random = Pcg64::seed_from_u64(5);
    for case in 0..60 {
        // Every third starts with the wrist straight, which is singular.
        let mut start = OVER_TABLE;
        start.joints[4] = if case % 3 == 0 { 0.0 } else { random.random_range(-0.5..1.0) };
        let (mut bench, mut twist) = (Bench::at(start), [0.0; 6]);
        twist[case / 2 % 6] = if case % 2 == 0 { 1.0 } else { -1.0 };
        let (mut last, mut reversals) = (Vector6::zeros(), 0);
        for _ in 0..1200 {
            let (before, tool) = (Vector6::from(bench.pose().joints), bench.tool().translation.vector);
            bench.run(1, jog(twist));
            let leap = (bench.tool().translation.vector - tool).norm();
            assert!(leap < 0.0016, "case {case}: the tool leapt {leap} m");
            let change = Vector6::from(bench.pose().joints) - before;
            if change.amax() > 2e-4 {
                reversals += usize::from(change.dot(&last) < 0.0);
                last = change;
            }
        }
        assert!(reversals <= 2, "case {case}: the joints shook {reversals} times");
        bench.run(40, jog([0.0; 6]));
        assert_eq!(bench.run(5, jog([0.0; 6])).1, 0.0, "case {case}");
    }
}
