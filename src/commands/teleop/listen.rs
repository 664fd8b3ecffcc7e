//! The vendor's wiring: a leader drives the follower over one bus, and Chanter logs both. It sends no frame, so it
//! can neither limit nor hold the arm.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail};
use chanter_drivers::can::Bus;
use chanter_drivers::piper::Overheard;
use chanter_runtime::{Control, Fault, JointState, Mode, Observation, Summary, TICK_PERIOD, TickRecord, Time};

use crate::rig::{OpenCamera, Rig};

const POLL_PERIOD: Duration = Duration::from_millis(4);
const FEEDBACK_LIMIT: Duration = Duration::from_millis(250);
const FIRST_FEEDBACK_LIMIT: Duration = Duration::from_secs(1);

struct Listener<'a> {
    rig: &'a Rig<'a>,
    bus: Overheard,
    /// The follower's pose, and when it was heard.
    measured: Option<(JointState, Time)>,
}

impl Listener<'_> {
    fn listen_until(&mut self, deadline: Time) -> Result<(), Fault> {
        let clock = self.rig.clock();
        loop {
            self.bus.poll()?;
            if let (Some(joints), Some(gripper)) = (self.bus.measured.take_new(), self.bus.measured.gripper) {
                self.measured = Some((JointState { joints, gripper }, clock.now()));
                self.rig.tap.measured.put(JointState { joints, gripper });
            }
            if clock.now() >= deadline {
                return Ok(());
            }
            clock.sleep_until(deadline.min(clock.now() + POLL_PERIOD));
        }
    }
}

pub fn run(
    rig: &Rig,
    bus: Box<dyn Bus>,
    mut cameras: Vec<OpenCamera>,
    mut observe: impl FnMut(TickRecord) -> ControlFlow<()>,
) -> Result<Summary> {
    let (clock, mut listener) = (rig.clock(), Listener { rig, bus: Overheard::new(bus), measured: None });
    listener.listen_until(clock.now() + FIRST_FEEDBACK_LIMIT)?;
    let (start, mut summary, mut next) = (clock.now(), Summary::default(), 0);
    while summary.fault.is_none() && !summary.stopped {
        let heard = listener.listen_until(start + TICK_PERIOD * next);
        let Some((measured, when)) = listener.measured else {
            bail!("no follower is sending its pose on {}. Check its power and the CAN cable", rig.launch.arm.bus)
        };
        let (now, stale) = (clock.now(), |age| Fault::StaleFeedback { what: "pose", age, limit: FEEDBACK_LIMIT });
        let tick = now.since(start).div_duration_f64(TICK_PERIOD) as u32;
        let frames: Vec<_> = cameras.iter_mut().map(|open| open.camera.newest(now)).collect();
        let seen = cameras.iter().zip(&frames).try_for_each(|(open, frame)| frame.check_age(&open.name, now));
        summary.fault = heard.and(seen).err().or(Some(now.since(when)).filter(|age| *age > FEEDBACK_LIMIT).map(stale));
        summary.stopped = rig.stop.is_requested();
        summary.missed_ticks += u64::from(tick.saturating_sub(next));

        let commanded = listener.bus.commanded.or(&measured);
        let record = TickRecord {
            lateness: now.since(start + TICK_PERIOD * tick),
            mode: if summary.fault.is_some() { Mode::Fault } else { Mode::Running },
            control: if listener.bus.commanded.joints().is_some() { Control::Teleop } else { Control::Waiting },
            fault: summary.fault.clone(),
            ..TickRecord::at_rest(now, Observation { tick: tick.into(), measured, frames }, commanded)
        };
        if observe(record).is_break() {
            break;
        }
        next = tick.max(next) + 1;
    }
    Ok(summary)
}
