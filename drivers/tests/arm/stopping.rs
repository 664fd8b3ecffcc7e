use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use chanter_drivers::piper::{Emulator, EmulatorSettings, Request};
use chanter_runtime::{
    Blame, Camera, Clock, Fault, Frame, Image, JointState, Limits, Mode, PolicyError, Rows, Summary, Time,
};

use crate::bench::{Bench, OVER_TABLE, motion, sweep, swept};

/// Sweeps, with something going wrong after tick 10.
fn sweep_until(bench: &Bench, upset: impl Fn(&Bench)) -> Summary {
    let at_tick = |tick| {
        if tick == 10 {
            upset(bench);
        }
    };
    let (summary, _) = bench.run(&mut bench.enable().unwrap(), &motion(40, 0), sweep, at_tick);
    assert!(summary.ticks < 25, "it ran on");
    summary
}

fn words(summary: &Summary) -> String {
    summary.fault.as_ref().expect("there was no fault").to_string()
}

#[test]
fn the_end_of_a_motion_holds() {
    let bench = Bench::over_table();
    bench.run(&mut bench.enable().unwrap(), &motion(10, 0), sweep, |_| ());
    bench.assert_holding();
}

#[test]
fn a_stop_latches_the_measured_pose_at_the_next_servo_step() {
    let settings = EmulatorSettings { sag: 0.002, ..EmulatorSettings::default() };
    let bench = Bench::new(Emulator::holding(&settings, &OVER_TABLE));
    let asked = Cell::new((Time::ZERO, OVER_TABLE));
    let summary = sweep_until(&bench, |bench| {
        bench.stop.request();
        asked.set((bench.now(), bench.pose()));
    });
    assert!(summary.stopped && summary.fault.is_none());

    let (time, pose) = asked.get();
    let mut targets = bench.sent_since(time);
    targets.retain(|request| matches!(request, Request::JointTarget { pair: 0, .. }));
    // The same target every time, though the arm sags away from it.
    assert!(targets.len() >= 10 && targets.iter().all(|target| *target == targets[0]), "{targets:?}");
    let Request::JointTarget { angles, .. } = targets[0] else { unreachable!() };
    assert!((f64::from(angles[0]) / 1000.0 - pose.joints[0].to_degrees()).abs() < 0.2);
}

#[test]
fn a_policy_that_fails_in_any_way_holds() {
    type Failure = fn() -> Result<Rows, PolicyError>;
    let failures: [(Failure, &str); 3] = [
        (|| Ok([swept(11), JointState { gripper: f64::NAN, ..swept(12) }].into_iter().collect()), "NaN"),
        (|| Err("out of memory".into()), "the policy failed: out of memory"),
        (|| panic!("a bug"), "it panicked"),
    ];
    for (failure, expected) in failures {
        let bench = Bench::over_table();
        let policy =
            |request: &chanter_runtime::Request| if request.observation.tick < 10 { sweep(request) } else { failure() };
        let (summary, records) = bench.run(&mut bench.enable().unwrap(), &motion(40, 0), policy, |_| ());
        assert!(words(&summary).contains(expected));
        assert_eq!((records.len(), records[11].mode), (12, Mode::Fault));
        bench.assert_holding();
    }
}

#[test]
fn a_policy_that_never_answers_times_out() {
    let bench = Bench::over_table();
    let (summary, _) = bench.run(&mut bench.enable().unwrap(), &motion(40, 60_000), sweep, |_| ());
    assert_eq!(summary.fault, Some(Fault::PolicyTimeout(Duration::from_secs(2))));
    bench.assert_holding();
}

#[test]
fn a_panic_in_the_loop_holds() {
    let bench = Bench::over_table();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sweep_until(&bench, |_| panic!("a bug"))));
    assert!(outcome.is_err());
    let stopped = bench.pose();
    bench.assert_holding();
    // Left to finish its last target, it would have gone on by a degree.
    assert!(bench.pose().distance(&stopped) < 0.005);
}

#[test]
fn a_blocked_joint_is_never_led_by_more_than_the_lead() {
    let bench = Bench::over_table();
    let summary = sweep_until(&bench, |bench| bench.arm.borrow_mut().block_joint(0, true));
    assert!(
        matches!(summary.fault, Some(Fault::NotFollowing { joint: 1, lead, .. }) if lead <= Limits::default().lead() + 1e-9)
    );
    // Freed, it does not spring ahead.
    let blocked = bench.pose();
    bench.arm.borrow_mut().block_joint(0, false);
    bench.assert_holding();
    assert!(bench.pose().distance(&blocked) < 0.005);
}

#[test]
fn once_another_sender_appears_nothing_more_is_sent() {
    let (bench, heard) = (Bench::over_table(), Cell::new(Time::ZERO));
    let summary = sweep_until(&bench, |bench| {
        bench.interject(Request::JointTarget { pair: 2, angles: [57_000, 0] });
        heard.set(bench.now());
    });
    assert_eq!(summary.fault, Some(Fault::OtherSender { id: 0x157 }));
    bench.assert_holding();
    assert_eq!(bench.sent_since(heard.get()), []);
}

#[test]
fn a_stalled_camera_holds() {
    struct Stalls(Time);
    impl Camera for Stalls {
        fn newest(&mut self, now: Time) -> Arc<Frame> {
            Arc::new(Frame::new(Image { width: 1, height: 1, rgb: vec![0; 3] }, now.min(self.0)))
        }
    }
    let bench = Bench::over_table();
    let camera = Box::new(Stalls(Time::ZERO + Duration::from_secs(1)));
    let (summary, records) =
        bench.run(&mut bench.enable_with(vec![("wrist".into(), camera)]).unwrap(), &motion(40, 0), sweep, |_| ());
    let noticed = records[records.len() - 2].time;
    assert!(crate::faults::is_one_target(&bench.sent_since(noticed)));
    assert!(words(&summary).starts_with("camera \"wrist\": newest frame is "));
    bench.assert_holding();
}

#[test]
fn a_collision_or_a_stall_is_the_policys_doing_and_other_flags_are_the_rigs() {
    for (id, byte, value, blame) in [
        (0x262, 5, 0x50, Blame::Policy),
        (0x262, 5, 0xC0, Blame::Policy),
        (0x2A1, 1, 7, Blame::Policy),
        (0x262, 5, 0x42, Blame::Rig),
        (0x2A1, 1, 9, Blame::Rig),
    ] {
        let summary = sweep_until(&Bench::over_table(), |bench| bench.rewrite(id, move |data| data[byte] = value));
        assert_eq!(summary.fault.as_ref().map(Fault::blame), Some(blame), "{}", words(&summary));
    }
}
