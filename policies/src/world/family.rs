//! World models as a family.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chanter_input::{Parsed, Section};
use chanter_runtime::PolicyError;
use serde_json::{Map, Value, json};

use super::{GoalPolicy, GoalSetup, Manifest, WorldModel, case, keys};
use crate::encoder::MeanPatch;
use crate::engine::{Check, Graphs, Options, Placement};
use crate::novelty::Encoder;
use crate::planners::{Planner, Search};
use crate::setup::{LoadedPolicy, SLOW_REPLAN_TICKS};
use crate::{
    Bundle, CaseFile, Family, LoadError, LoadedCase, Method, Model, ModelCache, Preprocessor, Setup, Surroundings,
};

/// LeWM and ATLAS are of this family too, and lack the actor.
pub const FAMILY: Family = Family {
    name: "intact",
    title: "a world model",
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
        self.cameras.iter().map(|camera| &*camera.name).collect()
    }

    fn preprocessors(&self) -> Vec<Preprocessor> {
        self.cameras.iter().map(Preprocessor::resizing).collect()
    }

    fn read_method(&self, policy: &Section, bundle: &Bundle, rig: &Surroundings) -> Parsed<Arc<dyn Method>> {
        Ok(Arc::new(keys::read(policy, self, bundle, rig)?))
    }

    fn decode_method(&self, json: Value) -> serde_json::Result<Arc<dyn Method>> {
        Ok(Arc::new(serde_json::from_value::<GoalSetup>(json)?))
    }

    fn preload(&self, cache: &mut ModelCache, bundle: &Bundle, options: &Options) -> Result<Placement, LoadError> {
        let search = Search::of(self.default_planner(bundle));
        let (_, placement) = WorldModel::load(cache, bundle, options, &search, bundle.manifest().robot.as_ref())?;
        Ok(placement)
    }

    fn load_case(&self, file: &CaseFile) -> Result<LoadedCase, LoadError> {
        case::load(file, self)
    }

    fn check_encoder(&self, bundle: &Bundle, _: usize) -> Result<(), LoadError> {
        MeanPatch::check_bundle(bundle)
    }

    fn bind_encoder(&self, graphs: &Rc<Graphs>, check: &mut Check) -> Result<Box<dyn Encoder>, PolicyError> {
        Ok(Box::new(MeanPatch::bind(graphs, check)?))
    }
}

impl Method for GoalSetup {
    fn load(
        &self,
        setup: &Setup,
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
    ) -> Result<LoadedPolicy, LoadError> {
        let (model, placement) = WorldModel::load(cache, bundle, options, &self.search, Some(&setup.robot))?;
        let own = Self { deadline: setup.deadline(), ..self.clone() };
        Ok((Box::new(GoalPolicy::new(model, own, setup.robot.clone(), setup.cameras.clone())), placement))
    }

    fn to_json(&self) -> Value {
        json!(self)
    }

    fn takes_goal_images(&self) -> bool {
        true
    }

    fn default_replan_ticks(&self) -> u64 {
        if self.search.planner == Planner::Direct { 1 } else { SLOW_REPLAN_TICKS }
    }

    fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    fn subgoal_settings(&self) -> Map<String, Value> {
        let seconds = self.switching.ticks as f64 / f64::from(chanter_runtime::TICK_HZ);
        Map::from_iter([
            ("subgoal_share".into(), json!(self.switching.share)),
            ("subgoal_seconds".into(), json!(seconds)),
        ])
    }

    fn in_effect(&self) -> Map<String, Value> {
        // Through text, or an f32 would gain digits.
        let search: Value = serde_json::to_string(&self.search).and_then(|text| text.parse()).unwrap_or_default();
        let keys = ["planner"].iter().chain(self.search.planner.keys());
        keys.map(|key| (key.to_string(), search[key].clone())).collect()
    }

    fn graphs<'a>(&self, bundle: &'a Bundle) -> Vec<&'a str> {
        WorldModel::graphs_for(bundle, self.search.planner).unwrap_or_default()
    }
}
