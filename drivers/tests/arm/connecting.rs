use std::time::Duration;

use chanter_drivers::piper::{Emulator, EmulatorSettings, Firmware, Request};
use chanter_runtime::{Clock, Controller, Fault, Time};

use crate::bench::{Bench, OVER_TABLE, is_query};

#[test]
fn connecting_listens_first_and_sends_only_queries() {
    let bench = Bench::folded();
    let arm = bench.connect().unwrap();
    assert_eq!(arm.identity().firmware, Firmware(1, 8, 2));
    let sent = bench.sent_since(Time::ZERO);
    assert!(!sent.is_empty() && sent.iter().all(is_query));
    assert_eq!(bench.sent_since(Time::ZERO + Duration::from_millis(100)), sent);
}

#[test]
fn enabling_leaves_the_arm_where_it_stands_whatever_target_it_had() {
    let bench = Bench::folded();
    // An earlier program left a far target and the mode to run it, without torque.
    bench.interject(Request::JointTarget { pair: 0, angles: [90_000, 60_000] });
    bench.interject(Request::Mode { control: 1, movement: 1, speed_percent: 100, mount: 0 });
    bench.sleep(Duration::from_secs(1));
    let bench = Bench::new(bench.arm.into_inner());
    let before = bench.pose();

    bench.enable().unwrap();
    for _ in 0..100 {
        bench.sleep(Duration::from_millis(10));
        // It rests two degrees outside its limits, and is drawn in.
        assert!(bench.pose().distance(&before) < 0.04, "{:?}", bench.pose());
    }
    assert_eq!(bench.arm.borrow().condition(), "enabled, following joint targets");
}

#[test]
fn an_arm_that_was_reset_is_enabled_though_it_ignores_the_first_request() {
    let bench = Bench::folded();
    bench.interject(Request::Reset);
    bench.sleep(Duration::from_secs(1));
    let bench = Bench::new(bench.arm.into_inner());
    bench.enable().unwrap();
    assert_eq!(bench.arm.borrow().condition(), "enabled, following joint targets");
}

#[test]
fn enabling_an_arm_that_is_holding_neither_moves_it_nor_turns_its_gripper_off() {
    let bench = Bench::over_table();
    bench.enable().unwrap();
    bench.sleep(Duration::from_secs(1));
    assert!(bench.pose().distance(&OVER_TABLE) < 0.005);
    assert_eq!(bench.pose().gripper, OVER_TABLE.gripper);
    assert!(
        !bench.sent_since(Time::ZERO).iter().any(|request| matches!(request, Request::Gripper { enable: false, .. }))
    );
}

#[test]
fn a_silent_arm_is_not_taken_for_one_at_zero() {
    let bench = Bench::folded();
    bench.tamper(|_| None);
    assert!(bench.refusal().contains("no status (0x2A1) from the arm"));
    assert_eq!(bench.sent_since(Time::ZERO), []);
}

#[test]
fn with_another_sender_on_the_bus_nothing_is_sent() {
    let bench = Bench::over_table();
    bench.interject(Request::Gripper { opening: 0, effort: 1000, enable: true, clear_error: false });
    assert!(bench.refusal().contains("something else is commanding the arm (CAN ID 0x159)"));
    assert_eq!(bench.sent_since(Time::ZERO), []);
}

#[test]
fn what_the_arm_says_of_itself_can_forbid_enabling() {
    type Change = fn(&mut [u8; 8]);
    let cases: [(u16, Change, &str); 5] = [
        (0x2A1, |status| status[2] = 4, "MIT mode"),
        (0x2A1, |status| status[0] = 2, "teach mode"),
        (0x2A1, |status| status[1] = 1, "an emergency stop"),
        (0x473, |limits| limits[1..].fill(0xFF), "limits read -0.1 to -0.1 degrees"),
        (0x47E, |gripper| gripper[1] = 0, "gripper range is set to 0 mm"),
    ];
    for (id, change, words) in cases {
        let bench = Bench::folded();
        bench.rewrite(id, change);
        let message = bench.refusal();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn shifted_feedback_is_diagnosed() {
    let bench = Bench::folded();
    bench.tamper(|mut frame| {
        frame.id += if frame.id >> 4 == 0x2A { 0x100 } else { 0 };
        Some(frame)
    });
    assert!(bench.refusal().contains("moved to CAN ID 0x3A1"));
}

#[test]
fn old_firmware_is_refused() {
    let settings = EmulatorSettings { firmware: Firmware(1, 4, 9), ..EmulatorSettings::default() };
    assert!(Bench::new(Emulator::new(&settings)).refusal().contains("S-V1.4-9"));
}

#[test]
fn an_arm_stuck_in_standby_is_given_up_on() {
    let bench = Bench::over_table();
    bench.rewrite(0x2A1, |status| status[0] = 0);
    assert!(format!("{}", bench.enable().err().unwrap()).contains("a mode other than joint control"));
    bench.assert_holding();
}

#[test]
fn a_sender_that_began_while_the_operator_was_being_asked_is_heard() {
    let bench = Bench::folded();
    let (arm, envelope) = bench.fit().unwrap();
    let asked = bench.now();
    // Long enough to fill the host's buffer, and then a command only after the arm has been heard again.
    bench.sleep(Duration::from_secs(5));
    let mut frames = 0;
    bench.tamper(move |frame| {
        frames += 1;
        Some(if frames == 250 { Request::JointTarget { pair: 0, angles: [0; 2] }.encode() } else { frame })
    });
    let enabled = Controller::enable(Box::new(arm), envelope, Vec::new(), bench.stop.clone(), &bench);
    assert_eq!(enabled.err(), Some(Fault::OtherSender { id: 0x155 }));
    assert_eq!(bench.sent_since(asked), []);
}

#[test]
fn a_gripper_that_is_squeezing_goes_on_squeezing() {
    let bench = Bench::over_table();
    bench.rewrite(0x2A8, |gripper| gripper[..6].copy_from_slice(&[0, 0, 0x75, 0x30, 0xFC, 0x18]));
    assert!(bench.enable().unwrap().held().gripper < 0.025);
}
