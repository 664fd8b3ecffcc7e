//! A launch file's rig, locked for this process.

use chanter_runtime::Stop;

use crate::Result;
use crate::launch::{BusAddress, Launch};
use crate::operator::{self, Operator};
use crate::rig::BusLock;

/// What every job that uses the arm starts from. Nothing is open yet, but no other Chanter can use the bus.
pub struct Station<'a> {
    /// The rig, and what is to be done with it.
    pub launch: &'a Launch,
    /// Who answers questions.
    pub operator: &'a dyn Operator,
    /// Holds the arm and ends the job. `chanter stop`, zenoh and the console request it too.
    pub stop: Stop,
    /// The operator has confirmed in advance, as `--yes` does. A study asks regardless.
    pub is_confirmed: bool,
    _lock: BusLock,
}

impl<'a> Station<'a> {
    /// Locks the bus until this is dropped.
    pub fn lock(launch: &'a Launch, operator: &'a dyn Operator, stop: Stop) -> Result<Self> {
        let lock = BusLock::take(launch, &stop)?;
        Ok(Self { launch, operator, stop, is_confirmed: false, _lock: lock })
    }

    /// Whether the operator has to be asked before the arm moves.
    pub(crate) fn must_confirm(&self) -> bool {
        self.launch.arm.bus != BusAddress::Sim && !self.is_confirmed
    }

    /// Refuses if the operator will have to be asked, and there is none. `otherwise` says what to do then.
    pub(crate) fn require_confirmer(&self, otherwise: &str) -> Result<()> {
        if self.must_confirm() { operator::require(self.operator, otherwise) } else { Ok(()) }
    }

    /// Asks the operator, if that is needed, and fails unless the answer is yes.
    pub(crate) fn confirm(&self, question: &str) -> Result<()> {
        if self.must_confirm() { operator::confirm(self.operator, question, &self.stop) } else { Ok(()) }
    }
}
