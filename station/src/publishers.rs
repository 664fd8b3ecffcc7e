//! Where a station's state is published: zenoh and the console.

use chanter_console::{Console, Prompt};
use chanter_network::Network;
use chanter_runtime::{Blame, Stop, TickRecord};

use crate::launch::Launch;
use crate::{Error, Result};

/// A station's zenoh publisher and its console, if it has them.
#[derive(Default)]
pub struct Publishers {
    network: Option<Network>,
    pub(crate) console: Option<Console>,
    /// Nothing that could tell one policy from another is published.
    pub(crate) is_blind: bool,
}

impl Publishers {
    /// For jobs that nobody watches.
    pub fn none() -> &'static Self {
        static NONE: Publishers = Publishers { network: None, console: None, is_blind: false };
        &NONE
    }

    /// Listens on the launch file's endpoint, unless its network is off.
    pub fn on_network(launch: &Launch, stop: &Stop) -> Result<Self> {
        let network = launch.listen.as_ref().map(|endpoint| Network::open(&launch.name, endpoint, stop));
        Ok(Self { network: network.transpose()?, console: None, is_blind: false })
    }

    /// Goes on without the network if the endpoint is taken. Nobody needs to watch a simulation that runs by itself,
    /// and two may well run at once.
    pub(crate) fn on_network_if_free(launch: &Launch, stop: &Stop) -> Self {
        Self::on_network(launch, stop)
            .inspect_err(|error| tracing::warn!("state is not being published: {error}"))
            .unwrap_or_default()
    }

    /// Adds the console, unless the launch file turns it off. With `stop`, its stop button ends the job; without, only
    /// the motion.
    pub fn with_console(mut self, launch: &Launch, stop: Option<&Stop>) -> Result<Self> {
        let Some(port) = launch.console_port else { return Ok(self) };
        let action =
            format!("cannot serve the console on port {port}; change console.port, or set console.enabled = false");
        let cameras = launch.cameras.keys().cloned().collect();
        let console = Console::open(port, &launch.name, cameras, stop).map_err(Error::system(action))?;
        tracing::info!("console: {}", console.url);
        self.console = Some(console);
        Ok(self)
    }

    pub(crate) fn show(&self, prompt: Prompt) {
        if let Some(console) = &self.console {
            console.ask(prompt);
        }
    }

    pub(crate) fn publish(&self, tick: &TickRecord) {
        let disguised = self.is_blind.then(|| disguise(tick));
        let tick = disguised.as_ref().unwrap_or(tick);
        if let Some(network) = &self.network {
            network.publish(tick);
        }
        if let Some(console) = &self.console {
            console.publish(tick);
        }
    }
}

/// The tick without what differs from policy to policy.
fn disguise(tick: &TickRecord) -> TickRecord {
    TickRecord {
        landed: None,
        novelty: None,
        starved: false,
        requested: tick.executed,
        interventions: Default::default(),
        fault: tick.fault.clone().filter(|fault| fault.blame() == Blame::Rig),
        ..tick.clone()
    }
}
