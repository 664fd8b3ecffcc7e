//! `chanter episodes`

mod export;
mod goal;
mod list;
mod plot;
mod replay;
mod rerun;
mod shelve;
mod video;

use std::path::Path;
use std::slice;

use anyhow::{Result, bail};
use chanter_episodes::{About, Ending, find, is_discarded};

use crate::BadInput;
use crate::blinding::Scores;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Open the episodes of a blind study. Its ledger records this
    #[arg(long, global = true)]
    unblind: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each episode under a folder, and what is wrong with it
    List(list::Arguments),
    /// Set episodes aside, so that they are neither exported nor trained on. Nothing is deleted
    Discard(shelve::Arguments),
    /// Bring discarded episodes back
    Restore(shelve::Arguments),
    /// Close files that a kill cut short, so that other programs open them
    Repair(list::Arguments),
    /// Play an episode's actions on the arm, through the guard
    Replay(replay::Arguments),
    /// Put an episode's observations through a policy, and plot its actions against the recorded ones
    Rerun(rerun::Arguments),
    /// Make a video of an episode's cameras, side by side
    Video(video::Arguments),
    /// Save goal images from an episode, or from a launch file's live cameras
    Goal(goal::Arguments),
    /// Write a LeRobot dataset
    Export(export::Arguments),
}

pub fn run(Arguments { command, unblind }: &Arguments, output: Output) -> Result<()> {
    let sources = match command {
        Command::List(list::Arguments { folder })
        | Command::Repair(list::Arguments { folder })
        | Command::Export(export::Arguments { folder, .. }) => slice::from_ref(folder),
        Command::Discard(arguments) | Command::Restore(arguments) => &arguments.episodes,
        Command::Replay(replay::Arguments { episode, .. })
        | Command::Rerun(rerun::Arguments { episode, .. })
        | Command::Video(video::Arguments { episode, .. })
        | Command::Goal(goal::Arguments { source: episode, .. }) => slice::from_ref(episode),
    };
    let scores = &Scores::open(sources, *unblind)?;
    match command {
        Command::List(arguments) => list::run(arguments, scores, output),
        Command::Discard(arguments) => shelve::run(arguments, chanter_episodes::discard, output),
        Command::Restore(arguments) => shelve::run(arguments, chanter_episodes::restore, output),
        Command::Repair(arguments) => shelve::repair(&arguments.folder, output),
        Command::Replay(arguments) => replay::run(arguments, output),
        Command::Rerun(arguments) => rerun::run(arguments, output),
        Command::Video(arguments) => video::run(arguments, output),
        Command::Goal(arguments) => goal::run(arguments, output),
        Command::Export(arguments) => export::run(arguments, scores, output),
    }
}

/// Those at or under `path` that a policy may have learned from: not discarded, cut short or ended by a fault.
pub fn finished_episodes(path: &Path, may_unblind: bool) -> Result<Vec<About>> {
    let (scores, mut finished) = (Scores::open(&[path.into()], may_unblind)?, Vec::new());
    for episode in find(path)?.into_iter().filter(|episode| !is_discarded(episode)) {
        match scores.read(&episode) {
            Ok(about) if about.quality.frames > 0 && !matches!(about.ending(), Ending::Incomplete | Ending::Fault) => {
                finished.push(about)
            }
            Ok(_) => tracing::warn!("leaving out {}: it is cut short, or ended in a fault", episode.display()),
            Err(error) => tracing::warn!("leaving out {error}"),
        }
    }
    if finished.is_empty() {
        bail!(BadInput(format!("{} has no finished episode. Name a folder of .mcap episodes, or one", path.display())));
    }
    Ok(finished)
}

pub fn camera_indices(about: &About, names: &[String]) -> Result<Vec<usize>, BadInput> {
    let index = |name: &String| {
        let problem =
            || format!("{} has no camera `{name}`. Choose from {}", about.path.display(), about.cameras.join(", "));
        about.cameras.iter().position(|own| own == name).ok_or_else(|| BadInput(problem()))
    };
    names.iter().map(index).collect()
}

pub fn refuse_existing(path: &Path) -> Result<(), BadInput> {
    match path.exists() {
        true => {
            Err(BadInput(format!("{} is there already, and nothing is overwritten. Name a new file", path.display())))
        }
        false => Ok(()),
    }
}

/// An episode's path within the folder that was named.
pub fn name_within(folder: &Path, episode: &Path) -> String {
    let name = episode.strip_prefix(folder).ok().filter(|name| !name.as_os_str().is_empty());
    name.unwrap_or(episode).display().to_string()
}
