//! The gripper while the motors go on and off.

use std::time::Duration;

use chanter_drivers::piper::{Emulator, EmulatorSettings, Request};
use chanter_runtime::{Clock, Controller, JointState, Time};

use crate::bench::Bench;

const OPEN: JointState = JointState { joints: [0.0; 6], gripper: 0.04 };
const DRIVER_ERROR: u8 = 1 << 5;

fn switched_on_while_open() -> Bench {
    Bench::new(Emulator::resting(&EmulatorSettings::default(), &OPEN))
}

/// Whether each frame to the gripper enabled it, and whether it cleared its errors.
fn gripper_codes(bench: &Bench) -> Vec<(bool, bool)> {
    let sent = bench.sent_since(Time::ZERO).into_iter();
    let codes = sent.filter_map(|request| match request {
        Request::Gripper { enable, clear_error, .. } => Some((enable, clear_error)),
        _ => None,
    });
    codes.collect()
}

#[test]
fn enabling_joint_7_closes_the_emulated_gripper() {
    let bench = switched_on_while_open();
    bench.interject(Request::Enable { joint: 7 });
    bench.sleep(Duration::from_secs(1));
    assert_eq!(bench.pose().gripper, 0.0);
}

#[test]
fn enabling_clears_the_gripper_and_turns_it_on_without_ever_moving_it() {
    let bench = switched_on_while_open();
    bench.rewrite(0x2A8, |gripper| assert_eq!(gripper[..4], 40_000i32.to_be_bytes()));
    bench.enable().unwrap();
    bench.sleep(Duration::from_secs(1));
    assert_eq!(gripper_codes(&bench), [(false, true), (true, false)]);
}

#[test]
fn parking_leaves_the_gripper_alone_whether_it_is_off_or_on() {
    for bench in [switched_on_while_open(), Bench::new(Emulator::holding(&EmulatorSettings::default(), &OPEN))] {
        let (mut arm, envelope) = bench.fit().unwrap();
        arm.leave_gripper_alone();
        let mut first = None;
        bench.tamper(move |frame| {
            if frame.id == 0x2A8 {
                assert_eq!(frame, *first.get_or_insert(frame));
            }
            Some(frame)
        });
        bench.park(Controller::enable(Box::new(arm), envelope, Vec::new(), bench.stop.clone(), &bench).unwrap());
        assert_eq!(bench.pose().gripper, OPEN.gripper);
    }
}

#[test]
fn any_latched_gripper_error_is_cleared_by_enabling() {
    for bit in 0..6 {
        let bench = Bench::over_table();
        bench.arm.borrow_mut().trip_gripper(1 << bit);
        let opening = bench.pose().gripper;
        let mut controller = bench.enable().unwrap();
        assert_eq!(controller.measure(&bench).unwrap().gripper, opening);
        assert_eq!(gripper_codes(&bench), [(false, true), (true, false)]);
    }
}

#[test]
fn a_gripper_error_that_stays_is_refused_before_any_joint_is_enabled() {
    let bench = Bench::folded();
    bench.rewrite(0x2A8, |gripper| gripper[6] |= DRIVER_ERROR);
    let message = bench.enable().err().unwrap().to_string();
    assert!(message.contains("gripper's driver. Clearing it did not help. Run `chanter arm park`"), "{message}");
    assert!(!bench.sent_since(Time::ZERO).iter().any(|request| matches!(request, Request::Enable { .. })));
}
