//! Notices that the process did not run between two motions. During a motion, the servo notices that itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use chanter_runtime::priority::{self, Priority};
use chanter_runtime::{Clock, Fault, MonotonicClock, TICK_PERIOD, Time};

/// After a longer pause, nobody expects the next move of a sequence any more.
const PAUSE_LIMIT: Duration = Duration::from_secs(1);

/// Its thread ends when this is dropped.
pub(super) struct PauseDetector(Arc<Heartbeat>);

/// The times are in milliseconds.
struct Heartbeat {
    clock: MonotonicClock,
    last_beat: AtomicU64,
    longest_gap: AtomicU64,
}

impl Heartbeat {
    fn now(&self) -> u64 {
        self.clock.now().since(Time::ZERO).as_millis() as u64
    }

    fn beat(&self) {
        let now = self.now();
        self.longest_gap.fetch_max(now.saturating_sub(self.last_beat.load(Ordering::SeqCst)), Ordering::SeqCst);
        self.last_beat.fetch_max(now, Ordering::SeqCst);
    }
}

impl PauseDetector {
    pub fn start(clock: MonotonicClock) -> Self {
        let detector = Self(Arc::new(Heartbeat { clock, last_beat: 0.into(), longest_gap: 0.into() }));
        detector.forget();
        let heartbeat = Arc::downgrade(&detector.0);
        let keep_beating = move || {
            // The session has warned if priorities are not allowed.
            priority::raise(Priority::Device).ok();
            while heartbeat.upgrade().map(|heartbeat| heartbeat.beat()).is_some() {
                clock.sleep(TICK_PERIOD);
            }
        };
        thread::Builder::new().name("heartbeat".into()).spawn(keep_beating).expect("a thread can be started");
        detector
    }

    /// Never blocks.
    pub fn check(&self) -> Result<(), Fault> {
        // Just after a pause, the thread may not have woken yet.
        self.0.beat();
        let gap = Duration::from_millis(self.0.longest_gap.load(Ordering::SeqCst));
        if gap > PAUSE_LIMIT { Err(Fault::HostStalled(gap)) } else { Ok(()) }
    }

    pub fn forget(&self) {
        self.0.beat();
        self.0.longest_gap.store(0, Ordering::SeqCst);
    }
}
