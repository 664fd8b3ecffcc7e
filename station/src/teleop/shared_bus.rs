//! The vendor's wiring: a leader drives the follower over one bus, and Chanter logs both. It sends no frame, so it
//! can neither limit nor hold the arm.

use std::ops::ControlFlow;
use std::time::Duration;

use chanter_drivers::piper::PassiveListener;
use chanter_episodes::Outcome;
use chanter_runtime::{ArmKind, Control, Fault, JointState, Mode, Observation, Summary, TICK_PERIOD, TickRecord, Time};

use super::{EpisodeRecorder, Job, Recorded, collection, keys};
use crate::rig::{OpenCamera, Pace, Rig};
use crate::session::{MotionRecorder, header};
use crate::{Error, Result};

const POLL_PERIOD: Duration = Duration::from_millis(4);
const FEEDBACK_LIMIT: Duration = Duration::from_millis(250);
const FIRST_FEEDBACK_LIMIT: Duration = Duration::from_secs(1);

pub(super) fn record(job: Job) -> Result<Recorded> {
    let Job { station, publishers, .. } = job;
    let rig = Rig::open(station.launch, job.trial.scene()?, Pace::Real, &station.stop);
    let cameras = rig.open_cameras(0..0)?;
    // Nothing may be sent, so the arm cannot be asked. The emulator has no leader, so this pair is taken to be real.
    let header = header(station.launch, &cameras, ArmKind::Real);
    collection::check_continues(&job.collection, &job.folder, &header)?;
    let listener = Listener { rig: &rig, bus: PassiveListener::new(rig.open_bus()?), measured: None };
    rig.leader_record().remember()?;

    keys::explain(station.operator, None);
    let (commands, keys) = keys::handler(None);
    let _keys = station.operator.watch_keys(&station.stop, keys);
    let mut recent = MotionRecorder::on_fault(&job.folder, None, header.clone());
    let mut recorder = EpisodeRecorder::new(job, header, rig.judged_simulation().cloned(), commands, None);
    let summary = listen(listener, cameras, |tick| {
        publishers.publish(&tick);
        let flow = recorder.take(&tick);
        recent.record(tick)?;
        flow
    })?;
    let fault_recording =
        recent.finish(&Outcome { fault: summary.fault.as_ref().map(ToString::to_string), ..Outcome::default() });
    Ok(Recorded { recorder, summary, fault_recording })
}

struct Listener<'a> {
    rig: &'a Rig<'a>,
    bus: PassiveListener,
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
                self.rig.mirror(JointState { joints, gripper });
            }
            if clock.now() >= deadline {
                return Ok(());
            }
            clock.sleep_until(deadline.min(clock.now() + POLL_PERIOD));
        }
    }
}

fn listen(
    mut listener: Listener,
    mut cameras: Vec<OpenCamera>,
    mut observe: impl FnMut(TickRecord) -> ControlFlow<()>,
) -> Result<Summary> {
    let rig = listener.rig;
    let clock = rig.clock();
    listener.listen_until(clock.now() + FIRST_FEEDBACK_LIMIT)?;
    let start = clock.now();
    let mut summary = Summary::default();
    let mut next = 0;
    while summary.fault.is_none() && !summary.stopped {
        let heard = listener.listen_until(start + TICK_PERIOD * next);
        let Some((measured, when)) = listener.measured else {
            let bus = &rig.launch.arm.bus;
            return Err(Error::Device(format!(
                "no follower is sending its pose on {bus}. Check its power and the CAN cable"
            )));
        };
        let now = clock.now();
        let tick = now.since(start).div_duration_f64(TICK_PERIOD) as u32;
        let frames: Vec<_> = cameras.iter_mut().map(|open| open.camera.newest(now)).collect();
        let seen = cameras
            .iter()
            .zip(&frames)
            .try_for_each(|(open, frame)| open.camera.check_age(&open.name, now.since(frame.captured)));
        let age = now.since(when);
        let stale = (age > FEEDBACK_LIMIT).then_some(Fault::StaleFeedback { what: "pose", age, limit: FEEDBACK_LIMIT });
        summary.fault = heard.and(seen).err().or(stale);
        summary.stopped = rig.stop.is_requested();
        summary.missed_ticks += u64::from(tick.saturating_sub(next));

        let commanded = listener.bus.commanded.or(&measured);
        let record = TickRecord {
            dynamics: listener.bus.take_dynamics(rig.launch.arm.model),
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
