//! From a launch file's policy to one that can be run.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use chanter_drivers::sim::{Expert, Simulation};
use chanter_policies::engine::{Difference, Placement, Provider};
use chanter_policies::{Family, LoadError, Method, Shelf};
use chanter_runtime::{
    Frame, Goal, Image, JointState, Limits, Observation, Pacing, Policy, PolicyError, Reducer, Request, Rows, Time,
};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::launch::{Launch, PolicyKind, PolicySetup};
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
    passed_over: Vec<(Provider, String)>,
    /// What the check at load found.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Difference>,
    #[serde(skip)]
    pub placement: Option<Placement>,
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
        if let Some((bundle, placement)) = self.bundle.as_ref().zip(self.placement.as_ref()) {
            announce(
                &format!("policy {name} ({bundle}){}", self.server.as_ref().map_or("", |_| ", through its server,")),
                placement,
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
            passed_over: placement.passed_over.clone(),
            check: Some(placement.check),
            placement: Some(placement),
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
    let Placement { provider, check, has_gpu, .. } = placement;
    match placement.why_no_better() {
        Some(why) if *has_gpu => tracing::warn!("there is a GPU, but {what} runs on {provider}, {why}"),
        Some(why) => tracing::info!("{what} runs on {provider}, {why}"),
        None => tracing::info!("{what} runs on {provider}"),
    }
    tracing::info!("on {provider}, {check}");
}

/// What a camera's thread does to each frame for the policies at `indices`. Those that take it alike share the work.
pub fn reducers(launch: &Launch, indices: Range<usize>, camera: usize) -> Vec<Reducer> {
    let mut by_recipe = IndexMap::new();
    for policy in launch.policies[indices].values() {
        let PolicyKind::Learned { bundle, setup, .. } = &policy.kind else { continue };
        let own = setup.cameras.iter().zip(bundle.manifest().preprocessors()).filter(|(index, _)| **index == camera);
        by_recipe.extend(own.map(|(_, preprocessor)| (preprocessor.recipe().to_owned(), preprocessor)));
    }
    let reducers = by_recipe.into_values().map(|mut preprocessor| -> Reducer {
        Box::new(move |image: &Image| Some(preprocessor.reduce(image.into()).ok()?.into_owned()))
    });
    reducers.collect()
}

/// A request to time policies by, with what the cameras see as the goal.
pub fn probe(rig: &Rig, cameras: &mut [OpenCamera]) -> Request {
    let frames = cameras.iter_mut().map(|open| open.camera.newest(rig.clock().now())).collect();
    request_with(frames, rig.simulation.scene().layout.start)
}

/// A request to time policies by before the cameras are open. Its frames are of a D435's usual size.
pub fn blank_probe(launch: &Launch, world: &Simulation) -> Request {
    let frame = Arc::new(Frame::new(Image::grey(640, 480), Time::ZERO));
    request_with(vec![frame; launch.cameras.len()], world.scene().layout.start)
}

fn request_with(frames: Vec<Arc<Frame>>, measured: JointState) -> Request {
    let goal =
        Arc::new(Goal { images: frames.iter().map(|frame| Some(frame.image.clone())).collect(), ..Goal::default() });
    Request {
        epoch: 0,
        seed: 0,
        goal,
        observation: Observation { tick: 0, measured, frames },
        executed: vec![measured],
        committed: Rows::new(),
        delay_ticks: 0,
        abandoned: Default::default(),
    }
}

/// Refuses a policy whose first answer would time out, and so fault an arm that had just been enabled.
pub fn require_answer_within(timeout: Duration, name: &str, policy: &mut dyn Policy, probe: &Request) -> Result<()> {
    /// One slow answer may be the machine's doing, but very slow ones are not waited for again.
    const TRIES: usize = 3;
    const PATIENCE: Duration = Duration::from_secs(10);
    let (began, mut fastest) = (Instant::now(), Duration::MAX);
    for _ in (0..TRIES).take_while(|_| began.elapsed() < PATIENCE) {
        let took = time_once(policy, probe).map_err(|error| anyhow!("the policy `{name}` failed: {error}"))?;
        if took <= timeout {
            return Ok(());
        }
        fastest = fastest.min(took);
    }
    bail!(
        "the policy `{name}` needs {} ms for an answer, and its timeout_ms is {}, so the motors were not turned on. \
         Run it on a GPU or a server, give it more threads, or raise policies.{name}.timeout_ms",
        fastest.as_millis(),
        timeout.as_millis()
    )
}

fn time_once(policy: &mut dyn Policy, probe: &Request) -> Result<Duration, PolicyError> {
    let asked = Instant::now();
    policy.act(probe).map(|_| asked.elapsed())
}

/// The median of a few answers, which go nowhere.
pub fn time(policy: &mut dyn Policy, probe: &Request) -> Result<Duration, PolicyError> {
    let mut times = (0..5).map(|_| time_once(policy, probe)).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[2])
}
