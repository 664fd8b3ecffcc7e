//! `chanter scores`

use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result, bail};
use chanter_station::BadInput;
use chanter_station::study::{ScoredTrial, Scoresheet};
use serde_json::json;

use crate::output::{Output, table};
use crate::{signals, terminal};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Score {
    Success,
    Failure,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the trials that count, with their scores
    List {
        /// A study's folder
        study: PathBuf,
    },
    /// Write a trial's cameras as a video
    Watch {
        /// A study's folder
        study: PathBuf,
        /// Its code, its number, or both as `list` shows them
        trial: String,
    },
    /// Correct a trial's score, as a new line in the ledger
    Set {
        /// A study's folder
        study: PathBuf,
        /// Its code, its number, or both as `list` shows them
        trial: String,
        #[arg(ignore_case = true)]
        score: Score,
        /// Why. The report quotes it
        #[arg(long)]
        reason: String,
        /// Each milestone that was reached, or "" for none [default: as they are]
        #[arg(long, value_name = "NAME")]
        milestone: Option<Vec<String>>,
    },
    /// Score trials again from video, without seeing their scores. The report gives the agreement
    Review {
        /// A study's folder
        study: PathBuf,
        /// One trial [default: ask about each that this scorer has not done, in a random order]
        #[arg(requires = "score")]
        trial: Option<String>,
        #[arg(ignore_case = true)]
        score: Option<Score>,
        /// The scorer's name
        #[arg(long, value_name = "NAME")]
        by: String,
        /// A program that plays each video, such as mpv
        #[arg(long, value_name = "PROGRAM", conflicts_with = "trial")]
        player: Option<PathBuf>,
    },
}

pub fn run(command: &Command, output: Output) -> Result<()> {
    match command {
        Command::List { study } => {
            let trials = Scoresheet::open(study)?.trials();
            output.print(&json!({"trials": trials}), listing(&trials))
        }
        Command::Watch { study, trial } => {
            let video = Scoresheet::open(study)?.video(trial)?;
            output.print(&json!({"video": video}), format_args!("wrote {}", video.display()))
        }
        Command::Set { study, trial, score, reason, milestone } => {
            let trial =
                Scoresheet::open(study)?.correct(trial, *score == Score::Success, milestone.as_deref(), reason)?;
            let text = listing(std::slice::from_ref(&trial));
            output.print(&trial, format_args!("{text}The correction is in the ledger. Run `chanter report` again."))
        }
        Command::Review { study, trial, score, by, player } => {
            let mut sheet = Scoresheet::open(study)?;
            let reviewed = match trial.as_ref().zip(*score) {
                Some((trial, score)) => sheet.review(trial, score == Score::Success, by).map(|()| 1)?,
                None => review_each(&mut sheet, by, player.as_deref())?,
            };
            let left = sheet.left_to_review(by).len();
            let text = format!("Trials scored again: {reviewed}. Left: {left}. `chanter report` gives the agreement");
            output.print(&json!({"reviewed": reviewed, "left": left}), text)
        }
    }
}

fn listing(trials: &[ScoredTrial]) -> String {
    let heading = ["trial", "time", "task", "condition", "layout", "score", "milestones"].map(String::from);
    let rows = trials.iter().cloned().map(|trial| {
        let reached = trial.milestones.into_iter().filter_map(|(name, reached)| reached.then_some(name));
        [
            trial.id,
            trial.time.unwrap_or_default(),
            trial.task,
            trial.condition,
            trial.layout.to_string(),
            if trial.success { "success" } else { "failure" }.into(),
            Vec::from_iter(reached).join("; "),
        ]
    });
    table(&Vec::from_iter([heading].into_iter().chain(rows)))
}

/// Returns how many trials were scored.
fn review_each(sheet: &mut Scoresheet, by: &str, player: Option<&Path>) -> Result<usize> {
    let operator = terminal::operator();
    if !operator.is_present() {
        bail!(BadInput("there is no terminal to ask in. Run it in one, or name a trial and its score".into()));
    }
    let stop = signals::end_tidily()?;
    let trials = sheet.left_to_review(by);
    for (done, trial) in trials.iter().enumerate() {
        let video = sheet.video(&trial.id)?;
        if let Some(player) = player {
            let played = process::Command::new(player).arg(std::path::absolute(&video)?).status();
            played.with_context(|| format!("cannot run {}. Check --player", player.display()))?;
        }
        let question = format!(
            "Trial {} of {}: watch {}\nWas “{}” done? Type s for a success, f for a failure or q to quit, and Enter:",
            done + 1,
            trials.len(),
            video.display(),
            trial.instruction
        );
        let success = loop {
            match operator.ask(&question, &stop)?.as_str() {
                "s" => break true,
                "f" => break false,
                "q" => return Ok(done),
                _ => {}
            }
        };
        sheet.review(&trial.id, success, by)?;
    }
    Ok(trials.len())
}
