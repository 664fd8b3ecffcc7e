//! `chanter episodes goal`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chanter_episodes::Reader;
use chanter_runtime::Image;
use indexmap::IndexMap;
use serde_json::json;

use crate::launch::LaunchArguments;
use crate::output::{Output, RunFolder};
use crate::rig::{Pace, Rig};
use crate::{BadInput, images, terminal};

/// For automatic exposure to settle.
const SETTLING: std::time::Duration = std::time::Duration::from_secs(1);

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

fn recorded(episode: &Path, wanted: Option<u64>) -> Result<Vec<(String, Image)>> {
    let (mut reader, mut found) = (Reader::open(episode)?, None);
    while let Some(tick) = reader.next_tick()? {
        found = Some(tick).filter(|tick| wanted.is_none_or(|wanted| tick.state.tick == wanted)).or(found);
    }
    let Some(tick) = found else {
        bail!(BadInput(format!(
            "{} has {} ticks, counted from 0. Name one of those",
            episode.display(),
            reader.about.quality.frames
        )));
    };
    reader.about.cameras.into_iter().zip(tick.images).map(|(name, jpeg)| Ok((name, jpeg.decode()?))).collect()
}

/// The arm's bus is not opened.
fn live(launch: &LaunchArguments) -> Result<Vec<(String, Image)>> {
    let launch = launch.read_offline()?;
    let mut rig = Rig::idle(&launch, Pace::Real, &terminal::stop_on_signals()?);
    let cameras = rig.open_cameras()?;
    rig.clock().sleep(SETTLING);
    let newest = cameras.into_iter().map(|mut open| {
        let (now, frame) = (rig.clock().now(), open.camera.newest(rig.clock().now()));
        frame.check_age(&open.name, now)?;
        Ok((open.name, frame.image.clone()))
    });
    newest.collect()
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let (source, folder) = (&arguments.source, RunFolder::choose(Some(&arguments.folder), &arguments.source)?);
    let views = match source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        true if arguments.tick.is_some() => {
            bail!(BadInput("--tick means nothing to live cameras. Leave it out".into()))
        }
        true => live(&LaunchArguments { launch: source.clone(), set: arguments.set.clone() })?,
        false => recorded(source, arguments.tick)?,
    };
    let mut files = IndexMap::new();
    for (camera, image) in views {
        // An episode's names are not checked as a launch file's are.
        let path = folder.file(&format!("{}.png", camera.replace(['/', '.'], "_")))?;
        images::write(&path, &image)?;
        files.insert(camera, path.display().to_string());
    }
    let line = toml::Value::try_from(&files)?;
    output.print(
        &json!({"goal": files}),
        format_args!("saved. Under the task, with paths from the launch file's folder:\ngoal = {line}"),
    )
}
