//! `bundle.json`. `docs/formats.md` describes each field.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::RobotConvention;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    pub family: Family,
    /// How the bundle was made, for people.
    pub source: serde_json::Value,
    /// In the order that the encoder takes them.
    pub cameras: Vec<CameraInput>,
    pub action: ActionStatistics,
    /// `None` when the checkpoint does not say; such a bundle moves no arm until the launch file does.
    pub robot: Option<RobotConvention>,
    pub intact: IntactLayout,
    /// The largest error allowed in the load-time check, as a share of the output's largest magnitude.
    pub check_tolerance: f32,
    /// Each file's SHA-256.
    pub files: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Intact,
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
pub struct IntactLayout {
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
    pub(super) fn parse(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: serde_json::Error| format!("{error}. Export the bundle again");
        let Versioned { format } = serde_json::from_slice(text).map_err(damaged)?;
        if format != FORMAT_VERSION {
            return Err(format!(
                "it is format {format}, and this Chanter reads format {FORMAT_VERSION}. Update Chanter"
            ));
        }
        let manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        manifest.check()?;
        Ok(manifest)
    }

    pub fn action_size(&self) -> usize {
        self.action.mean.len()
    }

    fn check(&self) -> Result<(), String> {
        let ActionStatistics { mean, std } = &self.action;
        let spreads = std.iter().chain(self.cameras.iter().flat_map(|camera| &camera.std));
        if mean.is_empty() || mean.len() != std.len() || spreads.into_iter().any(|spread| *spread <= 0.0) {
            return Err("each mean needs a standard deviation above zero. Export the bundle again".into());
        }
        self.robot
            .as_ref()
            .map_or(Ok(()), |robot| robot.check(self.action_size()).map_err(|problem| format!("robot: {problem}")))
    }
}
