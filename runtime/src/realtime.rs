//! Runs the loop against the machine's clock: servo and tick each on a thread, on absolute deadlines.

use std::ops::ControlFlow;
use std::thread::{self, Scope, ScopedJoinHandle, Thread};
use std::time::Duration;

use crate::priority::{self, Priority};
use crate::servo::Servo;
use crate::tick::Tick;
use crate::time::SERVO_PHASE;
use crate::{
    Clock, Controller, Fault, Latencies, Mode, Monitor, MonotonicClock, Motion, Queue, SERVO_PERIOD, Stop, Summary,
    TICK_PERIOD, TickRecord, Time, Worker,
};

/// Lets both threads start and take their priority before anything is due.
const START_MARGIN: Duration = Duration::from_millis(20);
/// An observer that is this many ticks behind has stalled, which is a fault.
const OBSERVER_BACKLOG: usize = 20;
/// Room for the ticks that pass until the arm holds, so that the observer misses none.
const SPARE_RECORDS: usize = 10;

/// The ticks on their way to the observer.
struct Outbox {
    records: Queue<TickRecord>,
    observer: Thread,
    closed: Stop,
}

/// Runs one motion and leaves the arm holding. `observe` runs on the calling thread, and may be up to two seconds
/// behind. Only a motion that an operator steers throughout can do without a worker.
pub fn run(
    controller: &mut Controller,
    clock: MonotonicClock,
    worker: Option<&Worker>,
    motion: &Motion,
    monitor: Option<&mut dyn Monitor>,
    observe: impl FnMut(TickRecord) -> ControlFlow<()>,
) -> Summary {
    let (servo, tick) = match controller.begin(motion, monitor, &clock, START_MARGIN) {
        Ok(parts) => parts,
        Err(fault) => return Summary::refused(fault),
    };
    let start = tick.due(0);
    let records = Queue::new(OBSERVER_BACKLOG + SPARE_RECORDS);
    let outbox = &Outbox { records, observer: thread::current(), closed: Stop::default() };
    let end = &Stop::default();

    thread::scope(|scope| {
        let observing = EndOnDrop(end);
        let servo = spawn(scope, "servo", Priority::Servo, end, move || keep_servo_time(servo, clock, start, end));
        let tick = spawn(scope, "tick", Priority::Tick, end, move || {
            let _closing = EndOnDrop(&outbox.closed);
            keep_tick_time(tick, clock, motion, worker, outbox, end)
        });
        outbox.deliver(observe);
        drop(observing);
        let summary = tick.join().expect("the tick does not panic");
        let (servo_lateness, fault) = servo.join().expect("the servo does not panic");
        Summary { servo_lateness, fault, ..summary }
    })
}

impl Outbox {
    /// Returns after the last tick, or when `observe` breaks.
    fn deliver(&self, mut observe: impl FnMut(TickRecord) -> ControlFlow<()>) {
        loop {
            let was_closed = self.closed.is_requested();
            match self.records.pop().map(&mut observe) {
                Some(ControlFlow::Continue(())) => {}
                Some(ControlFlow::Break(())) => return,
                None if was_closed => return,
                None => thread::park_timeout(SERVO_PERIOD),
            }
        }
    }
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
    motion: &Motion,
    worker: Option<&Worker>,
    outbox: &Outbox,
    end: &Stop,
) -> Summary {
    let mut summary = Summary::default();
    let mut index = 0;
    while index < motion.ticks && !end.is_requested() {
        clock.sleep_until(tick.due(index));
        let now = clock.now();
        let late = now.since(tick.due(index));
        let missed = (late.div_duration_f64(TICK_PERIOD) as u64).min(motion.ticks - 1 - index);
        summary.missed_ticks += missed;
        index += missed;

        let (mut record, request) = tick.step(index, now);
        record.lateness = late;
        if let Some((request, worker)) = request.zip(worker) {
            worker.submit(request, motion.delay, tick.links().clone());
        }
        summary.count(&record);
        let running = record.mode == Mode::Running;
        summary.unobserved_ticks += u64::from(!outbox.records.push(record));
        outbox.observer.unpark();
        if outbox.records.room() <= SPARE_RECORDS {
            tick.links().faults.put(Fault::ObserverStalled(TICK_PERIOD * OBSERVER_BACKLOG as u32));
        }
        if !running {
            break;
        }
        index += 1;
    }
    summary
}
