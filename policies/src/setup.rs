//! Everything but the bundle that makes a policy what it is.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use chanter_runtime::Policy;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::engine::{Options, Placement};
use crate::{Bundle, LoadError, ModelCache, RobotConvention};

/// Half a second, which leaves a full-size VLA or a search time to answer.
pub(crate) const SLOW_REPLAN_TICKS: u64 = 5;

pub(crate) type LoadedPolicy = (Box<dyn Policy>, Placement);

/// A family's settings for one policy.
pub trait Method: Debug + Send + Sync {
    /// Loads, checks and warms up the policy.
    fn load(
        &self,
        setup: &Setup,
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
    ) -> Result<LoadedPolicy, LoadError>;

    /// The settings, to send to a server.
    fn to_json(&self) -> Value;

    /// Whether the policy is shown a goal image for each of its cameras.
    fn takes_goal_images(&self) -> bool;

    /// How often it is asked, unless the launch file says.
    fn default_replan_ticks(&self) -> u64;

    /// The time after which a search answers with what it has found.
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// The settings that have an effect, by their launch keys.
    fn in_effect(&self) -> Map<String, Value>;

    /// The settings that have an effect only in a task with subgoals, by their launch keys.
    fn subgoal_settings(&self) -> Map<String, Value> {
        Map::new()
    }

    /// The checkpoint's own value of each setting that has another here.
    fn differences_from_training(&self, _bundle: &Bundle) -> Map<String, Value> {
        Map::new()
    }

    /// The graphs that it runs.
    fn graphs<'a>(&self, bundle: &'a Bundle) -> Vec<&'a str> {
        bundle.graphs().collect()
    }
}

/// On its way to a server, the method is JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup<M = Arc<dyn Method>> {
    pub robot: RobotConvention,
    /// For each of the bundle's cameras, its index among the station's.
    pub cameras: Vec<usize>,
    /// Everything that the policy may be told.
    pub instructions: Arc<[String]>,
    /// False on a virtual clock. A search then makes all its rounds, so that a seed decides the result.
    pub keeps_deadline: bool,
    pub method: M,
}

impl<M> Setup<M> {
    fn with_method<N>(&self, method: N) -> Setup<N> {
        Setup {
            robot: self.robot.clone(),
            cameras: self.cameras.clone(),
            instructions: self.instructions.clone(),
            keeps_deadline: self.keeps_deadline,
            method,
        }
    }
}

impl Setup {
    /// Loads, checks and warms up the policy.
    pub fn load(&self, cache: &mut ModelCache, bundle: &Bundle, options: &Options) -> Result<LoadedPolicy, LoadError> {
        self.robot.check(bundle.model().action_size()).map_err(|problem| bundle.error(problem.0))?;
        self.method.load(self, cache, bundle, options)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.method.deadline().filter(|_| self.keeps_deadline)
    }

    pub fn to_json(&self) -> String {
        json!(self.with_method(self.method.to_json())).to_string()
    }

    /// Reads what [`Self::to_json`] wrote for this bundle.
    pub fn from_json(text: &str, bundle: &Bundle) -> serde_json::Result<Self> {
        let sent: Setup<Value> = serde_json::from_str(text)?;
        Ok(sent.with_method(bundle.model().decode_method(sent.method.clone())?))
    }
}
