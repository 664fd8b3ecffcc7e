//! Before an attempt: the arm's way back to the start, and the scene.

use anyhow::Result;
use chanter_console::Prompt;
use chanter_runtime::JointState;
use chanter_trials::{Entry, Planned};

use super::Bench;
use crate::attempt::{Attempt, Stage};
use crate::commands::trials::asking::{ENTER, actions};
use crate::commands::trials::layouts;
use crate::session::{self, ARRIVED};

/// A gripper that is within this of its opening at the start is there, m.
const GRIPPER_ARRIVED: f64 = 0.005;

impl Bench<'_, '_> {
    /// Gives the key if the operator chose something else than going on.
    pub(super) fn prepare_and_run(&mut self, trial: Planned) -> Result<Option<char>> {
        let attempt = Attempt::new(self.study.launch, trial);
        let (scene, held) = (attempt.stage.scene()?, self.session.station.held());
        let start = attempt.stage.start(&scene).expect("each task's start has been checked");
        let step = if held.gripper < start.gripper - GRIPPER_ARRIVED {
            Some((
                "Release",
                "Take hold of anything in the gripper.",
                ('o', "Open the gripper"),
                JointState { gripper: start.gripper, ..held },
            ))
        } else if held.distance(&start) > ARRIVED || held.gripper > start.gripper + GRIPPER_ARRIVED {
            Some((
                "Back to the start",
                "Take your hands out of the workspace.",
                ('h', "Move the arm to the start"),
                start,
            ))
        } else {
            None
        };
        if let Some((heading, advice, action, pose)) = step {
            let path = session::plan(self.session.station.envelope(), held, pose, "the start")?;
            let answer = self.ask(heading, vec![advice.into()], actions([action]))?;
            if answer.key == action.0 {
                self.set_off(&answer, "Moving", Vec::new(), Vec::new());
                let moved = self.session.follow_for(path.ticks(), path, |_| ());
                self.was_console_lost();
                moved?;
            }
            return Ok(Some(answer.key));
        }

        self.session.rig.simulation.rearrange(scene);
        let prompt = self.set_up(&attempt.stage)?;
        let answer = self.put(&prompt)?;
        if answer.key == ENTER {
            if prompt.references.is_empty() && prompt.markers.is_empty() {
                layouts::take_photos(&attempt.stage, &self.study.folder, &self.frames)?;
            }
            self.attempt(&attempt, trial.policy, &answer)?;
        }
        Ok(Some(answer.key))
    }

    fn set_up(&self, stage: &Stage) -> Result<Prompt> {
        let (history, (task, condition)) = (&self.study.ledger.history, (stage.task, stage.condition));
        let is_of = |entry: &&Entry| entry.task == *task.0 && entry.layout == stage.layout;
        let (markers, is_used) = (layouts::markers(stage)?, history.trials.iter().any(|entry| is_of(&entry)));
        // Until a trial in it counts, its photo may be of a scene that was set up wrongly.
        let references =
            if is_used && markers.is_empty() { layouts::photos(stage, &self.study.folder)? } else { Vec::new() };

        let mut lines = Vec::new();
        if history.trials.last().is_none_or(|last| (&last.task, &last.condition) != (task.0, condition.0)) {
            lines.push("NEW TASK OR CONDITION: read all of this.".into());
        }
        lines.push(format!(
            "Task {}, condition {}, layout {}: “{}”",
            task.0,
            condition.0,
            stage.layout,
            stage.instruction()
        ));
        lines.extend(task.1.setup.iter().chain(&condition.1.setup).cloned());
        let places = layouts::places(stage)?
            .into_iter()
            .map(|(object, [x, y])| format!("{object} at x {:.0}, y {:.0} cm", 100.0 * x, 100.0 * y));
        lines.push(match (markers.is_empty(), references.is_empty()) {
            (false, _) => format!("Put each object on its marker: {}.", Vec::from_iter(places).join("; ")),
            (true, true) => "Arrange a new layout. Its photo is taken at the start.".into(),
            (true, false) => format!(
                "Place the task's objects as in the photo, {}.",
                self.study.folder.path().join(layouts::photo_names(stage).next().unwrap_or_default()).display()
            ),
        });
        Ok(Prompt {
            markers,
            references,
            ..self.prompt(
                &format!("Set up trial {}", self.code(history.attempts)),
                lines,
                actions([(ENTER, "Hands clear: start")]),
            )
        })
    }
}
