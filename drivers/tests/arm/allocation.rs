//! The servo thread never calls the allocator, whose locks and page faults would make it late.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use chanter_drivers::can::{Bus, CanFrame, PtyAdapter, Slcan};
use chanter_drivers::piper::{Connection, Emulator, EmulatorSettings, Piper};
use chanter_runtime::kinematics::Model;
use chanter_runtime::{
    Clock, Controller, Diagnostics, JointState, Limits, MonotonicClock, Motion, Policy, PolicyError, Request, Rows,
    Stop, Worker, priority, realtime,
};

use crate::bench::OVER_TABLE;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes on to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Each servo step ends by sending, so this sees every step but what follows the last.
struct Watched {
    bus: Slcan,
    /// The servo thread's count at its first step.
    first: Option<usize>,
    /// Its steps, and its calls since the first.
    tally: Arc<[AtomicUsize; 2]>,
}

impl Bus for Watched {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        if thread::current().name() == Some("servo") {
            self.tally[0].fetch_add(1, Ordering::Relaxed);
            self.tally[1].store(CALLS.get() - *self.first.get_or_insert(CALLS.get()), Ordering::Relaxed);
        }
        self.bus.send(frames)
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        self.bus.receive()
    }
}

/// Swings further and faster than the guard allows, and into the table.
struct Wild;

impl Policy for Wild {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let swing = if request.observation.tick % 20 < 14 { 2.0 } else { -2.0 };
        Ok((0..30)
            .map(|_| JointState { joints: OVER_TABLE.joints.map(|angle| angle + swing), gripper: 0.07 })
            .collect())
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        Some(Arc::new("something to free".into()))
    }
}

#[test]
fn the_servo_thread_neither_allocates_nor_frees_while_following_clamping_or_stopping() {
    let before = CALLS.get();
    drop(std::hint::black_box(vec![1]));
    assert_eq!(CALLS.get() - before, 2);

    let (mut adapter, clock, end) = (PtyAdapter::create().unwrap(), MonotonicClock::start(), Stop::default());
    let (tally, bus) = (Arc::<[AtomicUsize; 2]>::default(), Slcan::open(&adapter.path()).unwrap());
    let ended = end.clone();
    thread::spawn(move || {
        priority::raise(priority::Priority::Device).ok();
        let mut arm = Emulator::holding(&EmulatorSettings::default(), &OVER_TABLE);
        while !ended.is_requested() {
            arm.step(&mut adapter, None).ok();
            clock.sleep(Emulator::STEP);
        }
    });
    let link = Connection::listen(Box::new(Watched { bus, first: None, tally: tally.clone() }), &clock).unwrap();
    let mut arm = Piper::identify(link, &clock).unwrap();
    let geometry = arm.geometry(Model::Piper, &clock).unwrap();
    let envelope = arm.fit(geometry, &Limits::default()).unwrap();
    let mut controller = Controller::enable(Box::new(arm), envelope, Vec::new(), Stop::default(), &clock).unwrap();
    let (worker, ()) = Worker::spawn(|| Ok::<_, ()>((Box::new(Wild) as Box<dyn Policy>, ()))).unwrap();

    let motion = Motion::lasting(100);
    let summary = realtime::run(&mut controller, clock, Some(&worker), &motion, None, |tick| {
        if tick.observation.tick >= 20 {
            motion.halt.request();
        }
        ControlFlow::Continue(())
    });
    end.request();
    assert_eq!(summary.fault, None);
    assert!(summary.stopped && summary.interventions.clamps() > 0 && !summary.inference.is_empty());
    let [steps, calls] = [0, 1].map(|at| tally[at].load(Ordering::Relaxed));
    assert!(steps > 20);
    assert_eq!(calls, 0);
}
