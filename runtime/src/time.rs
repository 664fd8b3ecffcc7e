//! Time, and the clocks that tell it.

use std::ops::{Add, AddAssign};
use std::time::Duration;

pub const TICK_HZ: u32 = 10;
pub const TICK_PERIOD: Duration = Duration::from_millis(1000 / TICK_HZ as u64);
pub const SERVO_PERIOD: Duration = Duration::from_millis(10);
/// Servo steps fall midway between multiples of their period, so they never race a tick. Each commands
/// the pose wanted this much later: the middle of the time for which that command stands.
pub(crate) const SERVO_PHASE: Duration = Duration::from_millis(5);

/// A moment on one [`Clock`], counted from that clock's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Duration);

impl Time {
    pub const ZERO: Self = Self(Duration::ZERO);

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, span: Duration) {
        self.0 += span;
    }
}

pub trait Clock {
    fn now(&self) -> Time;

    /// Returns at once if the deadline has passed.
    fn sleep_until(&self, deadline: Time);

    fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span);
    }
}

/// The machine's monotonic clock. Copies share their start.
#[derive(Clone, Copy, Debug)]
pub struct MonotonicClock {
    start: Duration,
}

impl MonotonicClock {
    pub fn start() -> Self {
        Self { start: since_boot() }
    }
}

impl Clock for MonotonicClock {
    fn now(&self) -> Time {
        Time(since_boot() - self.start)
    }

    fn sleep_until(&self, deadline: Time) {
        // An absolute deadline, unlike `thread::sleep`, cannot slip by being preempted on the way in.
        let wake = self.start + deadline.0;
        let wake = libc::timespec { tv_sec: wake.as_secs() as _, tv_nsec: wake.subsec_nanos() as _ };
        // SAFETY: `wake` is a valid timespec, and an absolute sleep takes no remainder.
        while unsafe { libc::clock_nanosleep(libc::CLOCK_MONOTONIC, libc::TIMER_ABSTIME, &wake, std::ptr::null_mut()) }
            == libc::EINTR
        {}
    }
}

fn since_boot() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing, and this clock always exists on Linux.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}
