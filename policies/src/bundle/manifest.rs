//! `bundle.json`. `docs/formats.md` describes each field.

use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::preprocess::Letterbox;
use crate::{CameraInput, Preprocessor, RobotConvention, cofactvla, world};

const FORMATS: RangeInclusive<u32> = 1..=2;

#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// How the bundle was made, for people.
    pub source: serde_json::Value,
    /// `None` when the checkpoint does not say; such a bundle moves no arm until the launch file does.
    pub robot: Option<RobotConvention>,
    #[serde(default)]
    pub precision: Precision,
    /// The hash of an earlier bundle with the same weights. Studies and banks that name that one accept this one.
    pub replaces: Option<String>,
    /// The largest error allowed in the load-time check, as a share of the output's largest magnitude.
    pub check_tolerance: f32,
    /// Each file's SHA-256.
    pub files: IndexMap<String, String>,
    /// Takes every other field, and refuses those that it does not know.
    #[serde(flatten)]
    pub family: Family,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "family", rename_all = "lowercase")]
pub enum Family {
    /// LeWM and ATLAS too, which lack the actor.
    Intact(world::Manifest),
    Dila(world::Manifest),
    CofactVla(Box<cofactvla::Manifest>),
    /// No policy: it only gives features, for the novelty monitor.
    Encoder {
        cameras: Vec<CameraInput>,
    },
}

impl Manifest {
    pub(super) fn parse(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: serde_json::Error| format!("{error}. Export the bundle again");
        let Versioned { format } = serde_json::from_slice(text).map_err(damaged)?;
        if !FORMATS.contains(&format) {
            return Err(format!(
                "it is format {format}, and this Chanter reads formats up to {}. Update Chanter",
                FORMATS.end()
            ));
        }
        let manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        manifest.check()?;
        Ok(manifest)
    }

    pub fn action_size(&self) -> usize {
        match &self.family {
            Family::Intact(model) | Family::Dila(model) => model.action_size(),
            Family::Encoder { .. } => 0,
            Family::CofactVla(model) => model.action_size(),
        }
    }

    /// In the order that the model takes them.
    pub fn cameras(&self) -> Vec<&str> {
        match &self.family {
            Family::Intact(world::Manifest { cameras, .. })
            | Family::Dila(world::Manifest { cameras, .. })
            | Family::Encoder { cameras } => cameras.iter().map(|camera| &*camera.name).collect(),
            Family::CofactVla(model) => model.cameras.iter().map(String::as_str).collect(),
        }
    }

    /// One for each of its cameras.
    pub fn preprocessors(&self) -> Vec<Preprocessor> {
        match &self.family {
            Family::Intact(world::Manifest { cameras, .. })
            | Family::Dila(world::Manifest { cameras, .. })
            | Family::Encoder { cameras } => cameras.iter().map(Preprocessor::resizing).collect(),
            Family::CofactVla(model) => {
                let letterbox = |_| Letterbox { size: model.sizes.image, margin: model.image_margin };
                model.cameras.iter().map(letterbox).map(Preprocessor::letterboxing).collect()
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        let sound = match &self.family {
            Family::Intact(model) | Family::Dila(model) => model.check(),
            Family::Encoder { cameras } => CameraInput::check(cameras),
            Family::CofactVla(model) => model.check(),
        };
        sound.map_err(|problem| format!("{problem}. Export the bundle again"))?;
        self.robot
            .as_ref()
            .map_or(Ok(()), |robot| robot.check(self.action_size()).map_err(|problem| format!("robot: {problem}")))
    }
}
