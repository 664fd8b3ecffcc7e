//! A look into the traffic between the servo and the driver.

use chanter_runtime::{Arm, Clock, Command, Fault, JointState, Reading, Slot, Time};

/// Is called round each of the servo's reads and sends, on the servo's thread, so it must neither block nor allocate.
pub trait ArmProbe: Send {
    /// Reads the arm.
    fn read(&mut self, arm: &mut dyn Arm, now: Time) -> Reading {
        arm.read(now)
    }

    /// Sends the command.
    fn send(&mut self, arm: &mut dyn Arm, command: &Command) -> Result<(), Fault> {
        arm.send(command)
    }
}

pub(crate) struct ProbedArm {
    pub arm: Box<dyn Arm>,
    pub probe: Box<dyn ArmProbe>,
}

impl Arm for ProbedArm {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        self.arm.enable(clock, hold)
    }

    fn refresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.refresh(clock)
    }

    fn release(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.release(clock)
    }

    fn read(&mut self, now: Time) -> Reading {
        self.probe.read(self.arm.as_mut(), now)
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        self.probe.send(self.arm.as_mut(), command)
    }
}

/// Passes a real arm's pose on, for simulated cameras to draw.
pub(crate) struct Mirror(pub Slot<JointState>);

impl ArmProbe for Mirror {
    fn read(&mut self, arm: &mut dyn Arm, now: Time) -> Reading {
        let reading = arm.read(now);
        if let Some(measured) = reading.measured {
            self.0.put(measured);
        }
        reading
    }
}
