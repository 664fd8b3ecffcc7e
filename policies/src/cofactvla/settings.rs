//! What an ablation may change.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Method;

/// The paper's, for guiding a model that was trained without.
const DEFAULT_SCALE: f32 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Guidance {
    None,
    /// Amplifies the part of the velocity that is orthogonal to the velocity without text.
    Opg,
    /// Extrapolates from the velocity without text through the one with it.
    Cag,
}

/// Each is independent of the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub guidance: Guidance,
    pub guidance_scale: f32,
    pub ccr: bool,
    pub ccr_beta: f32,
    pub ccr_k: usize,
    pub ccr_layers: Vec<usize>,
    pub ccr_eps: f32,
    pub steps: usize,
}

/// Departures from a checkpoint's settings.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choices {
    pub guidance: Option<Guidance>,
    pub guidance_scale: Option<f32>,
    pub ccr: Option<bool>,
    pub ccr_beta: Option<f32>,
    pub ccr_k: Option<usize>,
    pub steps: Option<usize>,
}

impl Settings {
    pub const SCALES: RangeInclusive<f64> = 0.0..=20.0;
    pub const MAX_STEPS: usize = 100;

    /// What the official code does with this configuration.
    pub fn of(method: &Method) -> Self {
        let guided = method.opg_scale > 1.0;
        Self {
            guidance: if guided { Guidance::Opg } else { Guidance::None },
            guidance_scale: if guided { method.opg_scale } else { DEFAULT_SCALE },
            ccr: guided && method.use_ccr,
            ccr_beta: method.ccr_beta,
            ccr_k: method.ccr_top_k,
            ccr_layers: method.ccr_layers.clone(),
            ccr_eps: method.ccr_eps,
            steps: method.num_inference_steps,
        }
    }

    pub fn with(self, choices: &Choices) -> Self {
        Self {
            guidance: choices.guidance.unwrap_or(self.guidance),
            guidance_scale: choices.guidance_scale.unwrap_or(self.guidance_scale),
            ccr: choices.ccr.unwrap_or(self.ccr),
            ccr_beta: choices.ccr_beta.unwrap_or(self.ccr_beta),
            ccr_k: choices.ccr_k.unwrap_or(self.ccr_k),
            steps: choices.steps.unwrap_or(self.steps),
            ..self
        }
    }

    fn by_name(&self) -> Map<String, Value> {
        // By way of text, or 0.15 would be recorded as 0.15000000596.
        serde_json::to_string(self).and_then(|text| serde_json::from_str(&text)).expect("settings are plain data")
    }

    /// Those that have an effect.
    pub fn in_effect(&self) -> Map<String, Value> {
        let mut all = self.by_name();
        all.retain(|name, _| (self.ccr || !name.starts_with("ccr_")) && (self.is_guided() || name != "guidance_scale"));
        all
    }

    /// The checkpoint's own value of each setting in effect that is not the checkpoint's.
    pub fn differences_from(&self, method: &Method) -> Map<String, Value> {
        let (mut own, ours) = (Self::of(method).by_name(), self.in_effect());
        own.retain(|name, value| ours.get(name).is_some_and(|ours| ours != value));
        own
    }

    pub(super) fn is_guided(&self) -> bool {
        self.guidance != Guidance::None
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let sound = Self::SCALES.contains(&self.guidance_scale.into())
            && (0.0..=1.0).contains(&self.ccr_beta)
            && self.ccr_k > 0
            && self.ccr_eps > 0.0
            && (1..=Self::MAX_STEPS).contains(&self.steps);
        sound.then_some(()).ok_or_else(|| {
            format!(
                "cannot run with {}. Keep the scale within {:?}, beta within 0..=1, steps within 1..={}, and k and eps above 0",
                json!(self),
                Self::SCALES,
                Self::MAX_STEPS
            )
        })
    }
}
