//! `bundle.json`. `docs/formats.md` describes each field.

use std::ops::RangeInclusive;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{FAMILIES, Family, Model, RobotConvention};

const FORMATS: RangeInclusive<u32> = 1..=2;

#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// How the bundle was made, for people.
    pub source: Value,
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
    family: String,
    /// Every other field is the family's to read.
    #[serde(flatten)]
    family_fields: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
}

impl Manifest {
    pub(super) fn parse(text: &[u8]) -> Result<(Self, &'static Family, Arc<dyn Model>), String> {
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
        let mut manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        let family = FAMILIES.iter().find(|family| family.name == manifest.family).ok_or_else(|| {
            let known = Vec::from_iter(FAMILIES.iter().map(|family| family.name)).join(", ");
            format!("its family is `{}`, and this Chanter knows {known}. Update Chanter", manifest.family)
        })?;
        let model = (family.parse)(std::mem::take(&mut manifest.family_fields).into()).map_err(damaged)?;
        model.check().map_err(|problem| format!("{problem}. Export the bundle again"))?;
        if let Some(robot) = &manifest.robot {
            robot.check(model.action_size()).map_err(|problem| format!("robot: {problem}"))?;
        }
        Ok((manifest, family, model))
    }
}
