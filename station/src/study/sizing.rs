//! How large a study is, before it is run.

use chanter_runtime::{ArmKind, TICK_HZ};
use chanter_trials::{Plan, Stopping, power};

use super::design;
use crate::{Launch, Result};

/// What a study would take, and what it could show.
pub struct StudySize {
    /// Its numbers of tasks, conditions, policies and layouts.
    pub plan: Plan,
    /// The hash that would be frozen, if the arm is not an emulator.
    pub plan_hash: String,
    /// At a robot, if each trial takes its time limit and [`Self::BETWEEN_TRIALS_SECONDS`] more.
    pub hours: f64,
    /// The least difference in pooled rate that would usually be found. `None` if there is none.
    pub smallest_difference: Option<f64>,
    /// The same on one task under one condition.
    pub smallest_cell_difference: Option<f64>,
    /// The same for the pooled rate, if the study grew to this size after its results had been seen.
    pub smallest_difference_after_a_look: Option<f64>,
}

impl StudySize {
    /// The time that is assumed for homing, setting the scene up and scoring.
    pub const BETWEEN_TRIALS_SECONDS: f64 = 30.0;
}

/// Makes the checks that a study begins with, and runs nothing.
pub fn size(launch: &Launch) -> Result<StudySize> {
    design::check(launch)?;
    design::check_language(launch)?;
    let plan_hash = design::freeze(launch, ArmKind::Real).hash;
    let plan = launch.plan;
    let mean_limit =
        launch.tasks.values().map(|task| task.ticks as f64 / f64::from(TICK_HZ)).sum::<f64>() / plan.tasks as f64;
    let hours = plan.count() as f64 * (mean_limit + StudySize::BETWEEN_TRIALS_SECONDS) / 3600.0;
    Ok(StudySize {
        plan,
        plan_hash,
        hours,
        smallest_difference: power::smallest_difference(&plan),
        smallest_cell_difference: power::smallest_cell_difference(&plan),
        smallest_difference_after_a_look: power::smallest_difference(&Plan { stopping: Stopping::Anytime, ..plan }),
    })
}
