//! All of a launch file's policies on one worker, of which one at a time is asked.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use chanter_drivers::sim::{Simulation, add_noise};
use chanter_policies::Shelf;
use chanter_runtime::{Diagnostics, Frame, Policy, PolicyError, Request, Rows, Slot, Worker, seed};

use crate::launch::Launch;
use crate::policy::{self, Description, Loaded};

/// Which policy is to be asked from now on, and the noise in what it sees, in grey levels.
pub type Choice = (usize, f64);

pub struct Panel {
    pub worker: Worker,
    pub choices: Slot<Choice>,
    pub descriptions: Vec<Description>,
    /// Of an answer by each, if they were timed.
    pub times: Vec<Duration>,
}

struct Members {
    policies: Vec<Box<dyn Policy>>,
    choices: Slot<Choice>,
    chosen: Choice,
    noise: CameraNoise,
}

/// Which cameras are real. The simulator draws the noise of its own.
#[derive(Clone)]
pub struct CameraNoise(Vec<bool>);

impl CameraNoise {
    pub fn of(launch: &Launch) -> Self {
        Self(launch.cameras.values().map(|camera| !camera.is_simulated()).collect())
    }

    pub fn add(&self, frames: &mut [Arc<Frame>], deviation: f64, seed: u64) {
        for (camera, frame) in frames.iter_mut().enumerate().filter(|(camera, _)| deviation > 0.0 && self.0[*camera]) {
            let mut image = frame.image.clone();
            add_noise(&mut image, deviation, seed::derive(seed, "noise", camera as u64));
            *frame = Arc::new(Frame::new(image, frame.captured));
        }
    }
}

impl Panel {
    /// Loads the policies at `indices`, refuses one that cannot answer in time, and times each on `probe` if there is
    /// one.
    pub fn load(
        launch: &Launch,
        indices: std::ops::Range<usize>,
        world: Simulation,
        probe: Option<Request>,
    ) -> Result<Self> {
        let setups: Vec<_> =
            launch.policies[indices].iter().map(|(name, setup)| (name.clone(), setup.clone())).collect();
        let (limits, choices) = (launch.limits.clone(), Slot::default());
        let (chosen, noise) = (choices.clone(), CameraNoise::of(launch));
        let blank = policy::blank_probe(launch, &world);
        let (worker, (descriptions, times)) = Worker::spawn(move || {
            let (mut shelf, mut policies, mut descriptions, mut times) =
                (Shelf::default(), Vec::new(), Vec::new(), Vec::new());
            for (name, setup) in &setups {
                let (loaded, description) = Loaded::load(&mut shelf, setup)?;
                let mut policy = loaded.into_policy(world.clone(), &limits);
                description.announce(name);
                if description.provider.is_some() {
                    policy::require_answer_within(
                        setup.timeout,
                        name,
                        policy.as_mut(),
                        probe.as_ref().unwrap_or(&blank),
                    )?;
                }
                let timed = probe
                    .as_ref()
                    .filter(|_| description.provider.is_some())
                    .map(|probe| policy::time(policy.as_mut(), probe));
                times.push(
                    timed
                        .transpose()
                        .map_err(|error| anyhow!("the policy `{name}` failed: {error}"))?
                        .unwrap_or_default(),
                );
                policies.push(policy);
                descriptions.push(description);
            }
            let members: Box<dyn Policy> = Box::new(Members { policies, choices: chosen, chosen: (0, 0.0), noise });
            anyhow::Ok((members, (descriptions, times)))
        })?;
        Ok(Self { worker, choices, descriptions, times })
    }
}

impl Policy for Members {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        self.chosen = self.choices.take().unwrap_or(self.chosen);
        let ((policy, noise), mut request) = (self.chosen, Cow::Borrowed(request));
        if noise > 0.0 {
            let request = request.to_mut();
            self.noise.add(&mut request.observation.frames, noise, request.seed);
        }
        self.policies[policy].act(&request)
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.policies[self.chosen.0].diagnostics()
    }
}
