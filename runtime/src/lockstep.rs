//! Runs the loop on one thread and a virtual clock: as fast as the CPU allows, and the same every time.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::policy::Answer;
use crate::time::SERVO_PHASE;
use crate::{Clock, Controller, Mode, Monitor, Motion, Policy, SERVO_PERIOD, Summary, TickRecord, Time};

/// Runs one motion and leaves the arm holding. Sleeping on `clock` is what moves the simulated world on.
pub fn run(
    controller: &mut Controller,
    clock: &dyn Clock,
    policy: &mut dyn Policy,
    motion: &Motion,
    monitor: Option<&mut dyn Monitor>,
    mut observe: impl FnMut(TickRecord) -> ControlFlow<()>,
) -> Summary {
    let (mut servo, mut tick) = match controller.begin(motion, monitor, clock, Duration::ZERO) {
        Ok(parts) => parts,
        Err(fault) => return Summary::refused(fault),
    };
    let mut summary = Summary::default();
    let mut in_flight: Option<(Answer, _, Time)> = None;
    let mut servo_due = clock.now() + SERVO_PHASE;

    for index in 0..motion.ticks {
        while servo_due < tick.due(index) {
            clock.sleep_until(servo_due);
            if let Some((answer, diagnostics, _)) = in_flight.take_if(|(.., lands)| *lands <= servo_due) {
                servo.links().deliver(answer, diagnostics);
            }
            servo.step(servo_due);
            servo_due += SERVO_PERIOD;
        }
        clock.sleep_until(tick.due(index));
        let (record, request) = tick.step(index, clock.now());
        if let Some(request) = request {
            in_flight = Some((Answer::from_policy(policy, &request), policy.diagnostics(), clock.now() + motion.delay));
        }
        summary.count(&record);
        let running = record.mode == Mode::Running;
        if observe(record).is_break() || !running {
            break;
        }
    }
    clock.sleep_until(servo_due);
    summary.fault = servo.finish(servo_due);
    summary
}
