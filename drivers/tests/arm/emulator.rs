use std::time::Duration;

use chanter_drivers::can::CanFrame;
use chanter_drivers::piper::Request;
use chanter_runtime::Clock;

use crate::bench::{Bench, OVER_TABLE};

/// How far the tool has come down, m, at each of some times after a request, ms.
fn descent<const N: usize>(request: Option<Request>, times: [u64; N]) -> [f64; N] {
    let bench = Bench::over_table();
    let height = |joints| bench.arm.borrow().kinematics().base_from_tool(&joints).translation.z;
    let start = bench.now();
    request.into_iter().for_each(|request| bench.interject(request));
    times.map(|time| {
        bench.sleep_until(start + Duration::from_millis(time));
        height(OVER_TABLE.joints) - height(bench.pose().joints)
    })
}

#[test]
fn reset_and_disable_drop_the_arm_onto_the_table() {
    for request in [Request::Reset, Request::Disable { joint: 7 }] {
        let [early, late] = descent(Some(request), [500, 3000]);
        assert!(early > 0.08 && late < 0.2, "{request:?}: {early} {late}");
    }
}

#[test]
fn the_emergency_stop_lets_the_arm_sink() {
    let [early, late] = descent(Some(Request::EmergencyStop), [100, 3000]);
    assert!(early < 0.03 && late > 0.08, "{early} {late}");
}

#[test]
fn without_commands_the_arm_holds_with_a_little_sag() {
    let [sag] = descent(None, [10_000]);
    assert!((0.0001..0.003).contains(&sag), "{sag}");
}

#[test]
fn a_target_beyond_a_limit_latches_a_fault() {
    let bench = Bench::over_table();
    bench.interject(Request::JointTarget { pair: 0, angles: [150_001, 86_000] });
    bench.interject(Request::JointTarget { pair: 0, angles: [20_000, 86_000] });
    bench.sleep(Duration::from_secs(1));
    assert_eq!(bench.arm.borrow().condition(), "enabled, with a fault");
    assert!(bench.pose().distance(&OVER_TABLE) < 0.005);
}

#[test]
fn after_a_leader_the_speed_cap_does_nothing_until_a_reset() {
    let bench = Bench::folded();
    let turn_slowly_to = |millidegrees| {
        let before = bench.pose().joints[0];
        bench.interject(Request::Enable { joint: 1 });
        bench.interject(Request::Enable { joint: 1 });
        bench.interject(Request::Mode { control: 1, movement: 1, speed_percent: 1, mount: 0 });
        bench.interject(Request::JointTarget { pair: 0, angles: [millidegrees, 0] });
        bench.sleep(Duration::from_secs(1));
        (bench.pose().joints[0] - before).abs()
    };
    bench.interject_frame(CanFrame { id: 0x151, data: [1, 1, 100, 0xAD, 0, 0, 0, 0] });
    assert!(turn_slowly_to(60_000) > 1.0);
    bench.interject(Request::Reset);
    assert!((0.02..0.04).contains(&turn_slowly_to(0)));
}
