//! Enabling a PiPER where it stands, and streaming joint targets to it.

use std::time::Duration;

use chanter_runtime::kinematics::Model;
use chanter_runtime::{Arm, Clock, Command, Envelope, Fault, JointState, Limits, Reading, SERVO_PERIOD, Time};

use super::connection::{Connection, LISTEN_AT_LEAST};
use super::feedback::FLAG_ENABLED;
use super::identity::{ConnectError, Identity};
use super::monitor::Monitor;
use super::request::{ALL_JOINTS, CONTROL_CAN, MOVE_JOINT, Request};
use super::units::{FULL_SPEED, joint_pair, to_micrometres};

const ENABLE_LIMIT: Duration = Duration::from_secs(5);
const MODE_LIMIT: Duration = Duration::from_secs(1);

pub struct Piper {
    link: Connection,
    identity: Identity,
    speed_percent: u8,
}

impl Piper {
    /// Nothing that this sends can move the arm.
    pub fn identify(mut link: Connection, clock: &dyn Clock) -> Result<Self, ConnectError> {
        let identity = link.identify(clock)?;
        Ok(Self { link, identity, speed_percent: 1 })
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.link
    }

    /// From now on the gripper is neither commanded nor checked. It keeps its last target.
    pub fn leave_gripper_alone(&mut self) {
        self.link.monitor.ignores_gripper = true;
    }

    fn uses_gripper(&self) -> bool {
        !self.link.monitor.ignores_gripper
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Checks the arm against the configured model and limits, and gives the envelope to guard it with.
    pub fn fit(&mut self, model: Model, limits: &Limits) -> Result<Envelope, ConnectError> {
        let kinematics = self.identity.kinematics(model)?;
        if self.uses_gripper() {
            self.identity.check_gripper(limits.gripper_range)?;
        }
        // The arm's own cap is a second line of defence, with room to catch up.
        self.speed_percent = (200.0 * limits.speed / FULL_SPEED).ceil().clamp(1.0, 100.0) as u8;
        Ok(Envelope { kinematics, limits: limits.clone() })
    }

    fn mode(&self) -> Request {
        Request::Mode { control: CONTROL_CAN, movement: MOVE_JOINT, speed_percent: self.speed_percent, mount: 0 }
    }
}

impl Arm for Piper {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        // While the operator was being asked, the arm may have been moved, or something may have begun to command it.
        self.link.listen_afresh_for(clock, LISTEN_AT_LEAST)?;
        self.link.monitor.check_well()?;
        self.link.monitor.check_planned()?;

        // An old or zero target may be waiting in the arm, so the measured pose goes before anything that could
        // start it. Until the motors are on the pose may still change, and it is measured again each time.
        let mut command = hold(&pose_to_keep(&self.link.monitor)?)?;
        self.link.repeat(clock, ENABLE_LIMIT, Monitor::check_enabled, |link| {
            command = hold(&pose_to_keep(&link.monitor)?)?;
            let [first, second, third] = joint_targets(&command);
            link.send([first, second, third, Request::Enable { joint: ALL_JOINTS }])
        })?;
        let ([first, second, third], mode) = (joint_targets(&command), self.mode());
        self.link.repeat(clock, MODE_LIMIT, Monitor::check_mode, |link| {
            link.send([first, second, third, mode, first, second, third])
        })?;

        if !self.uses_gripper() {
            return Ok(command);
        }
        // Clearing turns the gripper off for a moment, which would drop what it holds.
        if self.link.monitor.gripper()?.flags & FLAG_ENABLED == 0 {
            self.link.send([gripper(&command, false)])?;
            self.link.wait(clock, SERVO_PERIOD, |_, _| false)?;
        }
        self.link.send([gripper(&command, true)])?;
        self.link.wait(clock, SERVO_PERIOD, |_, _| false)?;
        Ok(command)
    }

    fn refresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.link.listen_afresh(clock)
    }

    fn release(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.link.listen_afresh(clock)?;
        self.link.monitor.check_well()?;
        if !self.link.monitor.measured()?.is_folded() {
            return Err(Fault::NotFolded);
        }
        self.link.repeat(clock, MODE_LIMIT, Monitor::check_disabled, |link| {
            link.send([Request::Disable { joint: ALL_JOINTS }])
        })
    }

    fn read(&mut self, now: Time) -> Reading {
        let health = self.link.poll(now, drop).and_then(|()| {
            let monitor = &self.link.monitor;
            monitor.check_well().and(monitor.check_enabled()).and(monitor.check_mode()).and(monitor.check_gripper())
        });
        Reading { measured: self.link.monitor.measured().ok(), fault: health.err() }
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        // A mode frame would take the arm from under the hand that is teaching it.
        self.link.monitor.check_free()?;
        let [first, second, third] = joint_targets(command);
        match self.uses_gripper() {
            true => self.link.send([self.mode(), first, second, third, gripper(command, true)]),
            false => self.link.send([self.mode(), first, second, third]),
        }
    }
}

/// The measured pose, but that a gripper which is squeezing something goes on squeezing.
fn pose_to_keep(monitor: &Monitor) -> Result<JointState, Fault> {
    /// 0.001 N·m. An empty gripper at rest reads a few dozen.
    const SQUEEZING: u16 = 200;
    /// m.
    const SQUEEZE: f64 = 0.01;
    let (measured, gripper) = (monitor.measured()?, monitor.gripper()?);
    let is_squeezing = gripper.flags & FLAG_ENABLED != 0 && gripper.effort.unsigned_abs() >= SQUEEZING;
    Ok(JointState { gripper: measured.gripper - if is_squeezing { SQUEEZE } else { 0.0 }, ..measured })
}

fn joint_targets(command: &Command) -> [Request; 3] {
    [0, 1, 2].map(|pair| Request::JointTarget { pair, angles: joint_pair(&command.target().joints, pair) })
}

fn gripper(command: &Command, enable: bool) -> Request {
    let (opening, effort) = (to_micrometres(command.target().gripper), (command.grip_effort() * 1000.0) as u16);
    Request::Gripper { opening, effort, enable, clear_error: !enable }
}
