//! Some of a launch file's policies, loaded together, of which one at a time is asked.

use std::ops::Range;
use std::time::Duration;

use chanter_policies::ModelCache;
use chanter_policies::engine::Placement;
use chanter_runtime::{Diagnostics, Limits, Policy, PolicyError, Request, Rows, Slot, Worker};
use chanter_sim::{Expert, Simulation};

use super::{CameraNoise, Description, LoadedPolicy, median_answer_time, probe};
use crate::launch::{Launch, PolicySetup};
use crate::novelty::NoveltyMonitors;
use crate::rig::Pace;
use crate::{Error, Result};

/// Is put round the pool's policy, on the thread that runs it.
pub(crate) type PolicyWrapper = Box<dyn FnOnce(Box<dyn Policy>) -> Box<dyn Policy> + Send>;

/// What asks the policies.
pub(crate) enum Runner {
    /// A virtual clock waits for each answer, so the caller's own thread does.
    Caller(Box<dyn Policy>),
    Worker(Worker),
}

/// A pool whose policies have a thread of their own, so that it can be loaded on any other.
pub(crate) type ThreadedPool = PolicyPool<Worker>;

pub(crate) struct PolicyPool<R = Runner> {
    /// Which of the launch file's policies it has.
    pub indices: Range<usize>,
    pub runner: R,
    pub monitors: NoveltyMonitors,
    members: Vec<MemberInfo>,
    choices: Slot<Choice>,
}

struct MemberInfo {
    description: Description,
    /// Zero unless it was timed.
    answer_time: Duration,
}

/// Which policy is to be asked from now on, and in what surroundings.
struct Choice {
    member: usize,
    noise: CameraNoise,
    simulation: Option<Simulation>,
}

/// The policies, as one that passes each request on to the chosen.
struct Selector {
    policies: Vec<LoadedPolicy>,
    limits: Limits,
    choices: Slot<Choice>,
    chosen: usize,
    noise: CameraNoise,
    /// If the chosen policy is the scripted expert.
    expert: Option<Expert>,
}

impl PolicyPool {
    /// Loads the policies for a virtual clock, on the calling thread.
    pub fn load_here(launch: &Launch, indices: Range<usize>) -> Result<Self> {
        let choices = Slot::default();
        let setups = launch.policies[indices.clone()].values();
        let (selector, descriptions) = Selector::load(setups, Pace::Virtual, launch.limits.clone(), choices.clone())?;
        let members =
            descriptions.into_iter().map(|description| MemberInfo { description, answer_time: Duration::ZERO });
        let monitors = NoveltyMonitors::load(launch, indices.clone())?;
        Ok(Self { indices, runner: Runner::Caller(Box::new(selector)), monitors, members: members.collect(), choices })
    }

    /// Has the launch file's policy at `index` answer from now on.
    pub fn choose(&self, index: usize, noise: CameraNoise, simulation: Option<Simulation>) {
        self.choices.put(Choice { member: index - self.indices.start, noise, simulation });
    }

    pub fn description(&self, index: usize) -> &Description {
        &self.members[index - self.indices.start].description
    }

    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.members.iter().map(|member| &member.description)
    }

    /// How long each policy takes to answer. They are timed only in real time, and only if there are several.
    pub fn answer_times(&self) -> impl Iterator<Item = Duration> {
        self.members.iter().map(|member| member.answer_time)
    }

    /// Logs what runs each policy.
    pub fn announce(&self, launch: &Launch) {
        for (name, description) in launch.policies[self.indices.clone()].keys().zip(self.descriptions()) {
            description.announce(name);
        }
    }

    /// Whether any model in this process runs on a GPU.
    pub fn is_on_gpu(&self, launch: &Launch) -> bool {
        let setups = launch.policies[self.indices.clone()].values();
        let local = setups.zip(self.descriptions()).filter(|(setup, _)| setup.local_bundle().is_some());
        self.monitors.is_on_gpu
            || !local.filter_map(|(_, description)| description.placement.as_ref()).all(Placement::is_cpu)
    }
}

impl ThreadedPool {
    /// Loads the policies for real time, and refuses one that cannot answer within its timeout.
    pub fn load(launch: &Launch, indices: Range<usize>, wrap: Option<PolicyWrapper>) -> Result<Self> {
        let choices = Slot::default();
        let setups =
            Vec::from_iter(launch.policies[indices.clone()].iter().map(|(name, setup)| (name.clone(), setup.clone())));
        let request = probe::blank_request(launch);
        let limits = launch.limits.clone();
        let selector_choices = choices.clone();
        let (worker, members) = Worker::spawn(move || {
            let all = setups.iter().map(|(_, setup)| setup);
            let (mut selector, descriptions) = Selector::load(all, Pace::Real, limits, selector_choices)?;
            let mut members = Vec::new();
            for (((name, setup), policy), description) in setups.iter().zip(&mut selector.policies).zip(descriptions) {
                description.announce(name);
                let mut answer_time = Duration::ZERO;
                if let Some(policy) = policy.ready() {
                    probe::require_answer_within(setup.timeout, name, policy, &request)?;
                    if setups.len() > 1 {
                        answer_time = median_answer_time(policy, &request).map_err(Error::of_policy(name))?;
                    }
                }
                members.push(MemberInfo { description, answer_time });
            }
            let policy: Box<dyn Policy> = Box::new(selector);
            Ok::<_, Error>((if let Some(wrap) = wrap { wrap(policy) } else { policy }, members))
        })?;
        // After the policies, because an allocation on a GPU would spoil the capture of their graphs.
        let monitors = NoveltyMonitors::load(launch, indices.clone())?;
        Ok(Self { indices, runner: worker, monitors, members, choices })
    }
}

impl From<ThreadedPool> for PolicyPool {
    fn from(PolicyPool { indices, runner, monitors, members, choices }: ThreadedPool) -> Self {
        Self { indices, runner: Runner::Worker(runner), monitors, members, choices }
    }
}

impl Selector {
    fn load<'a>(
        setups: impl Iterator<Item = &'a PolicySetup>,
        pace: Pace,
        limits: Limits,
        choices: Slot<Choice>,
    ) -> Result<(Self, Vec<Description>)> {
        let mut cache = ModelCache::default();
        let (policies, descriptions) =
            setups.map(|setup| LoadedPolicy::load(&mut cache, setup, pace)).collect::<Result<_, _>>()?;
        Ok((Self { policies, limits, choices, chosen: 0, noise: CameraNoise::default(), expert: None }, descriptions))
    }

    fn switch_to(&mut self, choice: Choice) {
        self.chosen = choice.member;
        self.noise = choice.noise;
        self.expert = match (&self.policies[self.chosen], choice.simulation) {
            (LoadedPolicy::Expert { noise }, Some(simulation)) => Some(Expert::new(simulation, &self.limits, *noise)),
            _ => None,
        };
    }
}

impl Policy for Selector {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        if let Some(choice) = self.choices.take() {
            self.switch_to(choice);
        }
        let Some(policy) = self.policies[self.chosen].ready() else {
            return self.expert.as_mut().ok_or("the scripted expert needs the simulator")?.act(request);
        };
        if self.noise.is_none() {
            return policy.act(request);
        }
        let mut noisy = request.clone();
        self.noise.add(&mut noisy.observation.frames, request.seed);
        policy.act(&noisy)
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        let LoadedPolicy::Ready(policy) = &self.policies[self.chosen] else { return None };
        policy.diagnostics()
    }
}
