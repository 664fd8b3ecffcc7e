//! `chanter episodes export`

use std::path::PathBuf;

use anyhow::{Result, bail};
use chanter_episodes::lerobot::Plan;
use chanter_episodes::{About, Codec, Ending, Error, find, is_discarded};
use serde_json::json;

use crate::BadInput;
use crate::blinding::Scores;
use crate::launch::spellings;
use crate::output::{Output, RunFolder};
use crate::terminal::{self, Progress};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, which is searched for episodes
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,

    /// A new folder for the dataset
    dataset: PathBuf,

    /// The cameras to export, each with a new name if you like: overhead=cam_high,wrist=cam_wrist [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME[=NEW]")]
    cameras: Vec<String>,

    /// av1, as LeRobot uses, or h264
    #[arg(long, default_value = "av1", value_parser = |text: &str| crate::commands::choice(text, &[Codec::Av1, Codec::H264]))]
    codec: Codec,

    /// Keep the recorded JPEG images in the tables. It is larger, and needs no ffmpeg
    #[arg(long, conflicts_with = "codec")]
    images: bool,

    /// Also export episodes that were marked or judged as failures
    #[arg(long)]
    failures: bool,
}

impl Arguments {
    fn reason_to_leave_out(&self, about: &About) -> Option<String> {
        match about.ending() {
            Ending::Failure if !self.failures => Some("failure, which --failures would keep".into()),
            ending @ (Ending::Incomplete | Ending::Fault | Ending::Stopped) => Some(spellings(&[ending]).concat()),
            // A dataset's rows are evenly spaced.
            _ if about.quality.missing_ticks > 0 => Some(format!("{} ticks missing", about.quality.missing_ticks)),
            _ => (!about.quality.has_motion()).then(|| "no motion".into()),
        }
    }

    /// Each camera's name in the episodes and in the dataset.
    fn cameras(&self, first: &About) -> Result<Vec<(String, String)>, BadInput> {
        let asked = if self.cameras.is_empty() { &first.cameras } else { &self.cameras };
        let mut cameras: Vec<(String, String)> = Vec::new();
        for entry in asked {
            let (own, new) =
                entry.split_once('=').map_or((entry.trim(), entry.trim()), |(own, new)| (own.trim(), new.trim()));
            let is_plain =
                !new.is_empty() && new.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
            if !first.cameras.iter().any(|camera| camera == own) {
                return Err(BadInput(format!(
                    "{} has no camera `{own}`. Write RECORDED=NEW, with one of: {}",
                    first.path.display(),
                    first.cameras.join(", ")
                )));
            } else if !is_plain || cameras.iter().any(|(_, taken)| taken == new) {
                return Err(BadInput(format!(
                    "--cameras {entry}: give each a name of its own, of letters, digits, _ and -"
                )));
            }
            cameras.push((own.into(), new.into()));
        }
        Ok(cameras)
    }
}

pub fn run(arguments: &Arguments, scores: &Scores, output: Output) -> Result<()> {
    let (folder, dataset) = (&arguments.folder, &arguments.dataset);
    RunFolder::choose(Some(dataset), folder)?;
    let (mut plan, mut left_out) = (None, Vec::new());
    for path in find(folder)?.into_iter().filter(|path| !is_discarded(path)) {
        let about = scores.read(&path).map_err(|error| BadInput(format!("{error}. Discard it, or move it away")))?;
        if let Some(reason) = arguments.reason_to_leave_out(&about) {
            tracing::info!("leaving out {}: {reason}", path.display());
            left_out.push(json!({"path": path, "reason": reason}));
            continue;
        } else if plan.is_none() {
            plan = Some(Plan::new(arguments.cameras(&about)?, Some(arguments.codec).filter(|_| !arguments.images)));
        }
        if let flags @ [_, ..] = &Vec::from_iter(about.quality.flags())[..] {
            tracing::info!("keeping {}, which is flagged: {}", path.display(), flags.join(", "));
        }
        plan.iter_mut().try_for_each(|plan| plan.add(about.clone(), super::name_within(folder, &path)))?;
    }
    let Some(plan) = plan else {
        bail!(BadInput(format!(
            "{} has no episode to export; {} were left out. Record some with `chanter teleop`",
            folder.display(),
            left_out.len()
        )));
    };

    let (stop, frames, episodes) = (terminal::stop_on_signals()?, plan.frames(), plan.episodes());
    let (mut progress, mut done) = (Progress::new(Some(frames)), 0);
    let exported = plan.export(dataset, || {
        done += 1;
        progress.show(done, format!("{done} of {frames} frames"));
        if stop.is_requested() { Err(Error::Machine("stopped".into())) } else { Ok(()) }
    });
    drop(progress);
    if exported.is_err() && stop.is_requested() {
        bail!("stopped; no dataset was written");
    }
    exported?;
    let text =
        format!("wrote {episodes} episodes, {frames} frames, to {}; left out {}", dataset.display(), left_out.len());
    output.print(&json!({"dataset": dataset, "episodes": episodes, "frames": frames, "left_out": left_out}), text)
}
