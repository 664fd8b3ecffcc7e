//! Planned moves.

use std::ops::ControlFlow;

use chanter_runtime::{Approach, Envelope, JointState, Motion, TickRecord, Verdict};

use super::{Driver, MotionOptions, Session};
use crate::{Error, Result};

/// Sag leaves a joint less than this from its target, rad.
pub(crate) const ARRIVED: f64 = 0.035;

/// A path that has been checked whole. `destination` is what messages call `to`.
pub(crate) fn plan(envelope: &Envelope, from: JointState, to: JointState, destination: &str) -> Result<Approach> {
    Approach::plan(envelope, from, to).map_err(|obstacle| Error::Path { destination: destination.into(), obstacle })
}

impl Session<'_> {
    /// Moves slowly to a pose, along a path that is checked whole first. `destination` is what messages call it.
    pub fn go_to(&mut self, pose: JointState, destination: &str) -> Result<()> {
        self.follow(plan(self.envelope(), self.held(), pose, destination)?)
    }

    /// Follows a path, and fails unless the arm arrives at its end.
    pub fn follow(&mut self, path: Approach) -> Result<()> {
        let destination = path.destination();
        self.follow_for(path.ticks(), path, |_, _| ())?;
        let short = self.held().distance(&destination);
        if short > ARRIVED {
            let degrees = short.to_degrees();
            return Err(Error::Failed(format!(
                "the arm stopped {degrees:.0} degrees short, and is holding. Check for an obstacle, and [limits]"
            )));
        }
        Ok(())
    }

    /// Follows a path for so many ticks. Fails if a fault or the station's stop cuts that short.
    pub fn follow_for(
        &mut self,
        ticks: u64,
        path: Approach,
        mut watch: impl FnMut(&TickRecord, Option<Verdict>),
    ) -> Result<()> {
        let options = MotionOptions::new(Motion::lasting(ticks), Driver::Script(Box::new(path)));
        let result = self.run(options, |tick, verdict| {
            watch(tick, verdict);
            ControlFlow::Continue(())
        })?;
        result.check(&self.folder)?;
        if self.station.stop.is_requested() {
            return Err(Error::Stopped("stopped on request; the arm is holding"));
        }
        Ok(())
    }
}
