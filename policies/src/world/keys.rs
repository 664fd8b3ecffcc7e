//! A world model's keys in the launch file, which say how it plans.

use std::time::Duration;

use chanter_input::{Parsed, Section, choice_names};
use chanter_runtime::TICK_HZ;

use super::{GoalSetup, Manifest, Reach, Switching, WorldModel};
use crate::planners::{Cost, Planner, Search};
use crate::{Bundle, Surroundings};

pub const ALL: &[&str] = &[
    "planner",
    "deadline_ms",
    "subgoal_share",
    "subgoal_seconds",
    "samples",
    "rounds",
    "elites",
    "spread",
    "temperature",
    "cost",
    "unsure_above",
];
/// The keys of which each planner uses some.
const SEARCH_KEYS: &[&str] = ALL.split_at(4).1;
/// An answer then lands within the half second that a block lasts.
const DEADLINE: Duration = Duration::from_millis(400);
/// The furthest that INTACT's goals lie ahead in training.
const SUBGOAL_SECONDS: f64 = 3.5;

pub fn read(policy: &Section, manifest: &Manifest, bundle: &Bundle, rig: &Surroundings) -> Parsed<GoalSetup> {
    if !rig.has_subgoals {
        policy.forbid(&["subgoal_share", "subgoal_seconds"], "tasks without subgoals")?;
    }
    let planner = policy.choice("planner", &Planner::ALL)?.unwrap_or(manifest.default_planner(bundle));
    WorldModel::graphs_for(bundle, planner).map_err(|error| {
        policy.error_at(if policy.has("planner") { "planner" } else { "bundle" }, &error.to_string())
    })?;
    // Otherwise a study would compare a policy with itself, and report that the setting makes no difference.
    let mut idle = Vec::from_iter(SEARCH_KEYS.iter().copied().filter(|key| !planner.keys().contains(key)));
    idle.extend((planner == Planner::Direct).then_some("deadline_ms"));
    policy.forbid(&idle, &format!("planner = \"{}\"", choice_names(&[planner])[0]))?;

    let default = manifest.default_search(planner);
    let whole =
        |key, range, default| policy.whole(key, range).map(|count| count.map_or(default, |count| count as usize));
    let number =
        |key, default| policy.number(key, 0.001..=10.0, "").map(|value| value.map_or(default, |value| value as f32));
    let default = default.with_samples(whole("samples", Search::SAMPLES, default.samples)?);
    let search = Search {
        rounds: whole("rounds", Search::ROUNDS, default.rounds)?,
        elites: whole("elites", 2..=default.samples as u64 - 1, default.elites)?,
        spread: number("spread", default.spread)?,
        temperature: number("temperature", default.temperature)?,
        cost: policy.choice("cost", &[Cost::Last, Cost::Mean])?.unwrap_or(default.cost),
        unsure_above: number("unsure_above", default.unsure_above)?,
        ..default
    };
    let seconds = policy.number("subgoal_seconds", 0.1..=3600.0, "s")?.unwrap_or(SUBGOAL_SECONDS);
    let switching = Switching {
        share: policy.number("subgoal_share", 0.0..=0.99, "")?.unwrap_or(0.3) as f32,
        ticks: (seconds * f64::from(TICK_HZ)).round() as u64,
    };
    let deadline = policy.milliseconds("deadline_ms", 1.0..=60_000.0)?.unwrap_or(DEADLINE);
    Ok(GoalSetup {
        search,
        deadline: (planner != Planner::Direct).then_some(deadline),
        switching,
        reach: Reach::new(rig.arm, rig.limits),
    })
}
