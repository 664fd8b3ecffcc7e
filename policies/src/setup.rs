//! Everything but the bundle that makes a policy what it is. It is plain data, so a server can be sent it.

use std::sync::Arc;

use chanter_runtime::Policy;
use serde::{Deserialize, Serialize};

use crate::cofactvla::{Settings, Vla, VlaPolicy};
use crate::engine::{Options, Placement};
use crate::planners::Search;
use crate::world::{GoalPolicy, GoalSetup, WorldModel};
use crate::{Bundle, LoadError, RobotConvention, Shelf};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub robot: RobotConvention,
    /// For each of the bundle's cameras, its index among the station's.
    pub cameras: Vec<usize>,
    pub method: Method,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    Goal(GoalSetup),
    Vla(VlaSetup),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VlaSetup {
    pub settings: Settings,
    pub rtc: bool,
    /// Everything that it may be told.
    pub instructions: Arc<[String]>,
}

impl Setup {
    /// Loads, checks and warms up the policy.
    pub fn load(
        &self,
        shelf: &mut Shelf,
        bundle: &Bundle,
        options: &Options,
    ) -> Result<(Box<dyn Policy>, Placement), LoadError> {
        let (robot, cameras) = (self.robot.clone(), self.cameras.clone());
        robot.check(bundle.manifest().action_size()).map_err(|problem| bundle.error(problem))?;
        Ok(match &self.method {
            Method::Goal(setup) => {
                let (model, placement) = WorldModel::load(shelf, bundle, options, &setup.search, Some(&robot))?;
                (Box::new(GoalPolicy::new(model, setup.clone(), robot, cameras)), placement)
            }
            Method::Vla(VlaSetup { settings, rtc, instructions }) => {
                let (model, placement) = Vla::load(shelf, bundle, options, settings, instructions, Some(&robot))?;
                (Box::new(VlaPolicy::new(model, robot, cameras, *rtc)), placement)
            }
        })
    }
}

/// Loads and checks the graphs that a policy of this bundle usually needs, so that making one is quick.
pub fn preload(shelf: &mut Shelf, bundle: &Bundle, options: &Options) -> Result<Placement, LoadError> {
    let robot = bundle.manifest().robot.as_ref();
    Ok(match bundle.cofactvla() {
        Ok(manifest) => Vla::load(shelf, bundle, options, &Settings::of(&manifest.method), &[], robot)?.1,
        Err(_) => WorldModel::load(shelf, bundle, options, &Search::of(bundle.usual_planner()), robot)?.1,
    })
}
