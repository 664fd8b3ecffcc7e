//! Streaming joint targets to a PiPER.

use std::time::Duration;

use chanter_runtime::kinematics::Model;
use chanter_runtime::{Arm, Clock, Command, Envelope, Fault, JointState, Limits, Reading, Time};

use super::connection::Connection;
use super::enabling::{Enabling, each_joint};
use super::geometry::{self, Geometry};
use super::identity::{ConnectError, Identity};
use super::monitor::Monitor;
use super::request::Request;
use super::units::{FULL_SPEED, joint_pair, to_micrometres};

const DISABLE_LIMIT: Duration = Duration::from_secs(1);

pub struct Piper {
    link: Connection,
    identity: Identity,
    /// These two are the defaults until the arm has been fitted.
    model: Model,
    limits: Limits,
}

impl Piper {
    /// Nothing that this sends can move the arm.
    pub fn identify(mut link: Connection, clock: &dyn Clock) -> Result<Self, ConnectError> {
        let identity = link.identify(clock)?;
        Ok(Self { link, identity, model: Model::default(), limits: Limits::default() })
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

    /// Checks that the arm is of the configured model. Sends nothing.
    pub fn geometry(&mut self, model: Model, clock: &dyn Clock) -> Result<Geometry, ConnectError> {
        geometry::check(&mut self.link, &self.identity, model, clock)
    }

    /// Checks the arm against the configured limits, and gives the envelope to guard it with.
    pub fn fit(&mut self, geometry: Geometry, limits: &Limits) -> Result<Envelope, ConnectError> {
        if self.uses_gripper() {
            self.identity.check_gripper(limits.gripper_range)?;
        }
        self.model = geometry.kinematics.model();
        self.limits = limits.clone();
        Ok(Envelope { kinematics: geometry.kinematics, limits: limits.clone() })
    }
}

impl Arm for Piper {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        Enabling { link: &mut self.link, clock, hold, limits: &self.limits }.run()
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
        self.link.repeat(clock, DISABLE_LIMIT, Monitor::check_disabled, |link| {
            link.send(each_joint(|joint| Request::Disable { joint }))
        })
    }

    fn read(&mut self, now: Time) -> Reading {
        let health = self.link.poll(now, drop).and_then(|()| {
            let monitor = &self.link.monitor;
            monitor.check_well().and(monitor.check_enabled()).and(monitor.check_mode()).and(monitor.check_gripper())
        });
        let monitor = &self.link.monitor;
        Reading { measured: monitor.measured().ok(), dynamics: monitor.dynamics(self.model), fault: health.err() }
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        // A mode frame would take the arm from under the hand that is teaching it.
        self.link.monitor.check_free()?;
        let [first, second, third] = joint_targets(command);
        let mode = joint_mode(&self.limits);
        match self.uses_gripper() {
            true => self.link.send([mode, first, second, third, gripper_target(command, true)]),
            false => self.link.send([mode, first, second, third]),
        }
    }
}

/// The arm's own speed cap is a second line of defence, with room to catch up.
pub(super) fn joint_mode(limits: &Limits) -> Request {
    Request::joint_mode((200.0 * limits.speed / FULL_SPEED).ceil())
}

pub(super) fn joint_targets(command: &Command) -> [Request; 3] {
    [0, 1, 2].map(|pair| Request::JointTarget { pair, angles: joint_pair(&command.target().joints, pair) })
}

/// Unless `enable`, this turns the gripper off and clears its errors.
pub(super) fn gripper_target(command: &Command, enable: bool) -> Request {
    let (opening, effort) = (to_micrometres(command.target().gripper), (command.grip_effort() * 1000.0) as u16);
    Request::Gripper { opening, effort, enable, clear_error: !enable }
}
