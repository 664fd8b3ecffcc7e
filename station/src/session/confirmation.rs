//! The operator's consent to turning the motors on.

use chanter_runtime::{JointState, Observation, TickRecord};

use super::asking;
use super::keys::{KeyWatch, watch_stop_keys};
use super::pause::PauseDetector;
use crate::operator::{Action, Prompt};
use crate::rig::{OpenCamera, Rig};
use crate::{Error, Publishers, Result, Station};

/// How the operator confirms.
#[derive(Clone, Copy)]
pub(crate) enum Confirmation {
    /// By yes or no, unless the arm is simulated or `--yes` was given. The text says what to do without an operator.
    Question(&'static str),
    /// By a key, in the terminal or on the console, whatever the flags.
    Prompt,
}

impl Confirmation {
    /// Fails unless the operator agrees. If a move may follow at once, the stop keys are watched from the answer on.
    pub(super) fn obtain(
        self,
        station: &Station,
        publishers: &Publishers,
        rig: &Rig,
        cameras: &mut [OpenCamera],
        pose: JointState,
        question: String,
    ) -> Result<KeyWatch> {
        match self {
            Self::Question(_) => station.confirm(&question).map(|()| watch_stop_keys(station, rig, &station.stop)),
            // Another prompt comes before the first move.
            Self::Prompt => confirm_by_prompt(station, publishers, rig, cameras, pose, question).map(|()| None),
        }
    }

    /// `--yes` is given before the start-up, so it says nothing of the workspace after a pause in that. An answer does.
    pub(super) fn check_pauses(self, station: &Station, pauses: &PauseDetector) -> Result<()> {
        if matches!(self, Self::Question(_)) && station.is_confirmed {
            return pauses
                .check()
                .map_err(|fault| Error::Failed(format!("the motors were not turned on, because {fault}")));
        }
        pauses.forget();
        Ok(())
    }
}

fn confirm_by_prompt(
    station: &Station,
    publishers: &Publishers,
    rig: &Rig,
    cameras: &mut [OpenCamera],
    pose: JointState,
    question: String,
) -> Result<()> {
    let actions = vec![Action::new('y', "Yes, turn the motors on"), Action::new('q', "Quit")];
    let prompt = Prompt { heading: "Check the arm".into(), lines: vec![question], actions, ..Prompt::default() };
    let look = || {
        let now = rig.clock().now();
        let frames = cameras.iter_mut().map(|open| open.camera.newest(now)).collect();
        Ok(TickRecord::at_rest(now, Observation { tick: 0, measured: pose, frames }, pose))
    };
    match asking::choose(station, publishers, &prompt, look)?.key {
        'y' => Ok(()),
        _ => Err(Error::Stopped("not confirmed, so nothing was done")),
    }
}
