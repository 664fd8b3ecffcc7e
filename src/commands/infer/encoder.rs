//! An encoder's case: one image.

use std::path::PathBuf;

use anyhow::Result;
use chanter_policies::Shelf;
use chanter_policies::novelty::Features;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Job;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    images: IndexMap<String, PathBuf>,
}

pub fn infer(job: &Job) -> Result<Value> {
    let images = job.read_images("images", &job.read_case::<Case>()?.images)?;
    let (mut encoder, placement) = Features::load(&mut Shelf::default(), &job.bundle, &job.options(), images.len())?;
    job.answer(&placement, || Ok(json!({"features": encoder.of(&Vec::from_iter(&images))?})))
}
