//! All of a launch file's policies on one worker, of which one at a time is asked.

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
    /// The simulator draws the noise of its own cameras.
    is_real: Vec<bool>,
}

impl Panel {
    /// Loads the policies at `indices`, and times each on `probe` if there is one.
    pub fn load(
        launch: &Launch,
        indices: std::ops::Range<usize>,
        world: Simulation,
        probe: Option<Request>,
    ) -> Result<Self> {
        let setups: Vec<_> =
            launch.policies[indices].iter().map(|(name, setup)| (name.clone(), setup.clone())).collect();
        let (limits, choices) = (launch.limits.clone(), Slot::default());
        let mut members =
            (choices.clone(), Vec::from_iter(launch.cameras.values().map(|camera| !camera.is_simulated())));
        let (worker, (descriptions, times)) = Worker::spawn(move || {
            let (mut shelf, mut policies, mut descriptions, mut times) =
                (Shelf::default(), Vec::new(), Vec::new(), Vec::new());
            for (name, setup) in &setups {
                let (loaded, description) = Loaded::load(&mut shelf, setup)?;
                let mut policy = loaded.into_policy(world.clone(), &limits);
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
                description.announce(name);
                policies.push(policy);
                descriptions.push(description);
            }
            let (choices, is_real) = std::mem::take(&mut members);
            anyhow::Ok((
                Box::new(Members { policies, choices, chosen: (0, 0.0), is_real }) as Box<dyn Policy>,
                (descriptions, times),
            ))
        })?;
        Ok(Self { worker, choices, descriptions, times })
    }
}

impl Policy for Members {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        self.chosen = self.choices.take().unwrap_or(self.chosen);
        let ((policy, noise), mut request) = (self.chosen, request.clone());
        for (camera, frame) in
            request.observation.frames.iter_mut().enumerate().filter(|(camera, _)| noise > 0.0 && self.is_real[*camera])
        {
            let mut image = frame.image.clone();
            add_noise(&mut image, noise, seed::derive(request.seed, "noise", camera as u64));
            *frame = Arc::new(Frame::new(image, frame.captured));
        }
        self.policies[policy].act(&request)
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.policies[self.chosen.0].diagnostics()
    }
}
