use chanter_drivers::piper::{Emulator, EmulatorSettings};
use chanter_runtime::{Approach, JointState, Policy, Rows};

use crate::bench::{Bench, OVER_TABLE, motion, sweep, swept};

#[test]
fn each_row_is_commanded_at_its_tick_whatever_the_delay() {
    for delay_ms in [0, 50, 150, 300] {
        let bench = Bench::over_table();
        let (summary, records) = bench.run(&mut bench.enable().unwrap(), &motion(40, delay_ms), sweep, |_| ());
        assert_eq!((summary.ticks, summary.starved_ticks, summary.fault), (40, 0, None));
        for record in &records[15..] {
            assert!(record.executed.distance(&swept(record.observation.tick)) < 1e-9, "{delay_ms} ms: {record:?}");
        }
    }
}

#[test]
fn a_request_says_what_was_executed_what_is_committed_and_how_late_answers_are() {
    let bench = Bench::over_table();
    let mut requests = Vec::new();
    let policy = |request: &chanter_runtime::Request| {
        requests.push(request.clone());
        sweep(request)
    };
    let (_, records) = bench.run(&mut bench.enable().unwrap(), &motion(18, 300), policy, |_| ());
    assert_eq!(
        requests.iter().map(|request| (request.observation.tick, request.delay_ticks)).collect::<Vec<_>>(),
        [(0, 0), (4, 3), (8, 3), (12, 3), (16, 3)]
    );
    assert_eq!(requests[2].executed, records[..=8].iter().map(|record| record.executed).collect::<Vec<_>>());
    // At tick 8 the arm is still catching up, and can play its rows no faster than the speed limit.
    assert!((requests[2].committed[0].distance(&records[8].executed) - 0.05).abs() < 1e-9);
    assert_eq!(requests[4].committed, (17..=32).map(swept).collect::<Rows>());
}

#[test]
fn with_no_row_left_the_arm_comes_to_rest_at_the_last_and_ticks_are_starved() {
    let bench = Bench::over_table();
    let mut answers = [Ok((1..=5).map(swept).collect())].into_iter();
    let once = |_: &chanter_runtime::Request| answers.next().unwrap_or(Ok(Rows::new()));
    let (summary, records) = bench.run(&mut bench.enable().unwrap(), &motion(20, 400), once, |_| ());
    // The arm stood waiting for the first answer, so plays it whole from tick 4.
    assert!(records[9].requested.distance(&swept(5)) < 1e-9);
    assert_eq!((summary.starved_ticks, summary.fault), (10, None));
    assert_eq!(records[13].executed, records[19].executed);
    // Braking in whole steps can run over by an eighth of one step's change.
    assert!(records.iter().all(|record| record.executed.joints[0] <= swept(5).joints[0] + 4e-5));
}

#[test]
fn a_jump_becomes_a_move_at_the_speed_limit_that_does_not_overshoot() {
    let bench = Bench::over_table();
    let (summary, records) =
        bench.run(&mut bench.enable().unwrap(), &motion(40, 0), |_| Ok([swept(30); 10].into_iter().collect()), |_| ());
    assert!(summary.interventions.speed > 100);
    assert!(records.windows(2).all(|pair| pair[1].executed.distance(&pair[0].executed) <= 0.05 + 1e-9));
    assert!(records.iter().all(|record| record.executed.joints[0] <= swept(30).joints[0] + 1e-9));
    assert!(bench.pose().distance(&swept(30)) < 0.005);
}

#[test]
fn the_slowest_arm_follows_at_full_speed_without_a_fault() {
    let settings = EmulatorSettings { lag: std::time::Duration::from_millis(150), ..EmulatorSettings::default() };
    let bench = Bench::new(Emulator::holding(&settings, &OVER_TABLE));
    let (summary, _) =
        bench.run(&mut bench.enable().unwrap(), &motion(50, 0), |_| Ok([swept(60); 10].into_iter().collect()), |_| ());
    assert_eq!((summary.fault, summary.interventions.lead), (None, 0));
}

#[test]
fn an_approach_unfolds_the_arm_and_one_into_the_table_is_refused() {
    let bench = Bench::folded();
    let mut controller = bench.enable().unwrap();
    let mut approach = Approach::plan(controller.envelope(), controller.held(), OVER_TABLE).unwrap();
    let (summary, _) =
        bench.run(&mut controller, &motion(approach.ticks(), 0), |request| approach.act(request), |_| ());
    assert_eq!(summary.fault, None);
    assert!(bench.pose().distance(&OVER_TABLE) < 0.005);

    let into_the_table = JointState { joints: [0.0, 2.4, -1.1, 0.0, 1.0, 0.0], ..OVER_TABLE };
    assert_eq!(
        Approach::plan(controller.envelope(), controller.held(), into_the_table).unwrap_err().to_string(),
        "the tool would reach the table"
    );
}
