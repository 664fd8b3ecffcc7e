//! The one way to move the arm.
//!
//! [`Session::open`] is the only code that turns the motors on, and it always does the same things in the same order.
//! [`Session::run`] is the only code that runs a motion. The novelty monitor, publishing, recording and blame are inside
//! it, so no job can leave one out.

mod asking;
pub(crate) mod cautions;
mod confirmation;
mod keys;
mod listening;
mod motion;
mod moves;
mod open;
mod pause;
mod recorder;

use std::rc::Rc;

use chanter_episodes::Header;
use chanter_runtime::{Controller, Envelope, JointState};

use crate::policy::PolicyPool;
use crate::rig::Rig;
use crate::{Publishers, Result, RunFolder, Station};
use asking::Go;
pub(crate) use confirmation::Confirmation;
pub use motion::{Driver, MotionOptions, MotionResult};
pub(crate) use motion::{EpisodeOptions, Scoring};
pub(crate) use moves::{ARRIVED, plan};
pub use open::{Intent, Preflight, SessionOptions};
pub(crate) use open::{Policies, YES_ADVICE, in_degrees};
use pause::PauseDetector;
pub(crate) use recorder::{MotionRecorder, header};

/// An arm with its motors on. Dropping it leaves the arm holding.
pub struct Session<'a> {
    pub(crate) station: &'a Station<'a>,
    controller: Controller,
    pub(crate) rig: Rc<Rig<'a>>,
    pub(crate) policies: Option<PolicyPool>,
    pub(crate) publishers: &'a Publishers,
    pub(crate) folder: RunFolder,
    /// What every episode of this session starts from.
    pub(crate) header: Header,
    /// `None` on a virtual clock.
    pauses: Option<PauseDetector>,
    /// The operator's answer to the last prompt, which the next motion acts on.
    go: Option<Go>,
    /// Is kept between motions, but not while a question stands.
    stop_keys: keys::KeyWatch,
}

impl Session<'_> {
    /// The pose that the arm is holding.
    pub fn held(&self) -> JointState {
        self.controller.held()
    }

    /// The poses that the guard allows.
    pub fn envelope(&self) -> &Envelope {
        self.controller.envelope()
    }

    /// The pose now, or whatever is wrong with the arm.
    pub fn measure(&mut self) -> Result<JointState> {
        Ok(self.controller.measure(self.rig.clock())?)
    }

    /// Turns the motors off, but only if feedback shows the arm folded.
    pub fn release(self) -> Result<()> {
        Ok(self.controller.release(self.rig.clock())?)
    }

    pub(crate) fn pool(&self) -> &PolicyPool {
        self.policies.as_ref().expect("the session was opened with policies")
    }
}
