//! `chanter infer`

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use chanter_policies::{Bundle, CaseFile};
use chanter_runtime::Latencies;
use chanter_station::policy::announce;
use serde_json::{Value, json};

use crate::flags::EngineArguments;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// A bundle's folder, or builtin:NAME
    bundle: String,

    /// JSON with `images` (camera to PNG or JPEG), and `state` and `instruction` for a VLA or `goal` for a world model
    case: PathBuf,

    #[command(flatten)]
    engine: EngineArguments,

    /// Answer this many more times, and report how long those took
    #[arg(long, default_value_t = 0, value_name = "N")]
    repeat: u32,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let bundle = &Bundle::open(&arguments.bundle, Path::new(""))?;
    let mut case =
        bundle.model().load_case(&CaseFile { path: &arguments.case, bundle, options: arguments.engine.options() })?;
    announce(bundle.name(), &case.placement);
    let mut infer = || (case.answer)().map_err(|error| anyhow!(error));
    let mut answer = infer()?;
    let mut times = Latencies::default();
    for _ in 0..arguments.repeat {
        let asked = Instant::now();
        infer()?;
        times.record(asked.elapsed());
    }
    answer["provider"] = json!(case.placement.provider);
    answer["check"] = json!(case.placement.check);
    if !times.is_empty() {
        answer["inference_ms"] = json!(times.percentiles());
    }
    output.print(&answer, describe(&answer))
}

fn describe(answer: &Value) -> String {
    let line = |numbers: &Value| {
        let numbers = numbers.as_array().into_iter().flatten().map(|number| number.as_f64().unwrap_or(f64::NAN));
        numbers.map(|number| format!("{number:11.5}")).collect::<String>() + "\n"
    };
    let mut text = answer.get("features").map_or("actions, in the checkpoint's units:\n".into(), line);
    text.extend(answer["actions"].as_array().into_iter().flatten().map(line));
    text.extend(answer.get("costs").map(|costs| format!("costs:\n{}", line(costs))));
    text.extend(answer.get("inference_ms").map(|times| format!("an answer took {} ms (median)\n", times["p50"])));
    text
}
