//! Runs the loop against the machine's clock: servo and tick each on a thread, on absolute deadlines.

use std::ops::ControlFlow;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Sender};

use crate::priority::{self, Priority};
use crate::servo::Servo;
use crate::tick::Tick;
use crate::time::SERVO_PHASE;
use crate::{
    Assignment, Clock, Fault, Latencies, Mode, MonotonicClock, SERVO_PERIOD, Station, Stop, Summary, TICK_PERIOD,
    TickRecord, Time, Worker,
};

/// Lets both threads start and take their priority before anything is due.
const START_MARGIN: Duration = Duration::from_millis(20);
/// How far the observer may fall behind before ticks go unobserved.
const OBSERVER_BACKLOG: usize = 50;

/// Runs one motion and leaves the arm holding. `observe` runs on the calling thread and may be slow.
/// Only a motion that an operator steers throughout can do without a worker.
pub fn run(
    station: &mut Station,
    clock: MonotonicClock,
    worker: Option<&Worker>,
    assignment: &Assignment,
    mut observe: impl FnMut(TickRecord) -> ControlFlow<()>,
) -> Summary {
    let (servo, tick) = match station.begin(assignment, &clock, START_MARGIN) {
        Ok(parts) => parts,
        Err(fault) => return Summary::refused(fault),
    };
    let start = tick.due(0);
    let (records, observed) = channel::bounded(OBSERVER_BACKLOG);
    let end = &Stop::default();

    thread::scope(|scope| {
        let observing = EndOnDrop(end);
        let servo = spawn(scope, "servo", Priority::Servo, end, move || keep_servo_time(servo, clock, start, end));
        let tick = spawn(scope, "tick", Priority::Tick, end, move || {
            keep_tick_time(tick, clock, assignment, worker, &records, end)
        });
        let _ = observed.iter().try_for_each(&mut observe);
        drop(observing);
        let summary = tick.join().expect("the tick does not panic");
        let (servo_lateness, fault) = servo.join().expect("the servo does not panic");
        Summary { servo_lateness, fault, ..summary }
    })
}

/// Whichever thread ends first, by a panic too, ends the motion.
struct EndOnDrop<'a>(&'a Stop);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.request();
    }
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    priority: Priority,
    end: &'scope Stop,
    work: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    let body = move || {
        let _ending = EndOnDrop(end);
        // Callers learn of a refusal from `priority::check`, before the arm is enabled.
        priority::raise(priority).ok();
        work()
    };
    thread::Builder::new().name(name.into()).spawn_scoped(scope, body).expect("a thread can be started")
}

fn keep_servo_time(mut servo: Servo, clock: MonotonicClock, start: Time, end: &Stop) -> (Latencies, Option<Fault>) {
    let mut lateness = Latencies::default();
    let mut due = start + SERVO_PHASE;
    loop {
        clock.sleep_until(due);
        let late = clock.now().since(due);
        lateness.record(late);
        // Steps that were missed are skipped: a burst of them would break the speed limit.
        due += SERVO_PERIOD * late.div_duration_f64(SERVO_PERIOD) as u32;
        if end.is_requested() {
            return (lateness, servo.finish(due));
        }
        servo.step(due);
        due += SERVO_PERIOD;
    }
}

fn keep_tick_time(
    mut tick: Tick,
    clock: MonotonicClock,
    assignment: &Assignment,
    worker: Option<&Worker>,
    records: &Sender<TickRecord>,
    end: &Stop,
) -> Summary {
    let mut summary = Summary::default();
    let mut index = 0;
    while index < assignment.ticks && !end.is_requested() {
        clock.sleep_until(tick.due(index));
        let now = clock.now();
        let late = now.since(tick.due(index));
        let missed = (late.div_duration_f64(TICK_PERIOD) as u64).min(assignment.ticks - 1 - index);
        summary.missed_ticks += missed;
        index += missed;

        let (mut record, request) = tick.step(index, now);
        record.lateness = late;
        if let Some((request, worker)) = request.zip(worker) {
            worker.submit(request, assignment.delay, tick.links().clone());
        }
        summary.count(&record);
        let running = record.mode == Mode::Running;
        summary.unobserved_ticks += u64::from(records.try_send(record).is_err());
        if !running {
            break;
        }
        index += 1;
    }
    summary
}
