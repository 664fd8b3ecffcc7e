//! Standalone encoders, such as DINOv2. They are no policies, and only give features to the novelty monitor.

mod patches;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use chanter_input::{Parsed, Section};
use chanter_runtime::PolicyError;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::{Check, Graphs, Options, Placement};
use crate::novelty::{Encoder, Features};
use crate::{
    Bundle, CameraInput, CaseFile, Family, LoadError, LoadedCase, Method, Model, ModelCache, Preprocessor, Surroundings,
};
pub(crate) use patches::MeanPatch;

pub const FAMILY: Family = Family {
    name: "encoder",
    title: "an encoder",
    keys: &[],
    parse: |fields| Ok(Arc::new(serde_json::from_value::<Manifest>(fields)?)),
};

const NO_POLICY: &str = "it is only an encoder, and no policy";

#[derive(Debug, Deserialize)]
struct Manifest {
    cameras: Vec<CameraInput>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    images: IndexMap<String, PathBuf>,
}

impl Model for Manifest {
    fn check(&self) -> Result<(), &'static str> {
        CameraInput::check(&self.cameras)
    }

    fn action_size(&self) -> usize {
        0
    }

    fn cameras(&self) -> Vec<&str> {
        self.cameras.iter().map(|camera| &*camera.name).collect()
    }

    fn preprocessors(&self) -> Vec<Preprocessor> {
        self.cameras.iter().map(Preprocessor::resizing).collect()
    }

    fn read_method(&self, policy: &Section, _: &Bundle, _: &Surroundings) -> Parsed<Arc<dyn Method>> {
        Err(policy.error_at("bundle", NO_POLICY))
    }

    fn decode_method(&self, _: Value) -> serde_json::Result<Arc<dyn Method>> {
        Err(serde::de::Error::custom(NO_POLICY))
    }

    fn preload(&self, _: &mut ModelCache, bundle: &Bundle, _: &Options) -> Result<Placement, LoadError> {
        Err(bundle.error(NO_POLICY.into()))
    }

    fn load_case(&self, file: &CaseFile) -> Result<LoadedCase, LoadError> {
        let images = file.read_images("images", &file.read::<Case>()?.images)?;
        let (mut features, placement) =
            Features::load(&mut ModelCache::default(), file.bundle, &file.options, images.len())?;
        let answer = move || Ok(json!({"features": features.of(&Vec::from_iter(&images))?}));
        Ok(LoadedCase { placement, answer: Box::new(answer) })
    }

    fn check_encoder(&self, bundle: &Bundle, _: usize) -> Result<(), LoadError> {
        MeanPatch::check_bundle(bundle)
    }

    fn bind_encoder(&self, graphs: &Rc<Graphs>, check: &mut Check) -> Result<Box<dyn Encoder>, PolicyError> {
        Ok(Box::new(MeanPatch::bind(graphs, check)?))
    }
}
