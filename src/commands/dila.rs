//! `chanter dila`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use chanter_episodes::{EpisodeInfo, Reader};
use chanter_input::{BadInput, images};
use chanter_policies::dila::{Dila, probe};
use chanter_policies::{Bundle, to_safetensors};
use chanter_runtime::{AXIS_NAMES, Image, JointState};
use chanter_station::episodes::{Scores, name_within, usable_episodes};
use chanter_station::operator::Status;
use chanter_station::{RunFolder, policy};
use serde_json::json;

use crate::flags::EngineArguments;
use crate::output::{Output, table};
use crate::terminal;

const FOLDS: usize = 5;
/// A model's own rollouts say nothing after so many steps, and their features would fill the memory.
const MAX_STEPS: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Infer a latent action for each frame, and probe those for the real actions
    Actions {
        #[command(flatten)]
        shared: Shared,
        /// An episode, or a folder that is searched for them
        episodes: PathBuf,
    },
    /// Imagine one episode's latent actions carried out in another scene
    Transfer {
        #[command(flatten)]
        shared: Shared,
        /// The episode whose actions are taken
        source: PathBuf,
        /// An image, or an episode whose first frame is taken
        scene: PathBuf,
    },
}

#[derive(clap::Args)]
struct Shared {
    /// A DiLA bundle's folder, or builtin:dila-reach
    bundle: String,

    /// The episodes' camera [default: the one that the bundle names]
    #[arg(long, value_name = "NAME")]
    camera: Option<String>,

    /// A new folder for the results [default: runs/dila-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    engine: EngineArguments,

    /// Open the episodes of a blind study. Its ledger records this
    #[arg(long)]
    unblind: bool,
}

struct Job {
    model: Dila,
    camera: String,
    folder: RunFolder,
    unblind: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    match &arguments.command {
        Command::Actions { shared, episodes } => Job::open(shared, false)?.actions(episodes, output),
        Command::Transfer { shared, source, scene } => Job::open(shared, true)?.transfer(source, scene, output),
    }
}

impl Job {
    fn open(shared: &Shared, transfers: bool) -> Result<Self> {
        let bundle = Bundle::open(&shared.bundle, Path::new(""))?;
        let folder = RunFolder::choose(shared.out.as_deref(), Path::new("dila"))?;
        let (model, placement) = Dila::load(&bundle, &shared.engine.options(), transfers)?;
        policy::announce(bundle.name(), &placement);
        let camera = shared.camera.clone().unwrap_or_else(|| bundle.model().cameras()[0].into());
        Ok(Self { model, camera, folder, unblind: shared.unblind })
    }

    /// Each frame, with the pose that was commanded then.
    fn frames(&self, info: &EpisodeInfo) -> Result<impl Iterator<Item = Result<(Image, JointState)>> + use<>> {
        let camera = info.camera_indices([&self.camera])?[0];
        let mut reader = Reader::open(&info.path)?;
        let ticks = std::iter::from_fn(move || reader.next_tick().transpose());
        Ok(ticks.map(move |tick| Ok(tick.and_then(|tick| Ok((tick.images[camera].decode()?, tick.state.executed)))?)))
    }

    fn latent_actions(&mut self, info: &EpisodeInfo) -> Result<(Vec<Vec<f32>>, Vec<JointState>)> {
        let mut poses = Vec::new();
        let frames = self.frames(info)?.map(|frame| {
            frame.map(|(image, pose)| {
                poses.push(pose);
                image
            })
        });
        Ok((self.model.latent_actions(frames).map_err(|error| anyhow!(error))?, poses))
    }

    fn actions(mut self, path: &Path, output: Output) -> Result<()> {
        let episodes = self.episodes_at(path)?;
        let block = self.model.block;
        let mut folds = vec![Vec::new(); FOLDS];
        let mut listed = Vec::new();
        for (index, info) in episodes.iter().enumerate() {
            let (latent, poses) = self.latent_actions(info)?;
            let real = poses.iter().zip(poses.iter().skip(block));
            let real = Vec::from_iter(
                real.map(|(from, to)| Vec::from_iter(to.axes().iter().zip(from.axes()).map(|(to, from)| to - from))),
            );
            listed.push(json!({"path": name_within(path, &info.path), "latent_actions": latent, "real_actions": real}));
            // Neighbouring frames are nearly the same, so folds are whole episodes if there are enough.
            let count = latent.len();
            for (frame, row) in latent.into_iter().zip(real).enumerate() {
                folds[if episodes.len() >= FOLDS { index % FOLDS } else { frame * FOLDS / count }].push(row);
            }
            let message = format!("{index} of {} episodes", episodes.len());
            terminal::operator().status(Status { done: index as u64, total: Some(episodes.len() as u64), message });
        }
        terminal::operator().clear_status();
        let frames: usize = folds.iter().map(Vec::len).sum();
        let scores = probe(&folds).ok_or_else(|| {
            BadInput(format!(
                "{} has only {frames} latent actions, too few to probe. Name more or longer episodes",
                path.display()
            ))
        })?;
        let by_axis = serde_json::Map::from_iter(
            AXIS_NAMES.iter().zip(&scores).map(|(axis, score)| (axis.to_string(), json!(score))),
        );
        let mut result = json!({"format": 1, "ticks_per_action": block, "frames": frames, "probe_r2": by_axis, "out": self.folder.path()});
        let printed = result.clone();
        result["episodes"] = listed.into();
        let file = self.folder.write("latent_actions.json", result.to_string())?;

        let row = |(axis, score): (&&str, &Option<f64>)| {
            [axis.to_string(), score.map_or("did not move".into(), |score| format!("{score:.3}"))]
        };
        let rows = Vec::from_iter(
            [["axis".into(), "R² on unseen frames (0 or less: not held in the latent actions)".into()]]
                .into_iter()
                .chain(AXIS_NAMES.iter().zip(&scores).map(row)),
        );
        output.print(
            &printed,
            format_args!("{}{frames} latent actions, each over {block} ticks, are in {}", table(&rows), file.display()),
        )
    }

    /// The usable episodes in a folder, or the one file that is named, however it ended.
    fn episodes_at(&self, path: &Path) -> Result<Vec<EpisodeInfo>> {
        if path.is_file() {
            return Ok(vec![Scores::open(&[path.into()], self.unblind)?.read(path)?]);
        }
        Ok(usable_episodes(path, self.unblind)?)
    }

    fn one_episode(&self, path: &Path) -> Result<EpisodeInfo> {
        match <[EpisodeInfo; 1]>::try_from(self.episodes_at(path)?) {
            Ok([info]) => Ok(info),
            Err(all) => bail!(BadInput(format!("{} holds {} episodes. Name one of them", path.display(), all.len()))),
        }
    }

    fn transfer(mut self, source: &Path, scene: &Path, output: Output) -> Result<()> {
        let scene =
            match scene.is_dir() || scene.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mcap")) {
                true => self.frames(&self.one_episode(scene)?)?.next().context("the scene's episode has no frame")??.0,
                false => images::read_view(scene)?,
            };
        let source = self.one_episode(source)?;
        let block = self.model.block;
        let (first, _) = self.frames(&source)?.next().context("the source episode has no frame")??;
        images::check_proportions("the scene", &scene, [first.width, first.height])?;
        if source.quality.frames as usize > MAX_STEPS * block {
            bail!(BadInput(format!(
                "{} has over {} frames. Name a shorter episode",
                source.path.display(),
                MAX_STEPS * block
            )));
        }
        let actions = self.latent_actions(&source)?.0;
        let (mut features, mut pictures, mut frames) = (Vec::new(), Vec::new(), 0);
        let imagined = self.model.transfer(&scene, actions.iter().step_by(block), |frame| {
            features.extend_from_slice(frame.features);
            pictures.extend(frame.picture);
            frames += 1;
        });
        imagined.map_err(|error| anyhow!(error))?;

        let bytes = to_safetensors("features", frames, &features).map_err(|error| anyhow!(error))?;
        let file = self.folder.write("features.safetensors", bytes)?;
        let mut text =
            format!("the features of the scene and of {} imagined steps are in {}", frames - 1, file.display());
        let picture = (!pictures.is_empty()).then(|| self.folder.file("transfer.png")).transpose()?;
        if let Some(picture) = &picture {
            let recorded = self.frames(&source)?.step_by(block).map(|frame| frame.map(|(image, _)| image));
            images::write(
                picture,
                &images::strips([&recorded.collect::<Result<Vec<_>>>()?, &pictures], pictures[0].width),
            )?;
            text += &format!("\n{} shows the source above, and what was imagined below", picture.display());
        }
        output.print(&json!({"steps": frames - 1, "features": file, "picture": picture}), text)
    }
}
