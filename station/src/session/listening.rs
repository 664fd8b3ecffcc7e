//! Reading the bus while the job waits for something else.
//!
//! The arm's feedback fills the bus's buffer within a second, and later frames are dropped. A leader that was bumped
//! during a question would then never be heard.

use std::thread;
use std::time::Duration;

use chanter_runtime::MonotonicClock;
use crossbeam::channel::{self, RecvTimeoutError};

use crate::rig::Rig;

const PERIOD: Duration = Duration::from_millis(10);

/// Calls `listen` again and again on another thread, until `wait` returns. The arm's monitor remembers another sender,
/// so the next check of the arm reports it.
pub(super) fn listen_while<T>(
    rig: &Rig,
    mut listen: impl FnMut(&MonotonicClock) + Send,
    wait: impl FnOnce() -> T,
) -> T {
    let Some(clock) = rig.real_clock() else { return wait() };
    thread::scope(|scope| {
        let (_waiting, ended) = channel::bounded::<()>(0);
        scope.spawn(move || {
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                listen(&clock);
            }
        });
        wait()
    })
}
