//! `chanter episodes goal`

use std::path::PathBuf;

use anyhow::{Result, bail};
use chanter_station::episodes::{live_views, recorded_views};
use chanter_station::{BadInput, RunFolder};
use indexmap::IndexMap;
use serde_json::json;

use crate::flags::LaunchArguments;
use crate::output::Output;
use crate::signals;

#[derive(clap::Args)]
pub struct Arguments {
    /// An episode's .mcap file, or a launch file for what its cameras see now
    pub source: PathBuf,

    /// A new folder for the images
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// The episode's tick, from 0 [default: its last]
    #[arg(long, value_name = "N")]
    tick: Option<u64>,

    /// Override a key of the launch file
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "tick")]
    set: Vec<String>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let source = &arguments.source;
    let folder = RunFolder::choose(Some(&arguments.folder), source)?;
    let views = match source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        true if arguments.tick.is_some() => {
            bail!(BadInput("--tick does not apply to live cameras. Leave it out".into()))
        }
        true => {
            let launch = LaunchArguments { launch: source.clone(), set: arguments.set.clone() }.read()?;
            live_views(&launch, &signals::end_tidily()?)?
        }
        false => recorded_views(source, arguments.tick)?,
    };
    let mut files = IndexMap::new();
    for (camera, image) in views {
        // An episode's names are not checked as a launch file's are.
        let path = folder.write_image(&format!("{}.png", camera.replace(['/', '.'], "_")), &image)?;
        files.insert(camera, path.display().to_string());
    }
    let line = toml::Value::try_from(&files)?;
    output.print(
        &json!({"goal": files}),
        format_args!("saved. Under the task, with paths from the launch file's folder:\ngoal = {line}"),
    )
}
