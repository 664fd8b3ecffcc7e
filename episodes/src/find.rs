//! Finding episodes, and setting them aside.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Error;

/// Added to a discarded episode's name, which hides it from anything that looks for `.mcap` files.
const DISCARDED: &str = "discarded";
/// macOS puts a file's attributes in another one with this before its name.
const ATTRIBUTES_PREFIX: &str = "._";

/// Every episode under a folder, discarded ones too, in order of their names; or the one file that is named. Links are
/// followed, and what can be reached in two ways is found once.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    // Links wait their turn, so that an episode is found under its own name if it has one here.
    let mut plain = vec![path.to_owned()];
    let mut links = Vec::new();
    while let Some(next) = plain.pop().or_else(|| links.pop()) {
        let unreadable = |error| Error::about(&next, format_args!("{error}. Name a folder of episodes"));
        let metadata = match fs::metadata(&next) {
            Err(error) if next.is_symlink() && next != path => {
                tracing::warn!("{} is a link that leads nowhere: {error}", next.display());
                continue;
            }
            metadata => metadata.map_err(unreadable)?,
        };
        if !(metadata.is_dir() || is_episode(&next)) || !seen.insert((metadata.dev(), metadata.ino())) {
            continue;
        }
        if !metadata.is_dir() {
            found.push(next);
            continue;
        }
        let mut entries: Vec<_> = fs::read_dir(&next).and_then(Iterator::collect).map_err(unreadable)?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
        for entry in entries {
            let kind = entry.file_type().map_err(unreadable)?;
            if kind.is_symlink() {
                links.push(entry.path());
            } else if kind.is_dir() || is_episode(&entry.path()) {
                plain.push(entry.path());
            }
        }
    }
    found.sort();
    Ok(found)
}

fn is_episode(path: &Path) -> bool {
    let is_attributes = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(ATTRIBUTES_PREFIX));
    !is_attributes && kept_name(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mcap"))
}

pub fn is_discarded(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == DISCARDED)
}

fn kept_name(path: &Path) -> PathBuf {
    if is_discarded(path) { path.with_extension("") } else { path.into() }
}

/// The number in the name of a collection's episode, or of a study's.
pub fn number_of(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.trim_start_matches("episode-").split(['.', '-']).next()?.parse().ok()
}

/// Gives its new path. Nothing is deleted.
pub fn discard(path: &Path) -> Result<PathBuf, Error> {
    rename(path, kept_name(path).with_added_extension(DISCARDED))
}

pub fn restore(path: &Path) -> Result<PathBuf, Error> {
    rename(path, kept_name(path))
}

fn rename(from: &Path, to: PathBuf) -> Result<PathBuf, Error> {
    if from != to && to.exists() {
        return Err(Error::about(&to, "it is there already, and nothing is overwritten. Rename one of the two"));
    }
    fs::rename(from, &to).map_err(|error| Error::writing(&to, error))?;
    Ok(to)
}
