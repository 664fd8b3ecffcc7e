//! What an operator does to the arm by hand: look at it, reset it, change its settings, and stop it.

use std::time::Duration;

use chanter_runtime::{Clock, Fault, JOINTS, JointState, SERVO_PERIOD};

use super::connection::{Connection, bus_fault};
use super::feedback::{DriverState, FLAG_ENABLED};
use super::monitor::Monitor;
use super::request::{CONTROL_STANDBY, Request};
use crate::can::Bus;

/// The arm needs this long to take in a setting or a reset.
const SETTING_PAUSE: Duration = Duration::from_millis(300);
/// Leaving teach or MIT mode can take several resets.
const RESET_TRIES: usize = 4;

#[derive(Clone, Debug)]
pub struct Health {
    pub measured: JointState,
    pub control: &'static str,
    pub motors: [DriverState; JOINTS],
    /// Why the arm could not be enabled now.
    pub problem: Option<Fault>,
    /// An error that the gripper has latched. Enabling the arm clears it, unless its cause remains.
    pub gripper_error: Option<Fault>,
}

impl Health {
    pub fn motors_on(&self) -> usize {
        self.motors.iter().filter(|motor| motor.flags & FLAG_ENABLED != 0).count()
    }
}

/// Damping only: **the arm sinks**, and stays stopped until a reset. It is sent whatever else is on the bus,
/// and fails only if no copy left.
pub fn emergency_stop(bus: &mut dyn Bus, clock: &dyn Clock) -> Result<(), Fault> {
    /// An adapter that has only just been opened may lose a frame.
    const COPIES: usize = 3;
    /// Half a second, for a full transmit queue to drain.
    const TRIES: usize = 50;
    let mut sent = 0;
    let mut outcome = Ok(());
    for _ in 0..TRIES {
        match bus.send(&[Request::EmergencyStop.encode()]) {
            Ok(()) => sent += 1,
            Err(error) => outcome = Err(bus_fault("sending", &error)),
        }
        clock.sleep(SERVO_PERIOD);
        if sent == COPIES {
            break;
        }
    }
    if sent > 0 { Ok(()) } else { outcome }
}

impl Connection {
    pub fn health(&mut self, clock: &dyn Clock) -> Result<Health, Fault> {
        self.listen_afresh(clock)?;
        self.last_health()
    }

    /// From the frames that have been heard already, so no time passes.
    pub fn last_health(&self) -> Result<Health, Fault> {
        const CONTROLS: [&str; 8] =
            ["standby", "CAN", "teach", "Ethernet", "Wi-Fi", "remote", "leader", "offline trajectory"];
        let monitor = &self.monitor;
        let motors: Vec<_> = (0..JOINTS).map(|index| monitor.driver(index)).collect::<Result<_, _>>()?;
        Ok(Health {
            measured: monitor.measured()?,
            control: CONTROLS.get(usize::from(monitor.status()?.control)).unwrap_or(&"unknown"),
            motors: std::array::from_fn(|index| motors[index]),
            problem: monitor.check_well().and(monitor.check_planned()).err(),
            gripper_error: monitor.check_gripper().err(),
        })
    }

    /// Clears faults and modes, and turns the motors off: **the arm falls**. Returns the pose just before and just
    /// after, which differ if a joint's zero had slipped.
    pub fn reset(&mut self, clock: &dyn Clock) -> Result<[JointState; 2], Fault> {
        let is_reset = |monitor: &Monitor| {
            monitor.status().is_ok_and(|status| (status.control, status.status) == (CONTROL_STANDBY, 0))
        };
        let before = self.health(clock)?.measured;
        for _ in 0..RESET_TRIES {
            self.send([Request::Reset])?;
            self.wait(clock, SETTING_PAUSE, |monitor, _| is_reset(monitor))?;
            if is_reset(&self.monitor) {
                self.wait(clock, 3 * SERVO_PERIOD, |_, _| false)?;
                return Ok([before, self.monitor.measured()?]);
            }
        }
        Err(Fault::Arm {
            cause: "the same state after four resets",
            joint: None,
            advice: "Support the arm and power-cycle it.",
        })
    }

    /// Changes stored settings, which moves nothing. Read them back to know that they took.
    pub fn configure(
        &mut self,
        clock: &dyn Clock,
        gripper_range_mm: Option<u8>,
        collision_level: Option<u8>,
    ) -> Result<(), super::ConnectError> {
        let gripper = self.identify(clock)?.gripper;
        // An arm that was never set up reads zeros here, which it does not accept back.
        let gripper = gripper_range_mm.map(|range_mm| super::GripperParameters {
            range_mm,
            leader_stroke_percent: gripper.leader_stroke_percent.clamp(100, 200),
            leader_friction: gripper.leader_friction.clamp(1, 10),
        });
        let levels = collision_level.map(|level| Request::SetCollisionLevels([level; JOINTS]));
        for setting in gripper.map(Request::SetGripperParameters).into_iter().chain(levels) {
            self.send([setting])?;
            self.wait(clock, SETTING_PAUSE, |_, _| false)?;
        }
        Ok(())
    }
}
