//! `chanter episodes discard` and `restore`

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chanter_episodes::{Error, Reader, find, number_of};
use chanter_input::BadInput;
use serde_json::json;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Episode files; or a folder, and then the numbers of episodes in it, such as 3 7 or 3-5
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
        let mut chosen = Vec::new();
        for typed in numbers {
            let typed = typed.to_string_lossy();
            for entry in typed.split(',').filter(|entry| !entry.is_empty()) {
                chosen.extend(select(folder, &all, entry)?);
            }
        }
        Ok(chosen)
    }
}

/// The episodes among `all` that a file's name, a number or a range stands for.
fn select(folder: &Path, all: &[PathBuf], entry: &str) -> Result<Vec<PathBuf>, BadInput> {
    let only = |description: String, is_meant: &dyn Fn(&Path) -> bool| match Vec::from_iter(
        all.iter().filter(|path| is_meant(path)),
    )[..]
    {
        [path] => Ok(path.clone()),
        ref found => {
            Err(BadInput(format!("{} has {} episodes {description}. Name the file", folder.display(), found.len())))
        }
    };
    let has_name =
        |path: &Path| [path.file_name(), path.file_stem(), path.file_prefix()].contains(&Some(entry.as_ref()));
    if all.iter().any(|path| has_name(path)) {
        return Ok(vec![only(format!("called {entry}"), &has_name)?]);
    }
    let numbers = parse_range(entry).ok_or_else(|| {
        BadInput(format!("`{entry}` is no episode's name or number. Write numbers as 3 7, or a range as 3-5"))
    })?;
    numbers.map(|number| only(format!("numbered {number}"), &|path| number_of(path) == Some(number))).collect()
}

fn parse_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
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
