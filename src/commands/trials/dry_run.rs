//! `chanter trials --dry-run`

use anyhow::Result;
use chanter_runtime::TICK_HZ;
use chanter_trials::{Design, Judging, Stopping, power};
use serde_json::json;

use crate::launch::Launch;
use crate::output::Output;

/// An assumption: homing, setting the scene up and scoring.
const BETWEEN_TRIALS_SECONDS: f64 = 30.0;

pub fn run(launch: &Launch, design: &Design, output: Output) -> Result<()> {
    let plan = launch.plan;
    let limit =
        launch.tasks.values().map(|task| task.ticks as f64 / f64::from(TICK_HZ)).sum::<f64>() / plan.tasks as f64;
    let (hours, smallest) =
        (plan.count() as f64 * (limit + BETWEEN_TRIALS_SECONDS) / 3600.0, power::smallest_difference(&plan));
    let finding = match smallest {
        _ if plan.policies < 2 => "With one policy there is no other to compare it with.".into(),
        None => format!("No difference between two policies can be shown with {} layouts. Use more.", plan.layouts),
        Some(gap) => format!(
            "Two policies near 50% must differ by {:.0} points to be separated {:.0}% of the time, after correcting for the number of comparisons ({}).",
            100.0 * gap,
            100.0 * power::POWER,
            plan.comparisons()
        ),
    };
    let text = format!(
        "{}{} trials: tasks x conditions x policies x layouts = {} x {} x {} x {}.\n\
         {hours:.1} hours at a robot, if each takes its time limit and {BETWEEN_TRIALS_SECONDS} s more{}.\n{finding}",
        if plan.stopping == Stopping::Anytime { "At most " } else { "" },
        plan.count(),
        plan.tasks,
        plan.conditions,
        plan.policies,
        plan.layouts,
        if launch.judging == Judging::Simulator { "; simulated, it takes far less" } else { "" },
    );
    let report = json!({"planned": plan.count(), "hours": hours, "smallest_difference": smallest, "stopping": plan.stopping, "plan_hash": design.hash});
    output.print(&report, text)
}
