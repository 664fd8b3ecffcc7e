//! One camera at a time in librealsense.
//!
//! Enumerating opens every RealSense on the machine, and silently leaves out one that another thread has open.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

/// Starting a camera takes a second or two. A thread that keeps its turn this long has hung.
const LONGEST_TURN: Duration = Duration::from_secs(5);

/// Waits until no other thread is enumerating, starting or resetting a camera. A thread that has hung must not keep the
/// other cameras from reconnecting, so in the end this goes on without the lock.
pub(super) fn take() -> Option<MutexGuard<'static, ()>> {
    static LOCK: Mutex<()> = Mutex::new(());
    static LAST_TAKEN: Mutex<Option<Instant>> = Mutex::new(None);
    loop {
        let mut last_taken = LAST_TAKEN.lock().expect("nothing panics while it holds this");
        let guard = match LOCK.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(crashed)) => Some(crashed.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        };
        if guard.is_some() || last_taken.is_some_and(|taken| taken.elapsed() > LONGEST_TURN) {
            *last_taken = Some(Instant::now());
            return guard;
        }
        drop(last_taken);
        thread::sleep(Duration::from_millis(10));
    }
}
