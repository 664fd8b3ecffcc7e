//! A world model's part of `bundle.json`.

use chanter_runtime::MAX_ROWS;
use serde::Deserialize;

use crate::Bundle;
use crate::planners::{Planner, Search};
use crate::preprocess::CameraInput;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// In the order that the encoder takes them.
    pub cameras: Vec<CameraInput>,
    pub action: ActionStatistics,
    #[serde(rename = "intact", alias = "dila")]
    pub layout: Layout,
    /// The planner that the family's paper uses, if that does not depend on the bundle.
    #[serde(skip)]
    pub planner: Option<Planner>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionStatistics {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    /// The ends of the training data's range, if they are known.
    pub low: Option<Vec<f32>>,
    pub high: Option<Vec<f32>>,
}

impl ActionStatistics {
    pub fn standardise(&self, actions: &[f32]) -> Vec<f32> {
        let statistics = self.mean.iter().zip(&self.std).cycle();
        actions.iter().zip(statistics).map(|(value, (mean, std))| (value - mean) / std).collect()
    }

    pub fn restore(&self, standardised: &[f32]) -> Vec<f32> {
        let statistics = self.mean.iter().zip(&self.std).cycle();
        standardised.iter().zip(statistics).map(|(value, (mean, std))| value * std + mean).collect()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// Actions in one latent step.
    pub block: usize,
    /// Blocks in a plan.
    pub horizon: usize,
    /// Latents that the predictor sees.
    pub window: usize,
    pub latent: usize,
    pub missing_action: MissingAction,
    /// The frames that DiLA's inverse model takes.
    pub clip: Option<usize>,
    /// The doubt that the actor seldom exceeds on its training data.
    pub unsure_above: Option<f32>,
}

/// What stands for an action from before the episode began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingAction {
    RawZero,
    /// Zero after standardising, as in the paper's own checkpoints.
    Mean,
}

impl Manifest {
    /// The planner that the model's paper uses.
    pub(super) fn default_planner(&self, bundle: &Bundle) -> Planner {
        self.planner.unwrap_or(if bundle.has("direct") { Planner::Direct } else { Planner::Cem })
    }

    /// A planner's default settings for this model.
    pub(super) fn default_search(&self, planner: Planner) -> Search {
        let default = Search::of(planner);
        Search { unsure_above: self.layout.unsure_above.unwrap_or(default.unsure_above), ..default }
    }

    pub fn action_size(&self) -> usize {
        self.action.mean.len()
    }

    /// The numbers in a block's actions.
    pub(super) fn block_length(&self) -> usize {
        self.layout.block * self.action_size()
    }

    pub(super) fn plan_length(&self) -> usize {
        self.layout.horizon * self.block_length()
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let ActionStatistics { mean, std, low, high } = &self.action;
        let mut lists = [low, high].into_iter().flatten().chain([std]);
        if !(lists.all(|list| list.len() == mean.len()) && std.iter().all(|spread| *spread > 0.0)) {
            return Err("each mean needs a standard deviation above zero");
        } else if !(1..=MAX_ROWS / 4).contains(&self.layout.block) || !(1..=MAX_ROWS).contains(&self.layout.horizon) {
            return Err("its block or its horizon is zero, or longer than a chunk can hold");
        }
        CameraInput::check(&self.cameras)
    }
}
