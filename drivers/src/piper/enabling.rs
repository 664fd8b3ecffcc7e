//! Turning a PiPER's motors on, in an order in which no old target can run.

use std::time::Duration;

use chanter_runtime::{Clock, Command, Fault, JOINTS, JointState, Limits, SERVO_PERIOD};

use super::connection::{Connection, LISTEN_AT_LEAST};
use super::driver::{gripper_target, joint_mode, joint_targets};
use super::feedback::FLAG_ENABLED;
use super::monitor::Monitor;
use super::request::Request;
use super::units::FULL_SPEED;

const ENABLE_LIMIT: Duration = Duration::from_secs(5);
const MODE_LIMIT: Duration = Duration::from_secs(1);
const CLEAR_LIMIT: Duration = Duration::from_secs(1);

/// The most at which a joint is brought inside its limits, rad/s.
const INWARD_SPEED: f64 = 0.1;
/// A joint that is less than this outside its limits is only sagging, rad.
const SAG: f64 = 0.02;
/// A joint that is this near to its limit has been brought in. One that gains less than this has not moved, rad.
const NEAR: f64 = 0.002;
/// A joint that has not moved for this long has come as far as it can.
const STALL_LIMIT: Duration = Duration::from_secs(1);

/// Gives the command that keeps a measured pose.
type Hold<'a> = &'a dyn Fn(&JointState) -> Result<Command, Fault>;

pub(super) struct Enabling<'a> {
    pub link: &'a mut Connection,
    pub clock: &'a dyn Clock,
    pub hold: Hold<'a>,
    pub limits: &'a Limits,
}

impl Enabling<'_> {
    /// Leaves the arm holding, inside its limits, under the command that it returns.
    pub fn run(mut self) -> Result<Command, Fault> {
        // While the operator was being asked, the arm may have been moved, or something may have begun to command it.
        self.link.listen_afresh_for(self.clock, LISTEN_AT_LEAST)?;
        self.link.monitor.check_well()?;
        self.link.monitor.check_planned()?;

        let uses_gripper = !self.link.monitor.ignores_gripper;
        if uses_gripper {
            self.clear_gripper()?;
        }
        let command = self.enable_joints()?;
        let is_outside = excess(&self.link.monitor, &command)? > SAG;
        self.enter_joint_mode(&command, if is_outside { inward_mode(self.limits) } else { joint_mode(self.limits) })?;
        if is_outside {
            self.wait_until_inside(&command)?;
        }
        if uses_gripper {
            self.link.send([gripper_target(&command, true)])?;
            self.link.wait(self.clock, SERVO_PERIOD, |_, _| false)?;
        }
        Ok(command)
    }

    /// The vendor's way: the gripper is turned off with its errors cleared, and is turned on afterwards. That would drop
    /// what it holds, so a gripper that is on and well is left as it is.
    fn clear_gripper(&mut self) -> Result<(), Fault> {
        let monitor = &self.link.monitor;
        if monitor.gripper()?.flags & FLAG_ENABLED != 0 && monitor.check_gripper().is_ok() {
            return Ok(());
        }
        let clear = gripper_target(&(self.hold)(&monitor.measured()?)?, false);
        match self.link.repeat(self.clock, CLEAR_LIMIT, Monitor::check_gripper, |link| link.send([clear])) {
            Err(Fault::Arm { cause, .. }) if self.link.monitor.check_well().is_ok() => Err(Fault::Arm {
                cause,
                joint: None,
                advice: "Clearing it did not help. Run `chanter arm park`, which does without the gripper, and then \
                         power-cycle the arm.",
            }),
            outcome => outcome,
        }
    }

    /// An old or zero target may be waiting in the arm, so the measured pose goes before anything that could start it.
    /// Until the motors are on the pose may still change, and it is measured again each time.
    fn enable_joints(&mut self) -> Result<Command, Fault> {
        let (hold, inward_mode) = (self.hold, inward_mode(self.limits));
        let mut command = hold(&pose_to_keep(&self.link.monitor)?)?;
        self.link.repeat(self.clock, ENABLE_LIMIT, Monitor::check_enabled, |link| {
            command = hold(&pose_to_keep(&link.monitor)?)?;
            // An arm that is already in joint mode would go to its limits at the speed that it was last given.
            if link.monitor.check_mode().is_ok() && excess(&link.monitor, &command)? > SAG {
                link.send([inward_mode])?;
            }
            link.send(joint_targets(&command))?;
            link.send(each_joint(|joint| Request::Enable { joint }))
        })?;
        Ok(command)
    }

    fn enter_joint_mode(&mut self, command: &Command, mode: Request) -> Result<(), Fault> {
        let [first, second, third] = joint_targets(command);
        self.link.repeat(self.clock, MODE_LIMIT, Monitor::check_mode, |link| {
            link.send([first, second, third, mode, first, second, third])
        })
    }

    /// The arm takes no target outside its limits, so the guard cannot lead a joint in. The arm's own speed cap does.
    fn wait_until_inside(&mut self, command: &Command) -> Result<(), Fault> {
        let mut shortest_way = f64::INFINITY;
        let mut stalled = Duration::ZERO;
        loop {
            self.link.wait(self.clock, SERVO_PERIOD, |_, _| false)?;
            self.link.monitor.check_well()?;
            self.link.monitor.check_enabled()?;
            let measured = self.link.monitor.measured()?;
            let (index, excess) = measured.furthest_joint(command.target());
            if let Err(Fault::Stopped) = (self.hold)(&measured) {
                return Err(Fault::StoppedOutsideLimits { joint: index + 1 });
            }
            stalled += SERVO_PERIOD;
            // One joint may have to wait for another to lift the tool off the table, so any joint's gain counts.
            let way: f64 = measured.joints.iter().zip(command.target().joints).map(|(at, to)| (to - at).abs()).sum();
            if way < shortest_way - NEAR {
                (shortest_way, stalled) = (way, Duration::ZERO);
            }
            let is_stalled = stalled >= STALL_LIMIT;
            if is_stalled && excess >= self.limits.lead() {
                return Err(Fault::StuckOutsideLimits { joint: index + 1, excess });
            } else if is_stalled || excess < NEAR {
                return Ok(());
            }
        }
    }
}

/// Joint 7 would mean the gripper too.
pub(super) fn each_joint(request: fn(u8) -> Request) -> [Request; JOINTS] {
    std::array::from_fn(|index| request(index as u8 + 1))
}

fn inward_mode(limits: &Limits) -> Request {
    let percent = 100.0 * INWARD_SPEED.min(limits.speed) / FULL_SPEED;
    Request::joint_mode(percent.floor())
}

/// How far the furthest joint is from its first target, which is how far it is outside its limits, rad.
fn excess(monitor: &Monitor, command: &Command) -> Result<f64, Fault> {
    Ok(monitor.measured()?.distance(command.target()))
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
