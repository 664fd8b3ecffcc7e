//! From a launch file's policy to one that can be run.

use chanter_drivers::sim::{Expert, Simulation};
use chanter_policies::LoadError;
use chanter_policies::engine::{Placement, Provider};
use chanter_policies::intact::{DirectPolicy, WorldModel};
use chanter_runtime::{Limits, Policy};
use serde::Serialize;

use crate::launch::{PolicyKind, PolicySetup};

/// What results and recordings say about a policy.
#[derive(Clone, Debug, Serialize)]
pub struct Description {
    bundle: Option<String>,
    bundle_hash: Option<String>,
    /// `None` for the scripted expert.
    pub provider: Option<Provider>,
    pub passed_over: Vec<(Provider, String)>,
    declared_delay_ms: f64,
}

pub enum Loaded {
    Learned(Box<DirectPolicy>),
    /// Made anew for each simulation, whose state it reads.
    Expert {
        noise: f64,
    },
}

impl Loaded {
    /// Loads, checks and warms up a policy, and says what runs it.
    pub fn load(name: &str, setup: &PolicySetup) -> Result<(Self, Description), LoadError> {
        let declared_delay_ms = setup.delay.as_secs_f64() * 1000.0;
        let scripted =
            Description { bundle: None, bundle_hash: None, provider: None, passed_over: Vec::new(), declared_delay_ms };
        match &setup.kind {
            PolicyKind::Expert { noise } => Ok((Self::Expert { noise: *noise }, scripted)),
            PolicyKind::Learned { bundle, options, robot, cameras } => {
                let (model, placement) = WorldModel::load(bundle, options)?;
                announce(&format!("policy {name} ({})", bundle.name()), &placement);
                let description = Description {
                    bundle: Some(bundle.name().into()),
                    bundle_hash: Some(bundle.hash().into()),
                    provider: Some(placement.provider),
                    passed_over: placement.passed_over,
                    ..scripted
                };
                Ok((Self::Learned(Box::new(DirectPolicy::new(model, robot.clone(), cameras.clone()))), description))
            }
        }
    }

    /// Lends the policy for one trial.
    pub fn lend<T>(&mut self, simulation: &Simulation, limits: &Limits, trial: impl FnOnce(&mut dyn Policy) -> T) -> T {
        match self {
            Self::Learned(policy) => trial(policy.as_mut()),
            Self::Expert { noise } => trial(&mut Expert::new(simulation.clone(), limits, *noise)),
        }
    }

    pub fn into_policy(self, simulation: Simulation, limits: &Limits) -> Box<dyn Policy> {
        match self {
            Self::Learned(policy) => policy,
            Self::Expert { noise } => Box::new(Expert::new(simulation, limits, noise)),
        }
    }
}

pub fn announce(what: &str, placement: &Placement) {
    let mut reasons: Vec<_> = placement.passed_over.iter().map(|(_, reason)| reason.as_str()).collect();
    reasons.dedup();
    let skipped: Vec<_> = placement.passed_over.iter().map(|(provider, _)| provider.to_string()).collect();
    let why = if skipped.is_empty() {
        String::new()
    } else {
        format!(", not {}: {}", skipped.join(" or "), reasons.join("; "))
    };
    tracing::info!("{what} runs on {}{why}", placement.provider);
}
