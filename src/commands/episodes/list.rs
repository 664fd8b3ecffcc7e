//! `chanter episodes list`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chanter_episodes::{Ending, EpisodeInfo, RigKind, Unusable, find, is_discarded};
use chanter_input::choice_names;
use chanter_runtime::TICK_HZ;
use chanter_station::episodes::{Scores, name_within};
use serde_json::{Value, json};

use crate::output::{Output, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, which is searched for episodes
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}

fn entry(info: &EpisodeInfo) -> Value {
    let quality = &info.quality;
    json!({
        "path": info.path,
        "frames": quality.frames,
        "complete": info.ending() != Ending::Incomplete,
        "instruction": info.instruction,
        "ending": info.ending(),
        "usable": info.why_unusable().is_none(),
        "unusable": info.why_unusable().map(|reason| reason.to_string()),
        "arm": RigKind::of(&info.context).arm,
        "flags": Vec::from_iter(quality.flags()),
        "dropped_frames": quality.dropped_frames,
        "stalest_ms": quality.stalest_ms,
        "idle_seconds": quality.idle_seconds(),
        "held_frames": quality.held_frames,
        "guard_clamps": quality.guard_clamps,
        "operator_frames": quality.operator_frames,
    })
}

fn row(folder: &Path, info: &EpisodeInfo) -> [String; 7] {
    [
        name_within(folder, &info.path),
        format!("{:7.1}", info.quality.frames as f64 / f64::from(TICK_HZ)),
        RigKind::of(&info.context).arm.map_or("unknown".into(), |arm| choice_names(&[arm]).concat()),
        if is_discarded(&info.path) { "discarded".into() } else { choice_names(&[info.ending()]).concat() },
        match info.why_unusable() {
            None => "yes".into(),
            // The ending does not show these two.
            Some(reason @ (Unusable::MissingTicks(_) | Unusable::NoMotion)) => format!("no: {reason}"),
            Some(_) => "no".into(),
        },
        Vec::from_iter(info.quality.flags()).join(", "),
        info.instruction.clone(),
    ]
}

pub fn run(arguments: &Arguments, scores: &Scores, output: Output) -> Result<()> {
    let mut rows = vec![["episode", "seconds", "arm", "ending", "usable", "flags", "instruction"].map(String::from)];
    let mut kept = Vec::new();
    let mut discarded = Vec::new();
    let mut unreadable = Vec::new();
    let mut frames = 0;
    let mut usable = 0;
    for path in find(&arguments.folder)? {
        let info = match scores.read(&path) {
            Ok(info) => info,
            Err(error) => {
                unreadable.push(error.to_string());
                continue;
            }
        };
        rows.push(row(&arguments.folder, &info));
        if is_discarded(&path) {
            discarded.push(entry(&info));
        } else {
            kept.push(entry(&info));
            frames += info.quality.frames;
            usable += usize::from(info.why_unusable().is_none());
        }
    }
    let minutes = frames as f64 / f64::from(60 * TICK_HZ);
    let problems: String = unreadable.iter().map(|problem| format!("{problem}\n")).collect();
    let text = format!(
        "{}{problems}{} episodes, {minutes:.1} minutes; {usable} usable; {} discarded",
        table(&rows),
        kept.len(),
        discarded.len()
    );
    output.print(&json!({"episodes": kept, "discarded": discarded, "unreadable": unreadable}), text)
}
