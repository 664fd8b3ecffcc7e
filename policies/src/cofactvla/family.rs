//! pi0.5 and CofactVLA as a family.

use std::rc::Rc;
use std::sync::Arc;

use chanter_input::{Parsed, Section};
use chanter_runtime::PolicyError;
use serde_json::{Map, Value, json};

use super::features::VisionTower;
use super::keys::{self, VlaSetup};
use super::{Manifest, Settings, Vla, VlaPolicy, case};
use crate::engine::{Check, Graphs, Options, Placement};
use crate::novelty::{Encoder, STANDALONE_ADVICE};
use crate::preprocess::Letterbox;
use crate::setup::{LoadedPolicy, SLOW_REPLAN_TICKS};
use crate::{
    Bundle, CaseFile, Family, LoadError, LoadedCase, Method, Model, ModelCache, Preprocessor, Setup, Surroundings,
};

pub const FAMILY: Family = Family {
    name: "cofactvla",
    title: "a VLA",
    keys: keys::ALL,
    parse: |fields| Ok(Arc::new(serde_json::from_value::<Manifest>(fields)?)),
};

#[expect(private_interfaces, reason = "only this crate's families bind graphs")]
impl Model for Manifest {
    fn check(&self) -> Result<(), &'static str> {
        self.check()
    }

    fn action_size(&self) -> usize {
        self.action_size()
    }

    fn cameras(&self) -> Vec<&str> {
        self.cameras.iter().map(String::as_str).collect()
    }

    fn preprocessors(&self) -> Vec<Preprocessor> {
        let letterbox = |_| Letterbox { size: self.sizes.image, margin: self.image_margin };
        self.cameras.iter().map(letterbox).map(Preprocessor::letterboxing).collect()
    }

    fn longest_chunk(&self) -> usize {
        self.sizes.rows
    }

    fn read_method(&self, policy: &Section, bundle: &Bundle, rig: &Surroundings) -> Parsed<Arc<dyn Method>> {
        Ok(Arc::new(keys::read(policy, self, bundle, rig)?))
    }

    fn decode_method(&self, json: Value) -> serde_json::Result<Arc<dyn Method>> {
        Ok(Arc::new(serde_json::from_value::<VlaSetup>(json)?))
    }

    fn preload(&self, cache: &mut ModelCache, bundle: &Bundle, options: &Options) -> Result<Placement, LoadError> {
        let settings = Settings::of(&self.method);
        let (_, placement) = Vla::load(cache, bundle, options, &settings, &[], bundle.manifest().robot.as_ref())?;
        Ok(placement)
    }

    fn load_case(&self, file: &CaseFile) -> Result<LoadedCase, LoadError> {
        case::load(file, self)
    }

    fn check_encoder(&self, bundle: &Bundle, cameras: usize) -> Result<(), LoadError> {
        let own = self.cameras.len();
        if own == cameras {
            return Ok(());
        }
        Err(bundle.error(format!("it sees through {own} cameras, not {cameras}. Name as many, {STANDALONE_ADVICE}")))
    }

    fn bind_encoder(&self, graphs: &Rc<Graphs>, check: &mut Check) -> Result<Box<dyn Encoder>, PolicyError> {
        Ok(Box::new(VisionTower::bind(graphs, self.clone(), check)?))
    }
}

impl Method for VlaSetup {
    fn load(
        &self,
        setup: &Setup,
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
    ) -> Result<LoadedPolicy, LoadError> {
        let (model, placement) =
            Vla::load(cache, bundle, options, &self.settings, &setup.instructions, Some(&setup.robot))?;
        Ok((Box::new(VlaPolicy::new(model, setup.robot.clone(), setup.cameras.clone(), self.rtc)), placement))
    }

    fn to_json(&self) -> Value {
        json!(self)
    }

    fn takes_goal_images(&self) -> bool {
        false
    }

    fn default_replan_ticks(&self) -> u64 {
        SLOW_REPLAN_TICKS
    }

    fn in_effect(&self) -> Map<String, Value> {
        let mut settings = self.settings.in_effect();
        settings.insert("rtc".into(), self.rtc.into());
        settings
    }

    fn differences_from_training(&self, bundle: &Bundle) -> Map<String, Value> {
        Manifest::of(bundle).map(|manifest| self.settings.differences_from(&manifest.method)).unwrap_or_default()
    }
}
