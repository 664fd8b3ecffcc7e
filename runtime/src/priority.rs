//! Real-time scheduling for the threads that keep time.

use std::io;

use rustix::mm::MlockAllFlags;

/// SCHED_FIFO priorities, above the kernel's threaded interrupts (50) and below its watchdogs (99).
#[derive(Clone, Copy, Debug)]
pub enum Priority {
    /// An operator's device, or an emulated arm, which stands in for hardware that never waits for the host.
    Device = 70,
    /// The 10 Hz tick.
    Tick = 79,
    /// The 100 Hz servo.
    Servo = 80,
}

/// Puts the calling thread under SCHED_FIFO.
pub fn raise(priority: Priority) -> io::Result<()> {
    let parameters = libc::sched_param { sched_priority: priority as i32 };
    // SAFETY: `parameters` is valid for the call, and the thread is the caller.
    match unsafe { libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters) } {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Whether the loop's threads will be allowed their priority, tried on a thread of its own.
pub fn check() -> io::Result<()> {
    std::thread::spawn(|| raise(Priority::Servo)).join().expect("raising a priority does not panic")
}

/// Keeps the pages in use from being swapped out, without loading those that are not.
pub fn lock_memory() -> io::Result<()> {
    // Future pages are left out, because locking them makes allocation fail at the lock limit.
    Ok(rustix::mm::mlockall(MlockAllFlags::CURRENT | MlockAllFlags::ONFAULT)?)
}

/// Undoes [`lock_memory`].
pub fn unlock_memory() -> io::Result<()> {
    Ok(rustix::mm::munlockall()?)
}
