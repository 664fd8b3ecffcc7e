//! A world model's case: where it is, where it should be, and what was done last.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use chanter_policies::Shelf;
use chanter_policies::planners::{Planner, Search};
use chanter_policies::world::{Manifest, Question, WorldModel};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Actions, Job};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    images: IndexMap<String, PathBuf>,
    goal: IndexMap<String, PathBuf>,
    /// Oldest first.
    #[serde(default)]
    previous_actions: Actions,
    candidates: Option<Vec<Actions>>,
    planner: Option<Planner>,
    samples: Option<u16>,
    rounds: Option<usize>,
    #[serde(default)]
    seed: u64,
    #[serde(default, rename = "expected")]
    _expected: IgnoredAny,
}

pub fn infer(job: &Job, manifest: &Manifest) -> Result<Value> {
    let (case, block): (Case, _) = (job.read_case()?, manifest.layout.block);
    let candidates = || case.candidates.iter().flatten();
    job.check_actions(case.previous_actions.iter().chain(candidates().flatten()))?;
    if let Some(count) = candidates().map(Vec::len).find(|count| *count == 0 || count % block != 0) {
        bail!(job.refuse(format!("a candidate has {count} actions; give a multiple of {block}, the model's step")));
    }
    let (images, goal_images) = (job.read_images("images", &case.images)?, job.read_images("goal", &case.goal)?);

    let usual = job.bundle.usual_search(case.planner.unwrap_or(job.bundle.usual_planner()));
    let search = Search {
        rounds: case.rounds.unwrap_or(usual.rounds),
        ..usual.with_samples(case.samples.map_or(usual.samples, usize::from))
    };
    search.check().map_err(|problem| job.refuse(problem))?;
    let (mut model, placement) =
        WorldModel::load(&mut Shelf::default(), &job.bundle, &job.options(), &search, job.robot())?;
    let (goal, previous) =
        (model.encode(&goal_images).map_err(|error| anyhow!(error))?, case.previous_actions.concat());
    job.answer(&placement, || {
        let latent = model.encode(&images)?;
        let plan = model.plan(&Question {
            latent: &latent,
            goal: &goal,
            previous: &previous,
            seed: case.seed,
            ..Default::default()
        })?;
        let actions = Vec::from_iter(plan.actions.chunks(manifest.action_size()));
        let mut answer = json!({"actions": actions, "latent": latent, "goal_latent": goal, "diagnostics": plan});
        if case.candidates.is_some() {
            let costs = candidates().map(|actions| model.cost(&latent, &goal, &actions.concat()));
            answer["costs"] = json!(costs.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(answer)
    })
}
