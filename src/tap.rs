//! A look into the traffic between the servo and the driver.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chanter_runtime::{Arm, Clock, Command, Fault, JointState, Reading, Slot, Time};

#[derive(Clone, Default)]
pub struct Tap {
    /// For simulated cameras to draw a real arm by.
    pub measured: Slot<JointState>,
    /// The last target that went to the driver.
    pub sent: Slot<JointState>,
    silenced: Arc<AtomicBool>,
}

impl Tap {
    pub fn around<A: Arm>(&self, arm: A) -> impl Arm + use<A> {
        Tapped { arm, tap: self.clone() }
    }

    /// While silenced nothing is sent, as if the host had died. Commissioning sees what the arm does then.
    pub fn silence(&self, silenced: bool) {
        self.silenced.store(silenced, Ordering::Relaxed);
    }
}

struct Tapped<A> {
    arm: A,
    tap: Tap,
}

impl<A: Arm> Arm for Tapped<A> {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        self.arm.enable(clock, hold).inspect(|command| self.tap.measured.put(*command.target()))
    }

    fn refresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.refresh(clock)
    }

    fn release(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.arm.release(clock)
    }

    fn read(&mut self, now: Time) -> Reading {
        let reading = self.arm.read(now);
        if let Some(measured) = reading.measured {
            self.tap.measured.put(measured);
        }
        reading
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        if self.tap.silenced.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.tap.sent.put(*command.target());
        self.arm.send(command)
    }
}
