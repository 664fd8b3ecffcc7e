//! The flags of commands that run a bundle without a launch file.

use chanter_policies::engine::{Options, Provider};

use crate::launch::PROVIDERS;

#[derive(clap::Args)]
pub struct EngineArguments {
    /// auto, tensorrt, cuda or cpu
    #[arg(long, default_value = "auto", value_parser = |text: &str| super::choice(text, &PROVIDERS))]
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
