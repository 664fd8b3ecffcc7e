//! The rows of the fault matrix in `docs/faults.md` that happen on the bus during a motion.

use std::cell::Cell;
use std::time::Duration;

use chanter_drivers::can::CanFrame;
use chanter_drivers::piper::Request;
use chanter_runtime::{Clock, Fault, JointState, Limits, SERVO_PERIOD, Time};
use rand::{RngExt, SeedableRng};

use crate::bench::{Bench, motion, sweep, swept};

#[derive(PartialEq)]
enum Then {
    /// One target, over and over.
    Holds,
    SendsNothing,
}

/// Joint 1 is the one that moves.
pub fn is_one_target(sent: &[Request]) -> bool {
    let targets: Vec<_> =
        sent.iter().filter(|request| matches!(request, Request::JointTarget { pair: 0, .. })).collect();
    !targets.is_empty() && targets.iter().all(|target| *target == targets[0])
}

/// Injects a fault after tick 10 of a sweep. It can first be known `knowable_ms` later.
fn row(inject: impl Fn(&Bench), knowable_ms: u64, words: &str, then: Then) {
    let (bench, injected) = (Bench::over_table(), Cell::new(Time::ZERO));
    let at_tick = |tick| {
        if tick == 10 {
            inject(&bench);
            injected.set(bench.now());
        }
    };
    let (summary, records) = bench.run(&mut bench.enable().unwrap(), &motion(40, 0), sweep, at_tick);
    let message = summary.fault.expect(words).to_string();
    assert!(message.contains(words), "{message}");
    assert_eq!(records.last().unwrap().fault.as_ref().map(Fault::to_string), Some(message));

    bench.assert_holding();
    let sent = bench.sent_since(injected.get() + Duration::from_millis(knowable_ms) + 2 * SERVO_PERIOD);
    assert!(if then == Then::Holds { is_one_target(&sent) } else { sent.is_empty() }, "{words}: {sent:?}");
}

fn drop_id(id: u16) -> impl Fn(&Bench) {
    move |bench| bench.tamper(move |frame| (frame.id != id).then_some(frame))
}

fn set_byte(id: u16, index: usize, value: u8) -> impl Fn(&Bench) {
    move |bench| bench.rewrite(id, move |data| data[index] = value)
}

#[test]
fn silence() {
    row(|bench| bench.tamper(|_| None), 100, "no status (0x2A1) from the arm", Then::Holds);
}

#[test]
fn any_one_frame_id_missing() {
    for id in [0x2A1, 0x2A5, 0x2A6, 0x2A7, 0x2A8] {
        row(drop_id(id), 100, &format!("({id:#X})"), Then::Holds);
    }
    for id in 0x261..=0x266 {
        row(drop_id(id), 350, &format!("({id:#X})"), Then::Holds);
    }
}

#[test]
fn feedback_that_moves_to_other_ids() {
    row(|bench| bench.tamper(|frame| Some(CanFrame { id: frame.id + 0x100, ..frame })), 100, "no status", Then::Holds);
}

#[test]
fn every_status_code_known_or_not_and_without_error_bits() {
    for code in 1..=u8::MAX {
        row(set_byte(0x2A1, 1, code), 0, if code == 7 { "a collision" } else { "the arm reports" }, Then::Holds);
    }
}

#[test]
fn every_error_flag() {
    row(set_byte(0x2A1, 6, 0b10), 0, "beyond its limits on joint 2", Then::Holds);
    row(set_byte(0x2A1, 7, 0b100000), 0, "a lost link to a motor on joint 6", Then::Holds);
    for bit in [0, 1, 2, 3, 4, 5, 7] {
        row(set_byte(0x263, 5, 0x40 | 1 << bit), 25, "on joint 3", Then::Holds);
    }
    for bit in 0..6 {
        row(set_byte(0x2A8, 6, 0x40 | 1 << bit), 0, "gripper", Then::Holds);
    }
    row(set_byte(0x264, 5, 0), 25, "no torque on joint 4", Then::Holds);
}

#[test]
fn a_change_of_mode() {
    row(set_byte(0x2A1, 0, 0), 0, "a mode other than", Then::Holds);
    row(set_byte(0x2A1, 0, 0xEE), 0, "a mode other than", Then::Holds);
    row(set_byte(0x2A1, 2, 4), 0, "a mode other than", Then::Holds);
    row(set_byte(0x2A1, 0, 2), 0, "teach mode", Then::SendsNothing);
}

#[test]
fn impossible_angles() {
    row(set_byte(0x2A5, 0, 0x7F), 100, "no angles of joints 1 and 2", Then::Holds);
}

#[test]
fn bus_off_and_an_unplugged_adapter() {
    row(|bench| bench.break_adapter([libc::ENETDOWN; 2]), 0, "Network is down", Then::SendsNothing);
    row(|bench| bench.break_adapter([libc::ENODEV; 2]), 0, "No such device", Then::SendsNothing);
    row(|bench| bench.break_adapter([0, libc::ENETDOWN]), 0, "while receiving", Then::Holds);
}

#[test]
fn a_transmit_queue_that_stays_full() {
    row(|bench| bench.break_adapter([libc::ENOBUFS, 0]), 0, "while sending: No buffer space", Then::SendsNothing);
}

#[test]
fn a_bus_that_recovers_gets_the_hold_and_no_motion_resumes() {
    let (bench, broke) = (Bench::over_table(), Cell::new(Time::ZERO));
    let (summary, _) = bench.run(&mut bench.enable().unwrap(), &motion(40, 0), sweep, |tick| {
        bench.break_adapter([if tick == 10 { libc::ENOBUFS } else { 0 }, 0]);
        broke.set(if tick == 10 { bench.now() } else { broke.get() });
    });
    bench.assert_holding();
    assert!(summary.ticks == 12 && is_one_target(&bench.sent_since(broke.get())));
}

#[test]
fn a_frozen_joint() {
    // At 0.3 rad/s it takes a quarter of a second to fall a whole lead behind.
    row(|bench| bench.arm.borrow_mut().block_joint(0, true), 260 + 500, "joint 1 has stayed", Then::Holds);
}

#[test]
fn a_zero_that_slips_is_held_where_the_arm_is_and_not_chased() {
    for degrees in [20f64, -85.0] {
        let before = Cell::new(JointState::default());
        let slip = |bench: &Bench| {
            before.set(bench.pose());
            bench.arm.borrow_mut().slip_joint(0, degrees.to_radians());
        };
        row(slip, 15, "joint 1's reading jumped", Then::Holds);

        let bench = Bench::over_table();
        bench.run(&mut bench.enable().unwrap(), &motion(40, 0), sweep, |tick| {
            if tick == 10 {
                slip(&bench);
            }
        });
        bench.sleep(Duration::from_secs(5));
        assert!(bench.pose().distance(&before.get()) < Limits::default().lead());
    }
}

#[test]
fn stray_frames_and_a_garbled_angle_now_and_then_change_nothing() {
    let bench = Bench::over_table();
    let mut controller = bench.enable().unwrap();
    let (mut random, mut count) = (rand_pcg::Pcg64::seed_from_u64(1), 0);
    bench.tamper(move |frame| {
        count += u32::from(frame.id == 0x2A5);
        Some(match frame.id {
            0x251..=0x256 => CanFrame { id: random.random_range(0x480..0x800), data: random.random() },
            0x2A5 if count % 7 == 0 => CanFrame { data: [0, 2, 0, 0, 0, 0, 0, 0], ..frame },
            _ => frame,
        })
    });
    let (summary, records) = bench.run(&mut controller, &motion(40, 0), sweep, |_| ());
    assert_eq!(summary.fault, None);
    assert!(records[39].executed.distance(&swept(39)) < 1e-9);
    // The motors' own frames are gone, and their last values are not passed off as new.
    assert_eq!((records[39].dynamics.velocities, records[39].dynamics.efforts), (None, None));
}

#[test]
fn random_bytes_in_every_frame() {
    for seed in 0..200 {
        let bench = Bench::over_table();
        let (summary, _) = bench.run(&mut bench.enable().unwrap(), &motion(40, 0), sweep, |tick| {
            let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
            if tick == 10 {
                bench.tamper(move |frame| Some(CanFrame { data: random.random(), ..frame }));
            }
        });
        assert!(summary.fault.is_some() && summary.ticks == 12);
        bench.assert_holding();
    }
}
