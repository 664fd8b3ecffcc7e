//! Time, and the clocks that tell it.

use std::ops::{Add, AddAssign};
use std::time::Duration;

use rustix::io::Errno;
use rustix::time::{ClockId, DynamicClockId, Timespec};

/// How often the policy may be asked.
pub const TICK_HZ: u32 = 10;
/// The time between two ticks.
pub const TICK_PERIOD: Duration = Duration::from_millis(1000 / TICK_HZ as u64);
/// The time between two commands to the arm.
pub const SERVO_PERIOD: Duration = Duration::from_millis(10);
/// Servo steps fall midway between multiples of their period, so they never race a tick. Each commands
/// the pose wanted this much later: the middle of the time for which that command stands.
pub(crate) const SERVO_PHASE: Duration = Duration::from_millis(5);

/// A moment on one [`Clock`], counted from that clock's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Duration);

impl Time {
    /// The clock's start.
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

/// The machine's time, or a simulation's.
pub trait Clock {
    /// Never goes backwards.
    fn now(&self) -> Time;

    /// Returns at once if the deadline has passed.
    fn sleep_until(&self, deadline: Time);

    /// Sleeps for a span from now.
    fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span);
    }
}

/// The machine's monotonic clock. It goes on while the machine is suspended, so a suspend shows as a gap. Copies share
/// their start.
#[derive(Clone, Copy, Debug)]
pub struct MonotonicClock {
    start: Duration,
}

impl MonotonicClock {
    /// A clock that reads zero now.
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
        let wake = Timespec::try_from(self.start + deadline.0).expect("the deadline is not centuries away");
        while rustix::thread::clock_nanosleep_absolute(ClockId::Boottime, &wake) == Err(Errno::INTR) {}
    }
}

fn since_boot() -> Duration {
    let now = rustix::time::clock_gettime_dynamic(DynamicClockId::Boottime).expect("Linux has this clock");
    now.try_into().expect("the time since boot is not negative")
}
