//! `chanter novelty`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chanter_policies::Bundle;
use chanter_policies::novelty::Bank;
use chanter_station::novelty::{BankOptions, make_bank};
use serde_json::json;

use crate::flags::EngineArguments;
use crate::output::Output;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose encoder gives the features: a policy's bundle, or a standalone encoder's
    bundle: String,

    /// A folder, which is searched for the episodes that the policy was trained on
    episodes: PathBuf,

    /// The new file
    bank: PathBuf,

    /// [default: the bundle's if the episodes have those, and otherwise all]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    cameras: Vec<String>,

    /// The most that the bank holds, spread evenly over the episodes
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = clap::value_parser!(u32).range(100..=Bank::MAX_ENTRIES as i64))]
    frames: u32,

    #[command(flatten)]
    engine: EngineArguments,

    /// Open the episodes of a blind study. Its ledger records this
    #[arg(long)]
    unblind: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let options = BankOptions {
        bundle: &Bundle::open(&arguments.bundle, Path::new(""))?,
        engine: arguments.engine.options(),
        episodes: &arguments.episodes,
        may_unblind: arguments.unblind,
        cameras: &arguments.cameras,
        frames: arguments.frames.into(),
    };
    let info = make_bank(&options, &arguments.bank, terminal::operator())?;
    let mut result = json!(info);
    result["bank"] = json!(arguments.bank);
    output.print(
        &result,
        format_args!(
            "{} frames of {}, with a threshold from {} held-out episodes. Under the policy in the launch file:\nnovelty.bank = {}",
            info.entries,
            info.cameras.join(" and "),
            info.held_out_episodes,
            toml::Value::from(arguments.bank.display().to_string())
        ),
    )
}
