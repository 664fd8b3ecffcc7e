//! `chanter episodes discard`, `restore` and `repair`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chanter_episodes::{Error, Reader, find, number_of, seal};
use serde_json::json;

use crate::BadInput;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Episode files; or a folder, and then the numbers of episodes in it
    #[arg(required = true, value_name = "EPISODE")]
    pub episodes: Vec<PathBuf>,
}

impl Arguments {
    fn paths(&self) -> Result<Vec<PathBuf>> {
        let (folder, numbers) = self.episodes.split_first().expect("one is required");
        if !folder.is_dir() {
            // A discarded episode answers to its old name too.
            let discarded = |path: &PathBuf| {
                Some(path.with_added_extension("discarded")).filter(|other| !path.exists() && other.exists())
            };
            return Ok(self.episodes.iter().map(|path| discarded(path).unwrap_or(path.clone())).collect());
        } else if numbers.is_empty() {
            bail!(BadInput(format!("say which episodes of {0}, as in `{0} 3 7`", folder.display())));
        }
        let all = find(folder)?;
        let numbered = numbers.iter().map(|typed| {
            match Vec::from_iter(
                all.iter().filter(|path| number_of(path).is_some_and(|own| Some(own) == number_of(typed))),
            )[..]
            {
                [path] => Ok(path.clone()),
                ref found => bail!(BadInput(format!(
                    "{} has {} episodes numbered {}. Name the file",
                    folder.display(),
                    found.len(),
                    typed.display()
                ))),
            }
        });
        numbered.collect()
    }
}

pub fn run(arguments: &Arguments, rename: fn(&Path) -> Result<PathBuf, Error>, output: Output) -> Result<()> {
    let mut paths = arguments.paths()?;
    paths.sort();
    paths.dedup();
    // All are looked at before any is renamed. A damaged one can be discarded, but not some other file.
    for path in paths.iter().filter(|path| number_of(path).is_none() || !path.exists()) {
        Reader::open(path)?;
    }
    let renamed = paths.iter().map(|path| rename(path)).collect::<Result<Vec<_>, _>>()?;
    output.print(
        &json!({"episodes": renamed}),
        renamed.iter().map(|path| format!("now {}\n", path.display())).collect::<String>(),
    )
}

pub fn repair(folder: &Path, output: Output) -> Result<()> {
    let mut closed = Vec::new();
    for path in find(folder)? {
        match Reader::open(&path).and_then(|_| seal(&path)) {
            Ok(was_open) => closed.extend(was_open.then_some(path)),
            Err(error) => tracing::warn!("{error}"),
        }
    }
    let names: String = closed.iter().map(|path| format!("closed {}\n", path.display())).collect();
    output.print(&json!({"closed": closed}), format_args!("{names}{} needed closing", closed.len()))
}
