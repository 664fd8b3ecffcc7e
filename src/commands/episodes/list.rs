//! `chanter episodes list`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chanter_episodes::{About, Ending, find, is_discarded};
use chanter_runtime::TICK_HZ;
use serde_json::{Value, json};

use crate::blinding::Scores;
use crate::launch::spellings;
use crate::output::{Output, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, which is searched for episodes
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}

fn entry(about: &About) -> Value {
    let quality = &about.quality;
    json!({
        "path": about.path,
        "frames": quality.frames,
        "complete": about.ending() != Ending::Incomplete,
        "instruction": about.instruction,
        "ending": about.ending(),
        "flags": Vec::from_iter(quality.flags()),
        "dropped_frames": quality.dropped_frames,
        "stalest_ms": quality.stalest_ms,
        "idle_seconds": quality.idle_seconds(),
        "guard_clamps": quality.guard_clamps,
        "operator_frames": quality.operator_frames,
    })
}

fn row(folder: &Path, about: &About) -> [String; 5] {
    let flags: Vec<_> = about.quality.flags().collect();
    [
        super::name_within(folder, &about.path),
        format!("{:7.1}", about.quality.frames as f64 / f64::from(TICK_HZ)),
        if is_discarded(&about.path) { "discarded".into() } else { spellings(&[about.ending()]).concat() },
        flags.join(", "),
        about.instruction.clone(),
    ]
}

pub fn run(arguments: &Arguments, scores: &Scores, output: Output) -> Result<()> {
    let (mut kept, mut discarded, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    let (mut rows, mut frames) = (vec![["episode", "seconds", "ending", "flags", "instruction"].map(String::from)], 0);
    for path in find(&arguments.folder)? {
        match scores.read(&path) {
            Err(error) => unreadable.push(error.to_string()),
            Ok(about) => {
                rows.push(row(&arguments.folder, &about));
                frames += if is_discarded(&path) { 0 } else { about.quality.frames };
                if is_discarded(&path) { &mut discarded } else { &mut kept }.push(entry(&about));
            }
        }
    }
    let minutes = frames as f64 / f64::from(60 * TICK_HZ);
    let problems: String = unreadable.iter().map(|problem| format!("{problem}\n")).collect();
    let text = format!(
        "{}{problems}{} episodes, {minutes:.1} minutes; {} discarded",
        table(&rows),
        kept.len(),
        discarded.len()
    );
    output.print(&json!({"episodes": kept, "discarded": discarded, "unreadable": unreadable}), text)
}
