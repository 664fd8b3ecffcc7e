//! The flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use chanter_input::{Parsed, choice_names, parse_choice, suggest};
use chanter_policies::engine::{Options, Provider};
use chanter_station::launch::{Extensions, PROVIDERS};
use chanter_station::rig::Pace;
use chanter_station::{Launch, Station};
use serde::Serialize;

use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct LaunchArguments {
    /// The launch file; `chanter init` writes examples
    pub launch: PathBuf,

    /// Override a key of the launch file, as in --set trials.layouts=100
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

impl LaunchArguments {
    /// For a command that runs no policy, and so works while a policy's server is down.
    pub fn read(&self) -> Parsed<Launch> {
        Launch::read(&self.launch, &self.set, &Extensions::default())
    }

    pub fn read_and_ask_servers(&self) -> Parsed<Launch> {
        self.read()?.ask_servers()
    }
}

#[derive(clap::Args)]
pub struct Rehearsal {
    /// Use an emulated arm and simulated cameras in place of the real ones, and save under rehearsals/
    #[arg(long)]
    rehearse: bool,
}

impl Rehearsal {
    /// Says how the rehearsal differs, if there is to be one.
    pub fn apply(&self, mut launch: Launch) -> Launch {
        if self.rehearse {
            let differences = launch.rehearse();
            tracing::warn!("this is a rehearsal, and says nothing about a real rig. {}", differences.join(" "));
        }
        launch
    }
}

#[derive(clap::Args)]
pub struct ArmArguments {
    /// The launch file with the arm's bus, model and limits [default: a PiPER on the only CAN interface]
    pub launch: Option<PathBuf>,

    /// Override a key of the launch file, as in --set arm.bus=can1
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

impl ArmArguments {
    pub fn read(&self) -> Parsed<Launch> {
        Launch::read_arm(self.launch.as_deref(), &self.set)
    }

    pub fn read_bus(&self) -> Parsed<Launch> {
        Launch::read_bus(self.launch.as_deref(), &self.set)
    }
}

/// The flags of commands that run a bundle without a launch file.
#[derive(clap::Args)]
pub struct EngineArguments {
    /// auto, tensorrt, cuda or cpu
    #[arg(long, default_value = "auto", value_parser = |text: &str| choice(text, &PROVIDERS))]
    provider: std::option::Option<Provider>,

    /// For the work that the CPU does
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: u16,
}

impl EngineArguments {
    pub fn options(&self) -> Options {
        Options { provider: self.provider, threads: self.threads.into() }
    }
}

/// Parses a flag whose values are spelled as in the launch file.
pub fn choice<T: Copy + Serialize>(text: &str, options: &[T]) -> Result<T, String> {
    parse_choice(text, options).ok_or_else(|| suggest(text, &choice_names(options)))
}

/// The station for a job that moves the arm, with the terminal as its operator. `pace` is that of a simulated rig.
pub fn moving_station(launch: &Launch, pace: Pace, yes: bool) -> Result<Station<'_>> {
    let pace = if launch.is_simulated() { pace } else { Pace::Real };
    let mut station = Station::lock(launch, terminal::operator(), signals::hold_arm(launch, pace)?)?;
    station.is_confirmed = yes;
    Ok(station)
}
