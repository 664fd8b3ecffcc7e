//! Healthy arms that are found resting outside their limits.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use chanter_drivers::piper::{Emulator, EmulatorSettings, Feedback, Request};
use chanter_runtime::kinematics::TOOL_LENGTH;
use chanter_runtime::{Approach, Clock, JointState, Limits};
use nalgebra::Point3;
use rand::{RngExt, SeedableRng};

use crate::bench::Bench;

/// Degrees. Joints 2, 4 and 5 are on their mechanical stops, and joint 6 is beyond the usual 120.
const RESTING: [[f64; 6]; 5] = [
    [0.0, 0.0, 0.0, -106.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 75.0, 0.0],
    [0.0, -3.7, 0.0, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 150.0],
    [154.0, -3.7, 2.0, -106.0, 75.0, 150.0],
];

fn resting_at(degrees: [f64; 6]) -> Bench {
    let settings = EmulatorSettings { joint6_limit: Some(170f64.to_radians()), ..EmulatorSettings::default() };
    Bench::new(Emulator::resting(&settings, &JointState { joints: degrees.map(f64::to_radians), gripper: 0.0 }))
}

/// The greatest speed that any joint reports from now on, rad/s.
fn watch_speed(bench: &Bench) -> Rc<Cell<f64>> {
    let fastest = Rc::new(Cell::new(0.0));
    let seen = fastest.clone();
    bench.tamper(move |frame| {
        if let Some(Feedback::Motor { speed, .. }) = Feedback::decode(&frame) {
            seen.set(f64::max(seen.get(), f64::from(speed).abs() / 1000.0));
        }
        Some(frame)
    });
    fastest
}

#[test]
fn each_connects_moves_inward_slowly_and_parks_at_any_speed_limit() {
    for degrees in RESTING {
        for (speed, lag_ms) in [(0.05, 80), (0.2, 150), (0.5, 150), (3.0, 300)] {
            // An earlier program may have left the arm in joint mode at full speed.
            for was_driven in [false, true] {
                let bench = resting_at(degrees);
                if was_driven {
                    bench.interject(Request::Mode { control: 1, movement: 1, speed_percent: 100, mount: 0 });
                }
                bench.sleep(Duration::from_secs(2));
                let mut bench = Bench::new(bench.arm.into_inner());
                bench.limits = Limits { speed, lag: Duration::from_millis(lag_ms), ..Limits::default() };

                let fastest = watch_speed(&bench);
                let controller = bench.enable().unwrap_or_else(|error| panic!("{degrees:?} at {speed}: {error}"));
                assert!(fastest.get() <= f64::min(speed, 0.1), "{degrees:?} at {speed}: {}", fastest.get());
                assert!(bench.pose().distance(&controller.held()) < 0.02, "{degrees:?} at {speed}: {:?}", bench.pose());
                bench.park(controller);
            }
        }
    }
}

#[test]
fn a_folded_arm_parks_almost_however_its_wrist_has_been_left() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(4);
    let (mut parked, mut refused) = (0, 0);
    for _ in 0..400 {
        let [roll, pitch, spin] = [106.0, 75.0, 170.0].map(|stop| random.random_range(-stop..stop));
        let mut bench = resting_at([0.0, -3.7, 2.0, roll, pitch, spin]);
        bench.limits.speed = random.random_range(0.2..1.0);
        let controller = bench.enable().unwrap();
        // The emulated wrist can droop through the base, which a real one rests on.
        let flange = controller.envelope().kinematics.base_from_flange(&controller.held().joints);
        let points = [[0.0, 0.0, TOOL_LENGTH], bench.limits.wrist_camera].map(|point| flange * Point3::from(point));
        if points.iter().any(|point| point.x < 0.06 && point.y.abs() < 0.06) {
            continue;
        }
        if Approach::plan(controller.envelope(), controller.held(), JointState::default()).is_ok() {
            bench.park(controller);
            parked += 1;
        } else {
            refused += 1;
        }
    }
    assert!(parked >= 300 && refused <= 3, "{parked} parked, and {refused} were refused");
}

#[test]
fn joint_6_is_held_to_what_the_arm_is_set_to() {
    let most = |bench: Bench| bench.fit().unwrap().1.kinematics.ranges()[5].end().to_degrees().round();
    assert_eq!([most(Bench::folded()), most(resting_at([0.0; 6]))], [120.0, 170.0]);
}

#[test]
fn a_reading_beyond_any_stop_is_refused_at_any_speed_limit() {
    for speed in [0.05, 3.0] {
        let mut bench = resting_at([0.0, 0.0, 0.0, -111.0, 0.0, 0.0]);
        bench.limits.speed = speed;
        assert!(bench.refusal().contains("joint 4 reads -111.0 degrees, 11.0 outside its limits"));
    }
}

#[test]
fn a_joint_that_cannot_come_in_is_reported() {
    let bench = resting_at(RESTING[0]);
    bench.arm.borrow_mut().block_joint(3, true);
    assert!(bench.enable().err().unwrap().to_string().contains("joint 4 is stuck 6.0 degrees outside its limits"));
}

#[test]
fn a_stop_on_the_way_in_ends_the_start_up_and_the_joint_goes_no_faster() {
    let bench = resting_at(RESTING[0]);
    let stop = bench.stop.clone();
    bench.tamper(move |frame| {
        if matches!(Feedback::decode(&frame), Some(Feedback::Joints { pair: 1, angles }) if angles[1] >= -105_000) {
            stop.request();
        }
        Some(frame)
    });
    assert!(bench.enable().err().unwrap().to_string().contains("cannot hold joint 4 outside its limits"));
    assert!(bench.pose().joints[3].to_degrees() < -104.5);

    let fastest = watch_speed(&bench);
    bench.sleep(Duration::from_secs(5));
    assert!(fastest.get() <= 0.1 && (bench.pose().joints[3].to_degrees() + 100.0).abs() < 0.1);
}
