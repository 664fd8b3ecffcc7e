//! `chanter bench`

use std::path::PathBuf;

use anyhow::Result;
use chanter_input::choice_names;
use chanter_policies::Bundle;
use chanter_runtime::TICK_HZ;
use chanter_station::bench::{self, Benchmark, Stage};

use crate::flags::LaunchArguments;
use crate::output::{Output, table};
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// A launch file, or a bundle to run with simulated 640x480 cameras. The arm is always emulated
    #[arg(value_name = "LAUNCH_OR_BUNDLE", default_value = "builtin:intact-reach")]
    subject: PathBuf,

    /// Override a key of the launch file. A bundle's policy is called bench, as in --set policies.bench.threads=2
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let subject = arguments.subject.to_string_lossy();
    let launch = if arguments.subject.is_dir() || subject.starts_with(Bundle::BUILTIN_PREFIX) {
        bench::launch_for(&subject, &arguments.set)?
    } else {
        LaunchArguments { launch: arguments.subject.clone(), set: arguments.set.clone() }.read_and_ask_servers()?
    };
    let result =
        bench::run(launch, terminal::operator(), signals::end_soon()?, arguments.policy.as_deref(), arguments.seconds)?;
    output.print(&result, describe(&result))
}

fn describe(result: &Benchmark) -> String {
    let mut rows = vec![["stage, ms", "      p50", "      p99", "      max", ""].map(String::from)];
    for (stage, times) in &result.stages_ms {
        let [p50, p99, max] = [times.p50, times.p99, times.max].map(|time| format!("{time:9.3}"));
        rows.push([choice_names(&[stage]).concat(), p50, p99, max, meaning(*stage).into()]);
    }
    let verdict = match (&result.shortfall, result.delay_ticks) {
        (Some(reason), _) => {
            format!("It CANNOT keep {TICK_HZ} Hz here: {reason}. Try a GPU, a server, or more threads")
        }
        (None, 0) => format!("It keeps {TICK_HZ} Hz here"),
        (None, delay) => format!("It keeps {TICK_HZ} Hz here, acting on what it saw {} ticks before", delay + 1),
    };
    format!(
        "{}{} answers on {}, with {} scheduling; peak memory {} MB\n{verdict}",
        table(&rows),
        result.answers,
        result.provider.expect("a bundle has a provider"),
        result.scheduling,
        result.peak_memory_mb.unwrap_or(f64::NAN)
    )
}

fn meaning(stage: Stage) -> &'static str {
    match stage {
        Stage::Capture => "a frame's age at its tick",
        Stage::Preprocess => "frames to the model's input",
        Stage::Encode => "the encoder, or a VLA's prefix",
        Stage::Plan => "planning or denoising",
        Stage::Answer => "from request to chunk",
        Stage::Guard => "chunk to command, each servo step",
        Stage::Bus => "CAN frames in and out, with the emulated arm's own work",
    }
}
