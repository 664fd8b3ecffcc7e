//! An enabled arm and its cameras, between motions.

use std::sync::Arc;
use std::time::Duration;

use crate::servo::Servo;
use crate::tick::Tick;
use crate::{
    Arm, Camera, Clock, Dynamics, Envelope, Fault, Guard, JointState, Monitor, Motion, Observation, Stop, TickRecord,
};

/// A camera, and the name that faults give it.
pub type NamedCamera = (Arc<str>, Box<dyn Camera>);

/// An arm with its motors on, behind the guard, and its cameras.
pub struct Controller {
    arm: Box<dyn Arm>,
    guard: Guard,
    cameras: Vec<NamedCamera>,
    stop: Stop,
    epoch: u64,
}

impl Controller {
    /// Turns the motors on and leaves the arm holding where it stands.
    pub fn enable(
        mut arm: Box<dyn Arm>,
        envelope: Envelope,
        cameras: Vec<NamedCamera>,
        stop: Stop,
        clock: &dyn Clock,
    ) -> Result<Self, Fault> {
        let hold = |measured: &JointState| match stop.is_requested() {
            true => Err(Fault::Stopped),
            false => Guard::first_command(&envelope, measured),
        };
        let command = arm.enable(clock, &hold)?;
        Ok(Self { arm, guard: Guard::new(envelope, command), cameras, stop, epoch: 0 })
    }

    /// The poses that the guard allows.
    pub fn envelope(&self) -> &Envelope {
        self.guard.envelope()
    }

    /// The pose that the arm is holding.
    pub fn held(&self) -> JointState {
        *self.guard.command().target()
    }

    /// The pose now, or whatever is wrong with the arm. Sends nothing.
    pub fn measure(&mut self, clock: &dyn Clock) -> Result<JointState, Fault> {
        Ok(self.read_afresh(clock)?.0)
    }

    fn read_afresh(&mut self, clock: &dyn Clock) -> Result<(JointState, Dynamics), Fault> {
        self.arm.refresh(clock)?;
        let reading = self.arm.read(clock.now());
        match reading.fault {
            Some(fault) => Err(fault),
            None => Ok((reading.measured.expect("a reading without a fault has a pose"), reading.dynamics)),
        }
    }

    /// What there is to see between motions. Sends nothing.
    pub fn look(&mut self, clock: &dyn Clock) -> Result<TickRecord, Fault> {
        let (measured, dynamics) = self.read_afresh(clock)?;
        let now = clock.now();
        let frames = self.cameras.iter_mut().map(|(_, camera)| camera.newest(now)).collect();
        Ok(TickRecord { dynamics, ..TickRecord::at_rest(now, Observation { tick: 0, measured, frames }, self.held()) })
    }

    /// Turns the motors off if the arm is folded.
    pub fn release(mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.release(clock)
    }

    /// Opens a new epoch from the measured pose, with its first tick `margin` from now.
    pub(crate) fn begin<'a>(
        &'a mut self,
        motion: &'a Motion,
        monitor: Option<&'a mut (dyn Monitor + '_)>,
        clock: &dyn Clock,
        margin: Duration,
    ) -> Result<(Servo<'a>, Tick<'a>), Fault> {
        let reading = self.read_afresh(clock)?;
        let start = clock.now() + margin;
        let speed = self.envelope().limits.speed;
        let servo = Servo::new(self.arm.as_mut(), &mut self.guard, &self.stop, &mut self.epoch, motion, reading, start);
        let monitor = monitor.map(|monitor| monitor as &mut dyn Monitor);
        let tick = Tick::new(&mut self.cameras, motion, monitor, start, speed, &servo);
        Ok((servo, tick))
    }
}
