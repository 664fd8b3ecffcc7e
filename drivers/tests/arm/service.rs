//! Parking and resetting: the only ways in which Chanter turns the motors off.

use std::io;
use std::time::Duration;

use chanter_drivers::can::{Bus, CanFrame};
use chanter_drivers::piper::{Emulator, EmulatorSettings, Firmware, Request, emergency_stop};
use chanter_runtime::kinematics::{JointZero, Kinematics, Model};
use chanter_runtime::{Approach, Clock, Envelope, Fault, JointState, Limits, Time};
use rand::{RngExt, SeedableRng};

use crate::bench::{Bench, OVER_TABLE};

#[test]
fn every_model_with_either_joint_zero_folds_and_is_released_without_a_drop() {
    for model in Model::ALL {
        for firmware in [Firmware(1, 5, 2), Firmware(1, 8, 8)] {
            let mut bench =
                Bench::new(Emulator::holding(&EmulatorSettings { model, firmware, ..Default::default() }, &OVER_TABLE));
            bench.model = model;
            bench.park(bench.enable().unwrap());
        }
    }
}

#[test]
fn an_arm_that_is_not_folded_is_never_released() {
    let bench = Bench::over_table();
    assert_eq!(bench.enable().unwrap().release(&bench), Err(Fault::NotFolded));
    bench.assert_holding();
}

#[test]
fn there_is_a_way_to_the_folded_pose_from_almost_anywhere() {
    for model in [Model::Piper, Model::PiperX] {
        let envelope = Envelope { kinematics: Kinematics::new(model, JointZero::Current), limits: Limits::default() };
        let mut random = rand_pcg::Pcg64::seed_from_u64(2);
        let poses =
            std::iter::repeat_with(|| envelope.kinematics.ranges().clone().map(|range| random.random_range(range)));
        let poses = poses
            .filter(|joints| envelope.contains(joints))
            .take(300)
            .map(|joints| JointState { joints, gripper: 0.0 });
        let planned = poses.filter(|pose| Approach::plan(&envelope, *pose, JointState::default()).is_ok()).count();
        assert!(planned >= 294, "{model}: {planned}");
    }
}

#[test]
fn a_reset_shows_a_zero_that_had_slipped_without_any_fault() {
    let bench = Bench::folded();
    bench.arm.borrow_mut().slip_joint(3, 0.5);
    let mut connection = bench.listen().unwrap();
    assert_eq!(connection.health(&bench).unwrap().problem, None);
    let [before, after] = connection.reset(&bench).unwrap();
    assert!((after.joints[3] - before.joints[3] - 0.5).abs() < 0.01);
    assert_eq!(bench.sent_since(Time::ZERO), [Request::Reset]);
}

#[test]
fn a_reset_that_does_not_take_is_tried_again_and_then_reported() {
    let bench = Bench::folded();
    bench.rewrite(0x2A1, |status| status[0] = 2);
    assert!(bench.listen().unwrap().reset(&bench).unwrap_err().to_string().contains("power-cycle"));
    assert_eq!(bench.sent_since(Time::ZERO), [Request::Reset; 4]);
}

#[test]
fn an_emergency_stop_is_tried_until_it_leaves_and_fails_only_if_none_did() {
    /// Has room only at the tries that `has_room` picks.
    struct Crowded<B> {
        bus: B,
        tries: usize,
        has_room: fn(usize) -> bool,
    }
    impl<B: Bus> Bus for Crowded<B> {
        fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
            self.tries += 1;
            if (self.has_room)(self.tries) {
                self.bus.send(frames)
            } else {
                Err(io::Error::from_raw_os_error(libc::ENOBUFS))
            }
        }

        fn receive(&mut self) -> io::Result<Option<CanFrame>> {
            self.bus.receive()
        }
    }
    let check = |has_room, copies| {
        let bench = Bench::over_table();
        bench.sleep(Duration::from_secs(1));
        let outcome = emergency_stop(&mut Crowded { bus: bench.bus(), tries: 0, has_room }, &bench);
        assert_eq!(bench.sent_since(Time::ZERO), vec![Request::EmergencyStop; copies]);
        assert_eq!(outcome.is_ok(), copies > 0);
    };
    check(|tries| tries > 20, 3);
    check(|tries| tries < 3, 2);
    check(|_| false, 0);
}
