//! Everyone who watches a station: zenoh's subscribers, and the console.

use anyhow::{Context, Result};
use chanter_console::{Console, Prompt};
use chanter_network::{Network, NetworkError};
use chanter_runtime::{Stop, TickRecord};

use crate::launch::Launch;

#[derive(Default)]
pub struct Audience {
    pub network: Option<Network>,
    pub console: Option<Console>,
    /// Nothing that could tell one policy from another is shown.
    pub is_blind: bool,
}

/// For commands that nobody watches.
pub static NOBODY: Audience = Audience { network: None, console: None, is_blind: false };

impl Audience {
    pub fn on_network(launch: &Launch, stop: &Stop) -> Result<Self, NetworkError> {
        let network = launch.listen.as_ref().map(|endpoint| Network::open(&launch.name, endpoint, stop));
        Ok(Self { network: network.transpose()?, ..Self::default() })
    }

    /// Nobody needs to watch a simulation that runs by itself, and two may well run at once.
    pub fn on_network_if_free(launch: &Launch, stop: &Stop) -> Self {
        Self::on_network(launch, stop)
            .inspect_err(|error| tracing::warn!("state is not being published: {error}"))
            .unwrap_or_default()
    }

    /// With `stop`, the page's stop button ends the command; without, only the motion.
    pub fn with_console(mut self, launch: &Launch, stop: Option<&Stop>) -> Result<Self> {
        let Some(port) = launch.console_port else { return Ok(self) };
        let console =
            Console::open(port, &launch.name, launch.cameras.keys().cloned().collect(), stop).with_context(|| {
                format!("cannot serve the console on port {port}; change console.port, or set console.enabled = false")
            })?;
        tracing::info!("console: {}", console.url);
        self.console = Some(console);
        Ok(self)
    }

    pub fn show(&self, prompt: Prompt) {
        if let Some(console) = &self.console {
            console.ask(prompt);
        }
    }

    pub fn publish(&self, tick: &TickRecord) {
        let disguised = self.is_blind.then(|| {
            let fault = tick.fault.clone().filter(|fault| !fault.is_policys());
            TickRecord {
                landed: None,
                novelty: None,
                starved: false,
                requested: tick.executed,
                interventions: Default::default(),
                fault,
                ..tick.clone()
            }
        });
        let tick = disguised.as_ref().unwrap_or(tick);
        self.network.iter().for_each(|network| network.publish(tick));
        self.console.iter().for_each(|console| console.publish(tick));
    }
}
