//! A VLA's case: what it sees, the state, and what it is told.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Choices, Committed, Manifest, Method, Query, RTC_HORIZON, Settings, Vla};
use crate::case::Actions;
use crate::{CaseFile, LoadError, LoadedCase, ModelCache};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    images: IndexMap<String, PathBuf>,
    state: Vec<f32>,
    instruction: String,
    /// Drawn from `seed` if it is left out.
    noise: Option<Vec<Vec<f32>>>,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    options: ConfigFields,
    /// As in a launch file, and applied after `options`.
    #[serde(default)]
    settings: Choices,
    #[serde(default)]
    committed: Actions,
    #[serde(default)]
    inference_delay: usize,
    execution_horizon: Option<usize>,
    #[serde(default, rename = "expected")]
    _expected: IgnoredAny,
}

/// By the official code's names, old and new, and with its meanings.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFields {
    #[serde(alias = "causal_scale")]
    opg_scale: Option<f32>,
    #[serde(alias = "use_cdsr")]
    use_ccr: Option<bool>,
    #[serde(alias = "cdsr_layers")]
    ccr_layers: Option<Vec<usize>>,
    #[serde(alias = "cdsr_beta")]
    ccr_beta: Option<f32>,
    #[serde(alias = "cdsr_dv")]
    ccr_top_k: Option<usize>,
    #[serde(alias = "cdsr_eps")]
    ccr_eps: Option<f32>,
    num_inference_steps: Option<usize>,
}

impl ConfigFields {
    fn over(&self, own: &Method) -> Method {
        Method {
            opg_scale: self.opg_scale.unwrap_or(own.opg_scale),
            use_ccr: self.use_ccr.unwrap_or(own.use_ccr),
            ccr_layers: self.ccr_layers.as_ref().unwrap_or(&own.ccr_layers).clone(),
            ccr_beta: self.ccr_beta.unwrap_or(own.ccr_beta),
            ccr_top_k: self.ccr_top_k.unwrap_or(own.ccr_top_k),
            ccr_eps: self.ccr_eps.unwrap_or(own.ccr_eps),
            num_inference_steps: self.num_inference_steps.unwrap_or(own.num_inference_steps),
        }
    }
}

impl Case {
    /// Says what does not fit the bundle, if anything.
    fn misfit(&self, manifest: &Manifest, method: &Method) -> Option<String> {
        let rows = manifest.sizes.rows;
        let columns = manifest.sizes.columns;
        let is_misshapen = |noise: &Vec<Vec<f32>>| noise.len() != rows || noise.iter().any(|row| row.len() != columns);
        if self.state.len() != manifest.state_size() {
            Some(format!("`state` has {} numbers, and this bundle's has {}", self.state.len(), manifest.state_size()))
        } else if self.noise.as_ref().is_some_and(is_misshapen) {
            Some(format!("`noise` must be {rows} rows of {columns} numbers. Leave it out to draw it from `seed`"))
        } else if method.opg_scale < 1.0 {
            Some(format!("opg_scale is {}. Use 1 for plain pi0.5, or more for OPG", method.opg_scale))
        } else {
            None
        }
    }
}

pub fn load(file: &CaseFile, manifest: &Manifest) -> Result<LoadedCase, LoadError> {
    let case: Case = file.read()?;
    let method = case.options.over(&manifest.method);
    if let Some(problem) = case.misfit(manifest, &method) {
        return Err(file.refuse(problem).into());
    }
    file.check_actions(&case.committed)?;
    let images = file.read_images("images", &case.images)?;
    let horizon = case.execution_horizon.unwrap_or(RTC_HORIZON);
    let committed = Committed { actions: case.committed.concat(), delay: case.inference_delay, horizon };

    let settings = Settings::of(&method).with(&case.settings);
    let instructions = std::slice::from_ref(&case.instruction);
    let (mut model, placement) =
        Vla::load(&mut ModelCache::default(), file.bundle, &file.options, &settings, instructions, file.robot())?;
    let in_effect = settings.in_effect();
    let differences = settings.differences_from(&manifest.method);
    let action_size = manifest.action_size();
    let answer = move || {
        let chunk = model.infer(Query {
            views: images.iter().map(Into::into).collect(),
            state: &case.state,
            instruction: &case.instruction,
            noise: case.noise.as_ref().map_or_else(|| model.noise(case.seed), |noise| noise.concat()),
            committed: committed.clone(),
        })?;
        let actions = Vec::from_iter(chunk.actions.chunks(action_size));
        Ok(
            json!({"actions": actions, "diagnostics": chunk, "settings": in_effect, "differs_from_training": differences}),
        )
    };
    Ok(LoadedCase { placement, answer: Box::new(answer) })
}
