//! How a world model plans.

use std::time::Duration;

use chanter_policies::Bundle;
use chanter_policies::planners::{Cost, Planner, Search};
use chanter_policies::world::{GoalSetup, Reach, Switching, WorldModel};
use chanter_runtime::TICK_HZ;

use super::section::{Parsed, Section, spellings};

const SEARCH_KEYS: &[&str] = &["samples", "rounds", "elites", "spread", "temperature", "cost", "unsure_above"];
const OTHER_KEYS: &[&str] = &["planner", "deadline_ms", "subgoal_share", "subgoal_seconds"];
/// An answer then lands within the half second that a block lasts.
const DEADLINE: Duration = Duration::from_millis(400);
/// The furthest that INTACT's goals lie ahead in training.
const SUBGOAL_SECONDS: f64 = 3.5;

pub fn keys() -> Vec<&'static str> {
    [OTHER_KEYS, SEARCH_KEYS].concat()
}

pub fn goal_setup(policy: &Section, bundle: &Bundle, reach: Reach) -> Parsed<GoalSetup> {
    let planner = policy.choice("planner", &Planner::ALL)?.unwrap_or(bundle.usual_planner());
    WorldModel::graphs_for(bundle, planner).map_err(|error| {
        policy.error_at(if policy.has("planner") { "planner" } else { "bundle" }, &error.to_string())
    })?;
    // Otherwise a study would compare a policy with itself, and report that the setting makes no difference.
    let mut idle = Vec::from_iter(SEARCH_KEYS.iter().copied().filter(|key| !planner.keys().contains(key)));
    idle.extend((planner == Planner::Direct).then_some("deadline_ms"));
    policy.forbid(&idle, &format!("planner = \"{}\"", spellings(&[planner])[0]))?;

    let usual = bundle.usual_search(planner);
    let whole = |key, range, usual| policy.whole(key, range).map(|count| count.map_or(usual, |count| count as usize));
    let number =
        |key, usual| policy.number(key, 0.001..=10.0, "").map(|value| value.map_or(usual, |value| value as f32));
    let usual = usual.with_samples(whole("samples", Search::SAMPLES, usual.samples)?);
    let search = Search {
        rounds: whole("rounds", Search::ROUNDS, usual.rounds)?,
        elites: whole("elites", 2..=usual.samples as u64 - 1, usual.elites)?,
        spread: number("spread", usual.spread)?,
        temperature: number("temperature", usual.temperature)?,
        cost: policy.choice("cost", &[Cost::Last, Cost::Mean])?.unwrap_or(usual.cost),
        unsure_above: number("unsure_above", usual.unsure_above)?,
        ..usual
    };
    let seconds = policy.number("subgoal_seconds", 0.1..=3600.0, "s")?.unwrap_or(SUBGOAL_SECONDS);
    let switching = Switching {
        share: policy.number("subgoal_share", 0.0..=0.99, "")?.unwrap_or(0.3) as f32,
        ticks: (seconds * f64::from(TICK_HZ)).round() as u64,
    };
    let deadline = policy.milliseconds("deadline_ms", 1.0..=60_000.0)?.unwrap_or(DEADLINE);
    Ok(GoalSetup { search, deadline: (planner != Planner::Direct).then_some(deadline), switching, reach })
}
