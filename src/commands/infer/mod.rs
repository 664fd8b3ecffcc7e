//! `chanter infer`

mod encoder;
mod vla;
mod world_model;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use chanter_policies::engine::{Options, Placement};
use chanter_policies::{Bundle, Family, RobotConvention};
use chanter_runtime::{Image, Latencies, PolicyError};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::engine::EngineArguments;
use crate::output::Output;
use crate::{BadInput, images, policy};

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

type Actions = Vec<Vec<f32>>;

/// A case, and the bundle that is to answer it.
struct Job<'a> {
    arguments: &'a Arguments,
    bundle: Bundle,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let job = Job { arguments, bundle: Bundle::open(&arguments.bundle, Path::new(""))? };
    let answer = match &job.bundle.manifest().family {
        Family::Intact(manifest) | Family::Dila(manifest) => world_model::infer(&job, manifest)?,
        Family::Encoder { .. } => encoder::infer(&job)?,
        Family::CofactVla(manifest) => vla::infer(&job, manifest)?,
    };

    let line = |numbers: &Value| {
        let numbers = numbers.as_array().into_iter().flatten().map(|number| number.as_f64().unwrap_or(f64::NAN));
        numbers.map(|number| format!("{number:11.5}")).collect::<String>() + "\n"
    };
    let mut text = answer.get("features").map_or("actions, in the checkpoint's units:\n".into(), line);
    text.extend(answer["actions"].as_array().into_iter().flatten().map(line));
    text.extend(answer.get("costs").map(|costs| format!("costs:\n{}", line(costs))));
    text.extend(answer.get("inference_ms").map(|times| format!("an answer took {} ms (median)\n", times["p50"])));
    output.print(&answer, text)
}

impl Job<'_> {
    fn options(&self) -> Options {
        self.arguments.engine.options()
    }

    fn robot(&self) -> Option<&RobotConvention> {
        self.bundle.manifest().robot.as_ref()
    }

    fn refuse(&self, problem: String) -> BadInput {
        BadInput(format!("{}: {problem}", self.arguments.case.display()))
    }

    fn read_case<T: DeserializeOwned>(&self) -> Result<T, BadInput> {
        let text = fs::read_to_string(&self.arguments.case);
        let text = text.map_err(|error| self.refuse(format!("{error}. Name a JSON file saved as UTF-8")))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| self.refuse(error.to_string()))
    }

    fn check_actions<'a>(&self, actions: impl IntoIterator<Item = &'a Vec<f32>>) -> Result<(), BadInput> {
        let size = self.bundle.manifest().action_size();
        actions.into_iter().find(|action| action.len() != size).map_or(Ok(()), |action| {
            Err(self
                .refuse(format!("the action {action:?} has {} numbers, and this bundle's have {size}", action.len())))
        })
    }

    /// In the order of the bundle's cameras.
    fn read_images(&self, field: &str, files: &IndexMap<String, PathBuf>) -> Result<Vec<Image>, BadInput> {
        let (folder, given) = (self.arguments.case.parent().unwrap_or(Path::new("")), Vec::from_iter(files.keys()));
        let images = self.bundle.manifest().cameras().into_iter().map(|camera| {
            let file =
                files.get(camera).ok_or(format!("`{field}` has {given:?}, but the bundle needs \"{camera}\""))?;
            images::read(&folder.join(file))
        });
        images.collect::<Result<_, _>>().map_err(|problem| self.refuse(problem))
    }

    /// The first answer, with the provider and the time that any repeats took.
    fn answer(&self, placement: &Placement, mut infer: impl FnMut() -> Result<Value, PolicyError>) -> Result<Value> {
        policy::announce(self.bundle.name(), placement);
        let (mut answer, mut times) = (infer().map_err(|error| anyhow!(error))?, Latencies::default());
        for _ in 0..self.arguments.repeat {
            let asked = Instant::now();
            infer().map_err(|error| anyhow!(error))?;
            times.record(asked.elapsed());
        }
        answer["provider"] = json!(placement.provider);
        answer["check"] = json!(placement.check);
        if !times.is_empty() {
            answer["inference_ms"] = json!(times.percentiles());
        }
        Ok(answer)
    }
}
