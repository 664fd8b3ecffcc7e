//! An INTACT bundle's part of `bundle.json`.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// In the order that the encoder takes them.
    pub cameras: Vec<CameraInput>,
    pub action: ActionStatistics,
    #[serde(rename = "intact")]
    pub layout: Layout,
}

/// The whole frame is resized with an antialiased bilinear filter, scaled to 0..1, then standardised.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CameraInput {
    pub name: String,
    pub width: u32,
    pub height: u32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionStatistics {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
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
    pub fn action_size(&self) -> usize {
        self.action.mean.len()
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let ActionStatistics { mean, std } = &self.action;
        let mut spreads = std.iter().chain(self.cameras.iter().flat_map(|camera| &camera.std));
        let sound = !mean.is_empty() && mean.len() == std.len() && spreads.all(|spread| *spread > 0.0);
        sound.then_some(()).ok_or("each mean needs a standard deviation above zero")
    }
}
