//! The studies that a launch file has begun in the default place.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_trials::{History, Judging, LEDGER_FILE};
use indexmap::IndexMap;

use crate::{Error, Launch, Result};

/// Newest first. An operator's study is days of work, so any doubt about one is an error; a simulated one that cannot be
/// read is passed over.
pub fn studies(launch: &Launch) -> Result<Vec<(PathBuf, History)>> {
    let is_operated = launch.judging == Judging::Operator;
    let mut studies: Vec<(PathBuf, History)> = Vec::new();
    for folder in folders(launch) {
        // `chanter run` names its folders alike.
        if !folder.join(LEDGER_FILE).exists() && !folder.join("layouts").exists() {
            continue;
        }
        match History::read(&folder) {
            Ok(history) => studies.push((folder, history)),
            Err(error) if is_operated => {
                return Err(Error::input(format!(
                    "{error}. That may be the study to resume, so nothing was begun. To begin another, give --out a new folder"
                )));
            }
            Err(error) => tracing::warn!("passing over an earlier study: {error}"),
        }
    }
    studies.retain(|(_, history)| history.design().is_some_and(|design| design.judging == launch.judging));
    if is_operated {
        refuse_copies(&studies)?;
    }
    Ok(studies)
}

/// Under the working folder, and beside the launch file in case it was begun from there.
fn folders(launch: &Launch) -> Vec<PathBuf> {
    let stem = format!("{}-", launch.path.file_stem().unwrap_or_default().display());
    let parents = [launch.results_folder().into(), launch.path.with_file_name(launch.results_folder())];
    let entries = parents.iter().filter_map(|parent: &PathBuf| fs::read_dir(parent).ok()).flatten().flatten();
    let own = entries.filter(|entry| entry.file_name().to_string_lossy().strip_prefix(&stem).is_some_and(is_time));
    let mut distinct = IndexMap::new();
    for path in own.map(|entry| entry.path()) {
        distinct.entry(path.canonicalize().unwrap_or(path.clone())).or_insert(path);
    }
    let mut folders = Vec::from_iter(distinct.into_values());
    folders.sort_by(|a, b| b.file_name().cmp(&a.file_name()));
    folders
}

/// As a run's folder ends: a date, a time, and perhaps a small number. A backup's name has more.
fn is_time(text: &str) -> bool {
    let lengths = Vec::from_iter(text.split('-').map(str::len));
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') && matches!(lengths[..], [8, 6] | [8, 6, 1 | 2])
}

fn refuse_copies(studies: &[(PathBuf, History)]) -> Result<()> {
    let mut seen: IndexMap<_, (&Path, &History)> = IndexMap::new();
    for (folder, history) in studies {
        let identity = (&history.header.began, history.header.secret);
        if let Some((other, theirs)) = seen.insert(identity, (folder, history))
            && !(history.is_finished() && theirs.is_finished())
        {
            return Err(Error::input(format!(
                "{} and {} are copies of one study, with {} and {} trials. Name the right one with --out",
                folder.display(),
                other.display(),
                history.trials.len(),
                theirs.trials.len()
            )));
        }
    }
    Ok(())
}
