//! A world model's case: where it is, where it should be, and what was done last.

use std::path::PathBuf;

use chanter_input::images;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Manifest, Question, WorldModel};
use crate::case::Actions;
use crate::planners::{Planner, Search};
use crate::{CaseFile, LoadError, LoadedCase, ModelCache};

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

pub fn load(file: &CaseFile, manifest: &Manifest) -> Result<LoadedCase, LoadError> {
    let case: Case = file.read()?;
    let block = manifest.layout.block;
    let candidates = case.candidates.iter().flatten();
    file.check_actions(case.previous_actions.iter().chain(candidates.clone().flatten()))?;
    if let Some(count) = candidates.map(Vec::len).find(|count| *count == 0 || count % block != 0) {
        let problem = format!("a candidate has {count} actions; give a multiple of {block}, the model's step");
        return Err(file.refuse(problem).into());
    }
    let views = file.read_images("images", &case.images)?;
    let goal_images = file.read_images("goal", &case.goal)?;
    for ((camera, view), goal) in manifest.cameras.iter().zip(&views).zip(&goal_images) {
        let what = format!("the goal image of `{}`", camera.name);
        images::check_proportions(&what, goal, [view.width, view.height]).map_err(|problem| file.refuse(problem))?;
    }

    let default = manifest.default_search(case.planner.unwrap_or(manifest.default_planner(file.bundle)));
    let search = Search {
        rounds: case.rounds.unwrap_or(default.rounds),
        ..default.with_samples(case.samples.map_or(default.samples, usize::from))
    };
    search.check().map_err(|problem| file.refuse(problem))?;
    let (mut model, placement) =
        WorldModel::load(&mut ModelCache::default(), file.bundle, &file.options, &search, file.robot())?;
    let goal = model.encode(&goal_images).map_err(|error| LoadError::Machine(error.to_string()))?;
    let previous = case.previous_actions.concat();
    let action_size = manifest.action_size();
    let answer = move || {
        let latent = model.encode(&views)?;
        let question =
            Question { latent: &latent, goal: &goal, previous: &previous, seed: case.seed, ..Default::default() };
        let plan = model.plan(&question)?;
        let actions = Vec::from_iter(plan.actions.chunks(action_size));
        let mut answer = json!({"actions": actions, "latent": latent, "goal_latent": goal, "diagnostics": plan});
        if let Some(candidates) = &case.candidates {
            let costs = candidates.iter().map(|actions| model.cost(&latent, &goal, &actions.concat()));
            answer["costs"] = json!(costs.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(answer)
    };
    Ok(LoadedCase { placement, answer: Box::new(answer) })
}
