//! Removes what a killed process left under a temporary name. A live process holds a lock on its own.

use std::fs::{self, File};
use std::path::Path;

/// An episode has such a name until its header is written, and so before it has any tick.
pub(crate) const UNNAMED_EPISODE: &str = ".unnamed-episode-";
/// A dataset has such a name until it is whole.
pub(crate) const UNFINISHED_DATASET: &str = ".unfinished-dataset-";

pub fn remove_unnamed_episodes(folder: &Path) {
    remove(folder, UNNAMED_EPISODE);
}

/// What cannot be removed, such as another user's, is left.
pub(crate) fn remove(folder: &Path, prefix: &str) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path())
    {
        if !File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            continue;
        }
        if !path.is_dir() {
            fs::remove_file(&path).ok();
        } else if path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            // An empty folder may be that of an export which is just about to lock it.
            fs::remove_dir_all(&path).ok();
        }
    }
}
