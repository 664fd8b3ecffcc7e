//! `chanter infer`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use chanter_policies::engine::{Options, Provider};
use chanter_policies::intact::WorldModel;
use chanter_policies::{Bundle, Manifest};
use chanter_runtime::Image;
use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::launch::PROVIDERS;
use crate::output::Output;
use crate::{BadInput, images, policy};

#[derive(clap::Args)]
pub struct Arguments {
    /// A bundle's folder, or builtin:NAME
    bundle: String,

    /// JSON with `images` and `goal` (camera to PNG or JPEG), and optionally `previous_actions` and `candidates`
    case: PathBuf,

    /// auto, tensorrt, cuda or cpu
    #[arg(long, default_value = "auto", value_parser = |text: &str| super::choice(text, &PROVIDERS))]
    provider: std::option::Option<Provider>,
}

type Actions = Vec<Vec<f32>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    images: IndexMap<String, PathBuf>,
    goal: IndexMap<String, PathBuf>,
    /// Oldest first.
    #[serde(default)]
    previous_actions: Actions,
    candidates: Option<Vec<Actions>>,
    #[serde(default, rename = "expected")]
    _expected: IgnoredAny,
}

#[derive(Serialize)]
struct Inference {
    provider: Provider,
    actions: Actions,
    latent: Vec<f32>,
    goal_latent: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    costs: Option<Vec<f32>>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let bundle = Bundle::open(&arguments.bundle, Path::new(""))?;
    let manifest = bundle.manifest();
    let refuse = |problem: String| BadInput(format!("{}: {problem}", arguments.case.display()));
    let case = read_case(&arguments.case, manifest).map_err(refuse)?;
    let folder = arguments.case.parent().unwrap_or(Path::new(""));
    let images = read_images("images", &case.images, folder, manifest).map_err(refuse)?;
    let goal_images = read_images("goal", &case.goal, folder, manifest).map_err(refuse)?;

    let (mut model, placement) =
        WorldModel::load(&bundle, &Options { provider: arguments.provider, ..Options::default() })?;
    policy::announce(bundle.name(), &placement);
    let mut infer = || {
        let (latent, goal_latent) = (model.encode(&images)?, model.encode(&goal_images)?);
        let plan = model.plan(&latent, &goal_latent, &case.previous_actions.concat())?;
        let costs = case.candidates.as_ref().map(|candidates| {
            candidates.iter().map(|actions| model.cost(&latent, &goal_latent, &actions.concat())).collect()
        });
        let (actions, costs) = (plan.chunks(manifest.action_size()).map(Vec::from).collect(), costs.transpose()?);
        Ok(Inference { provider: placement.provider, actions, latent, goal_latent, costs })
    };
    let inference = infer().map_err(|error: chanter_runtime::PolicyError| anyhow!(error))?;

    let line = |numbers: &Vec<f32>| numbers.iter().map(|number| format!("{number:11.5}")).collect::<String>() + "\n";
    let mut text =
        format!("actions, in the checkpoint's units:\n{}", inference.actions.iter().map(line).collect::<String>());
    text.extend(inference.costs.iter().map(|costs| format!("costs:\n{}", line(costs))));
    output.print(&inference, text)
}

fn read_case(path: &Path, manifest: &Manifest) -> Result<Case, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{error}. Name a JSON file saved as UTF-8"))?;
    let case: Case = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let (size, block) = (manifest.action_size(), manifest.intact.block);
    let candidates = || case.candidates.iter().flatten();
    if let Some(action) = case.previous_actions.iter().chain(candidates().flatten()).find(|action| action.len() != size)
    {
        return Err(format!("the action {action:?} has {} numbers, and this bundle's have {size}", action.len()));
    }
    if let Some(candidate) = candidates().find(|actions| actions.is_empty() || actions.len() % block != 0) {
        return Err(format!(
            "a candidate has {} actions; give a multiple of {block}, the model's step",
            candidate.len()
        ));
    }
    Ok(case)
}

/// In the order of the bundle's cameras.
fn read_images(
    field: &str,
    files: &IndexMap<String, PathBuf>,
    folder: &Path,
    manifest: &Manifest,
) -> Result<Vec<Image>, String> {
    let images = manifest.cameras.iter().map(|camera| {
        let given: Vec<_> = files.keys().collect();
        let file = files
            .get(&camera.name)
            .ok_or_else(|| format!("`{field}` has {given:?}, but the bundle needs \"{}\"", camera.name))?;
        images::read(&folder.join(file))
    });
    images.collect()
}
