//! A folder of numbered episodes. The files are all there is to it, so there is no index to fall out of step.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::{About, Ending, Error, seal};

/// Added to a discarded episode's name, which hides it from anything that looks for `.mcap` files.
const DISCARDED: &str = "discarded";
/// Deeper than any study's folders, and the end of a loop of links.
const MAX_DEPTH: usize = 8;

/// Every episode under a folder, discarded ones too, in order of their names; or the one file that is named.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    fn walk(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
            if kind.is_dir() && depth < MAX_DEPTH {
                walk(&path, depth + 1, found)?;
            } else if kept_name(&path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mcap")) {
                found.push(path);
            }
        }
        Ok(())
    }
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    walk(path, 0, &mut found)
        .map_err(|error| Error::about(path, format_args!("{error}. Name a folder of episodes")))?;
    found.sort();
    Ok(found)
}

pub fn is_discarded(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == DISCARDED)
}

fn kept_name(path: &Path) -> PathBuf {
    if is_discarded(path) { path.with_extension("") } else { path.into() }
}

/// Of a collection's episode, or a study's.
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

/// Held by one recorder at a time.
pub struct Collection {
    folder: PathBuf,
    _lock: File,
    next: u64,
    /// Finished and not discarded.
    pub kept: Vec<PathBuf>,
    /// What the last of those was like.
    pub last: Option<About>,
    /// Those that were found cut short, and have been closed.
    pub sealed: Vec<PathBuf>,
}

impl Collection {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .map_err(|error| Error::writing(folder, error))?;
        lock.try_lock()
            .map_err(|_| Error::about(folder, "another Chanter is recording into it. Give --out another folder"))?;
        let mut collection =
            Self { folder: folder.into(), _lock: lock, next: 0, kept: Vec::new(), last: None, sealed: Vec::new() };
        for path in find(folder)?.into_iter().filter(|path| path.parent() == Some(folder)) {
            let Some(number) = number_of(&path) else { continue };
            collection.next = collection.next.max(number + 1);
            // A damaged file must not stand in the way of new ones; `episodes list` reports it.
            if seal(&path).unwrap_or(false) {
                collection.sealed.push(path.clone());
            }
            let is_finished =
                |about: &About| matches!(about.ending(), Ending::Success | Ending::Failure | Ending::Unmarked);
            if let Some(about) = About::read(&path).ok().filter(|about| is_finished(about) && !is_discarded(&path)) {
                collection.kept.push(path);
                collection.last = Some(about);
            }
        }
        Ok(collection)
    }

    /// Numbers are never used twice.
    pub fn next_number(&self) -> u64 {
        self.next
    }

    pub fn take_path(&mut self) -> PathBuf {
        self.next += 1;
        self.folder.join(format!("episode-{:05}.mcap", self.next - 1))
    }
}
