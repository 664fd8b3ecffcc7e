//! From a launch file's policy to one that can be run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chanter_drivers::sim::{Expert, Simulation};
use chanter_policies::engine::{Placement, Provider};
use chanter_policies::{Family, LoadError, Method, Shelf};
use chanter_runtime::{Goal, Limits, Observation, Pacing, Policy, PolicyError, Request, Rows};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::launch::{PolicyKind, PolicySetup};
use crate::remote;
use crate::rig::{OpenCamera, Rig};

/// What results and recordings say about a policy.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Description {
    bundle: Option<String>,
    bundle_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    /// `None` for the scripted expert.
    pub provider: Option<Provider>,
    pub passed_over: Vec<(Provider, String)>,
    declared_delay_ms: f64,
    #[serde(flatten)]
    pacing: Pacing,
    /// A VLA's or a planner's settings, as far as they have an effect.
    #[serde(flatten)]
    in_effect: Map<String, Value>,
    /// The checkpoint's own value of each of those that has another here.
    pub differs_from_training: Map<String, Value>,
}

impl Description {
    /// Says what runs it, and how it departs from its training.
    pub fn announce(&self, name: &str) {
        if let Some((bundle, provider)) = self.bundle.as_ref().zip(self.provider) {
            announce(
                &format!("policy {name} ({bundle}){}", self.server.as_ref().map_or("", |_| ", through its server,")),
                &Placement { provider, passed_over: self.passed_over.clone() },
            );
        }
        departures(&json!(self))
            .inspect(|departures| tracing::info!("policy {name} differs from its training: {departures}"));
    }
}

/// For people: each setting in a description that is not the checkpoint's own.
pub fn departures(description: &Value) -> Option<String> {
    let changes = description["differs_from_training"]
        .as_object()?
        .iter()
        .map(|(key, own)| format!("{key} = {} (the checkpoint has {own})", description[key]));
    Some(changes.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

pub enum Loaded {
    Learned(Box<dyn Policy>),
    /// Made anew for each simulation, whose state it reads.
    Expert {
        noise: f64,
    },
}

impl Loaded {
    /// Loads, checks and warms up a policy.
    pub fn load(shelf: &mut Shelf, setup: &PolicySetup) -> Result<(Self, Description), LoadError> {
        let mut about = Description {
            declared_delay_ms: setup.delay.as_secs_f64() * 1000.0,
            pacing: setup.pacing,
            ..Default::default()
        };
        let (bundle, options, setup, server) = match &setup.kind {
            PolicyKind::Expert { noise } => return Ok((Self::Expert { noise: *noise }, about)),
            PolicyKind::Learned { bundle, options, setup, server } => (bundle, options, setup, server),
        };
        let (policy, placement) = match server {
            Some(link) => remote::join(link, bundle, options, setup)?,
            None => setup.load(shelf, bundle, options)?,
        };
        about.server = server.as_ref().map(|link| link.address.to_string());
        match (&setup.method, &bundle.manifest().family) {
            (Method::Vla(vla), Family::CofactVla(manifest)) => {
                about.in_effect = vla.settings.in_effect();
                about.in_effect.insert("rtc".into(), vla.rtc.into());
                about.differs_from_training = vla.settings.differences_from(&manifest.method);
            }
            (Method::Goal(goal), _) => {
                // Through text, or an f32 would gain digits.
                let search: Value =
                    serde_json::to_string(&goal.search).and_then(|text| text.parse()).unwrap_or_default();
                let keys = ["planner"].iter().chain(goal.search.planner.keys());
                about.in_effect = keys.map(|key| (key.to_string(), search[key].clone())).collect();
                about
                    .in_effect
                    .extend(goal.deadline.map(|time| ("deadline_ms".into(), json!(time.as_secs_f64() * 1000.0))));
            }
            _ => {}
        }
        let description = Description {
            bundle: Some(bundle.name().into()),
            bundle_hash: Some(bundle.hash().into()),
            provider: Some(placement.provider),
            passed_over: placement.passed_over,
            ..about
        };
        Ok((Self::Learned(policy), description))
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

/// A request to time policies by, with what the cameras see as the goal.
pub fn probe(rig: &Rig, cameras: &mut [OpenCamera]) -> Request {
    let frames: Vec<_> = cameras.iter_mut().map(|open| open.camera.newest(rig.clock().now())).collect();
    let goal =
        Arc::new(Goal { images: frames.iter().map(|frame| Some(frame.image.clone())).collect(), ..Goal::default() });
    let measured = rig.simulation.scene().layout.start;
    let observation = Observation { tick: 0, measured, frames };
    Request {
        epoch: 0,
        seed: 0,
        goal,
        observation,
        executed: vec![measured],
        committed: Rows::new(),
        delay_ticks: 0,
        abandoned: Default::default(),
    }
}

/// The median of a few answers, which go nowhere.
pub fn time(policy: &mut dyn Policy, probe: &Request) -> Result<Duration, PolicyError> {
    let once = |_| {
        let asked = Instant::now();
        policy.act(probe).map(|_| asked.elapsed())
    };
    let mut times = (0..5).map(once).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[2])
}
