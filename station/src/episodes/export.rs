//! Choosing the episodes for a LeRobot dataset, and writing it.

use std::path::{Path, PathBuf};

use chanter_episodes::lerobot::Plan;
use chanter_episodes::{Codec, Ending, EpisodeInfo, RigKind, Unusable, find, is_discarded};
use chanter_runtime::Stop;
use serde::Serialize;

use super::{Scores, name_within};
use crate::operator::Status;
use crate::{Error, Operator, Result, RunFolder};

/// What to export, and how.
pub struct ExportOptions<'a> {
    /// Is searched for episodes.
    pub folder: &'a Path,
    /// A new folder for the dataset.
    pub dataset: &'a Path,
    /// Each is `NAME` or `NAME=NEW`. With none, all cameras are exported under their own names.
    pub cameras: &'a [String],
    /// How the cameras' frames are stored.
    pub frames: FrameStorage,
    /// Also export failures.
    pub failures: bool,
    /// Also export episodes that a stop ended, if nothing else is wrong with them.
    pub stopped: bool,
    /// Allow simulated, emulated and real rigs in one dataset.
    pub mixed: bool,
}

/// How a dataset stores its cameras' frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStorage {
    /// As AV1, which LeRobot uses. Many builds of ffmpeg lack that encoder or have a broken one, and then as H.264.
    AnyVideo,
    /// With this codec, or not at all.
    Video(Codec),
    /// As the recorded JPEG images, in the tables.
    Images,
}

impl FrameStorage {
    fn first_codec(self) -> Option<Codec> {
        match self {
            Self::AnyVideo => Some(Codec::Av1),
            Self::Video(codec) => Some(codec),
            Self::Images => None,
        }
    }
}

/// A dataset that has been written.
#[derive(Serialize)]
pub struct Exported {
    /// Its folder.
    pub dataset: PathBuf,
    /// Its episodes. A recorded one with a glide in it gives several.
    pub episodes: usize,
    /// Its rows.
    pub frames: u64,
    /// Its videos' codec, or `None` if it has images.
    pub codec: Option<Codec>,
    /// Ticks of the exported episodes that were cut out, because the arm was held or gliding.
    pub held_frames: u64,
    /// The episodes that are not in it.
    pub left_out: Vec<LeftOut>,
}

/// An episode that was not exported.
#[derive(Serialize)]
pub struct LeftOut {
    /// Its file.
    pub path: PathBuf,
    /// Why not.
    pub reason: String,
}

impl ExportOptions<'_> {
    fn reason_to_leave_out(&self, info: &EpisodeInfo) -> Option<String> {
        match info.why_unusable() {
            Some(Unusable::Stopped) if self.stopped => None,
            Some(Unusable::Stopped) => Some("stopped, which --stopped would keep".into()),
            Some(reason) => Some(reason.to_string()),
            None if info.ending() == Ending::Failure && !self.failures => {
                Some("failure, which --failures would keep".into())
            }
            None => None,
        }
    }

    /// Each camera's name in the episodes and in the dataset.
    fn camera_names(&self, first: &EpisodeInfo) -> Result<Vec<(String, String)>> {
        let asked = if self.cameras.is_empty() { &first.cameras } else { self.cameras };
        let mut cameras: Vec<(String, String)> = Vec::new();
        for entry in asked {
            let (own, new) = entry.split_once('=').unwrap_or((entry, entry));
            let (own, new) = (own.trim(), new.trim());
            if !first.cameras.iter().any(|camera| camera == own) {
                return Err(Error::input(format!(
                    "{} has no camera `{own}`. Write RECORDED=NEW, with one of: {}",
                    first.path.display(),
                    first.cameras.join(", ")
                )));
            }
            let is_plain =
                !new.is_empty() && new.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
            if !is_plain || cameras.iter().any(|(_, taken)| taken == new) {
                return Err(Error::input(format!(
                    "--cameras {entry}: give each a name of its own, of letters, digits, _ and -"
                )));
            }
            cameras.push((own.into(), new.into()));
        }
        Ok(cameras)
    }
}

/// The kinds of rig that have been met so far, each with its first episode.
#[derive(Default)]
struct Rigs(Vec<(RigKind, PathBuf)>);

impl Rigs {
    /// Refuses an episode from another kind of rig than an earlier one.
    fn admit(&mut self, info: &EpisodeInfo) -> Result<()> {
        let kind = RigKind::of(&info.context);
        if let Some((other, path)) = self.0.iter().find(|(other, _)| !other.matches(kind)) {
            return Err(Error::input(format!(
                "{} was recorded with {other}, and {} with {kind}. Export them separately, or pass --mixed",
                path.display(),
                info.path.display()
            )));
        }
        if !self.0.iter().any(|(other, _)| other.arm == kind.arm) {
            self.0.push((kind, info.path.clone()));
        }
        Ok(())
    }
}

/// Writes the usable episodes under a folder as a dataset. After a failure or a stop, nothing is left.
pub fn export(options: &ExportOptions, scores: &Scores, operator: &dyn Operator, stop: &Stop) -> Result<Exported> {
    let ExportOptions { folder, dataset, .. } = *options;
    RunFolder::choose(Some(dataset), folder)?;
    let mut codec = options.frames.first_codec();
    let mut plan = None;
    let mut rigs = Rigs::default();
    let mut left_out = Vec::new();
    let mut recorded_frames = 0;
    for path in find(folder)?.into_iter().filter(|path| !is_discarded(path)) {
        let info = scores.read(&path).map_err(|error| Error::input(format!("{error}. Discard it, or move it away")))?;
        if let Some(reason) = options.reason_to_leave_out(&info) {
            tracing::info!("leaving out {}: {reason}", path.display());
            left_out.push(LeftOut { path, reason });
            continue;
        }
        if !options.mixed {
            rigs.admit(&info)?;
        }
        let flags = Vec::from_iter(info.quality.flags());
        if !flags.is_empty() {
            tracing::info!("keeping {}, which is flagged: {}", path.display(), flags.join(", "));
        }
        let plan = match &mut plan {
            Some(plan) => plan,
            None => plan.insert(Plan::new(options.camera_names(&info)?, codec)),
        };
        plan.add(&info, &name_within(folder, &path))?;
        recorded_frames += info.quality.frames;
    }
    let Some(mut plan) = plan else {
        return Err(Error::input(format!(
            "{} has no episode to export; {} were left out. Record some with `chanter teleop`",
            folder.display(),
            left_out.len()
        )));
    };

    match write(&plan, dataset, operator, stop) {
        // Some encoders fail only on their last frames or on one size of image, so a short trial would not tell.
        Err(Error::Episodes(chanter_episodes::Error::Encoder { evidence, .. }))
            if options.frames == FrameStorage::AnyVideo =>
        {
            tracing::warn!("starting again with H.264, which LeRobot also reads, because AV1 did not work: {evidence}");
            codec = Some(Codec::H264);
            plan.set_codec(codec);
            write(&plan, dataset, operator, stop)?;
        }
        written => written?,
    }
    let frames = plan.frames();
    Ok(Exported {
        dataset: dataset.into(),
        episodes: plan.episodes(),
        frames,
        codec,
        held_frames: recorded_frames - frames,
        left_out,
    })
}

/// Shows its progress, and ends early on a stop.
fn write(plan: &Plan, dataset: &Path, operator: &dyn Operator, stop: &Stop) -> Result<()> {
    let frames = plan.frames();
    let mut done = 0;
    let written = plan.export(dataset, || {
        done += 1;
        operator.status(Status { done, total: Some(frames), message: format!("{done} of {frames} frames") });
        if stop.is_requested() { Err(chanter_episodes::Error::Machine("stopped".into())) } else { Ok(()) }
    });
    operator.clear_status();
    if written.is_err() && stop.is_requested() {
        return Err(Error::Stopped("stopped; no dataset was written"));
    }
    Ok(written?)
}
