//! What signals do, which depends on whether an arm may be moving.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use chanter_runtime::Stop;
use chanter_station::Launch;
use chanter_station::launch::BusAddress;
use chanter_station::rig::Pace;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

use crate::terminal;

const ENDING: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];
/// These would otherwise abort or suspend the process in mid-motion.
const INTERRUPTING: [c_int; 2] = [SIGQUIT, SIGTSTP];
/// The arm holds within a servo step of a stop. If the process has not ended this long after, a disk or a library
/// is stuck, and it is ended regardless.
const EXIT_LIMIT: Duration = Duration::from_millis(1700);
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// For a job that moves no arm. A signal that would end the process asks the job to end tidily, unless it is being
/// ignored, as under `nohup`. Ctrl-Z suspends it as usual.
pub fn end_tidily() -> Result<Stop> {
    request_on(ENDING.into_iter().filter(|signal| !is_ignored(*signal)))
}

/// As [`end_tidily`], but the process is ended if it is stuck in a device or a model.
pub fn end_soon() -> Result<Stop> {
    let stop = end_tidily()?;
    exit_soon_after(stop.clone())?;
    Ok(stop)
}

/// For a job that moves the launch file's arm. With a real one, every signal that can be caught is a hold, even under
/// `nohup`: whoever has lost the terminal has lost the stop key.
pub fn hold_arm(launch: &Launch, pace: Pace) -> Result<Stop> {
    let all = ENDING.into_iter().chain(INTERRUPTING);
    let stop = match pace {
        _ if launch.arm.bus != BusAddress::Sim => request_on(all)?,
        Pace::Real => request_on(all.filter(|signal| !is_ignored(*signal)))?,
        Pace::Virtual => end_tidily()?,
    };
    exit_soon_after(stop.clone())?;
    Ok(stop)
}

fn request_on(signals: impl Iterator<Item = c_int>) -> Result<Stop> {
    let stop = Stop::default();
    for signal in signals {
        signal_hook::flag::register(signal, stop.flag())?;
    }
    Ok(stop)
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only writes the current one, and zeros are a valid action as well.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn exit_soon_after(stop: Stop) -> Result<()> {
    thread::Builder::new().name("exit".into()).spawn(move || {
        while !stop.is_requested() {
            thread::sleep(POLL_PERIOD);
        }
        thread::sleep(EXIT_LIMIT);
        // On a thread of its own, in case the terminal is what is stuck.
        thread::spawn(|| {
            terminal::say(format_args!("error: still busy after a stop, so ending now; the arm keeps its target"))
        });
        thread::sleep(POLL_PERIOD);
        crate::exit(1)
    })?;
    Ok(())
}
