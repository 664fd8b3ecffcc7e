//! `chanter episodes`

mod discard;
mod export;
mod goal;
mod list;
mod plot;
mod repair;
mod replay;
mod rerun;
mod video;

use std::slice;

use anyhow::Result;
use chanter_station::episodes::Scores;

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
    Discard(discard::Arguments),
    /// Bring discarded episodes back
    Restore(discard::Arguments),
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
        Command::Discard(arguments) => discard::run(arguments, chanter_episodes::discard, output),
        Command::Restore(arguments) => discard::run(arguments, chanter_episodes::restore, output),
        Command::Repair(arguments) => repair::run(&arguments.folder, output),
        Command::Replay(arguments) => replay::run(arguments, output),
        Command::Rerun(arguments) => rerun::run(arguments, output),
        Command::Video(arguments) => video::run(arguments, output),
        Command::Goal(arguments) => goal::run(arguments, output),
        Command::Export(arguments) => export::run(arguments, scores, output),
    }
}
