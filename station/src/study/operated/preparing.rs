//! Before an attempt: the arm's way back to the start, and the scene.

use chanter_runtime::JointState;
use chanter_trials::Planned;

use super::OperatorStudy;
use crate::Result;
use crate::attempt::{Attempt, TrialSetup};
use crate::operator::{Action, ENTER, Prompt};
use crate::session::{ARRIVED, plan};
use crate::study::layouts;
use crate::study::photos::{self, Reference};

/// A gripper that is within this of its opening at the start is there, m.
const GRIPPER_ARRIVED: f64 = 0.005;

impl OperatorStudy<'_> {
    /// Takes the next step towards a trial, or runs it. Returns the key that the operator chose.
    pub(super) fn prepare_and_run(&mut self, trial: Planned) -> Result<char> {
        let attempt = Attempt::new(self.launch, trial);
        let scene = attempt.setup.scene()?;
        let start = attempt.setup.start(scene.as_ref()).expect("each task's start has been checked");
        let held = self.session.held();
        if held.gripper < start.gripper - GRIPPER_ARRIVED {
            let open = JointState { gripper: start.gripper, ..held };
            return self.offer_move(
                "Release",
                "Take hold of anything in the gripper.",
                Action::new('o', "Open the gripper"),
                open,
            );
        }
        if held.distance(&start) > ARRIVED || held.gripper > start.gripper + GRIPPER_ARRIVED {
            let action = Action::new('h', "Move the arm to the start");
            return self.offer_move("Back to the start", "Take your hands out of the workspace.", action, start);
        }

        let motion = attempt.motion(scene.as_ref())?;
        if let Some((simulation, scene)) = self.session.rig.simulation().zip(scene) {
            simulation.rearrange(scene);
        }
        let reference = photos::reference(&attempt.setup, self.study.history(), &self.study.folder);
        let prompt = self.set_up(&attempt.setup, reference.as_ref())?;
        let answer = self.session.choose(&prompt)?;
        if answer.key == ENTER {
            if !reference.is_some_and(|reference| reference.is_of_this_scene) {
                photos::take(&attempt.setup, &self.study.folder, &answer.frames)?;
            }
            self.attempt(&attempt, motion)?;
        }
        Ok(answer.key)
    }

    fn offer_move(&mut self, heading: &str, advice: &str, action: Action, pose: JointState) -> Result<char> {
        let path = plan(self.session.envelope(), self.session.held(), pose, "the start")?;
        let go = action.key;
        let key = self.ask(heading, advice, vec![action])?;
        if key == go {
            self.announce_motion("Moving", Vec::new(), Vec::new());
            self.session.follow_for(path.ticks(), path, |_, _| ())?;
        }
        Ok(key)
    }

    fn set_up(&self, setup: &TrialSetup, reference: Option<&Reference>) -> Result<Prompt> {
        let TrialSetup { task_name, condition_name, layout, .. } = *setup;
        let history = self.study.history();
        let markers = layouts::markers(setup)?;
        let references = reference.map(Reference::read).transpose()?.unwrap_or_default();

        let mut lines = Vec::new();
        if history.trials.last().is_none_or(|last| last.task != task_name || last.condition != condition_name) {
            lines.push("NEW TASK OR CONDITION: read all of this.".into());
        }
        lines.push(format!("Task {task_name}, condition {condition_name}, layout {layout}: “{}”", setup.instruction()));
        lines.extend(setup.task.setup.iter().chain(&setup.condition.setup).cloned());
        lines.extend(match reference.and_then(|reference| Some((reference.is_of_this_scene, reference.paths.first()?))) {
            Some((true, photo)) => Some(format!("Place everything as in the photo, {}.", photo.display())),
            _ if !markers.is_empty() => None,
            Some((false, photo)) => Some(format!(
                "Place the task's objects as in the photo, {}, and set this condition up. A new photo is taken at the start.",
                photo.display()
            )),
            None => Some("Arrange a new layout. Its photo is taken at the start.".into()),
        });
        if !markers.is_empty() {
            let place =
                |(object, [x, y]): (_, [f64; 2])| format!("{object} at x {:.0}, y {:.0} cm", 100.0 * x, 100.0 * y);
            let places = Vec::from_iter(layouts::places(setup)?.into_iter().map(place));
            lines.push(format!("Put each object on its marker: {}.", places.join("; ")));
        }
        let heading = format!("Set up trial {}", history.code(history.attempts));
        Ok(Prompt {
            markers,
            references,
            ..self.prompt(&heading, lines, vec![Action::new(ENTER, "Hands clear: start")])
        })
    }
}
