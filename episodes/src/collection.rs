//! A folder of numbered episodes. The files are all there is to it, so there is no index to fall out of step.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::{EpisodeInfo, Error, Repair, find, is_discarded, number_of, remove_unnamed_episodes, repair};

/// Held by one recorder at a time.
pub struct Collection {
    folder: PathBuf,
    _lock: File,
    next: u64,
    /// How many episodes were usable and not discarded when it was opened.
    pub usable: usize,
    /// The last of those.
    pub last: Option<EpisodeInfo>,
    /// Those that were found cut short, and have been closed.
    pub repairs: Vec<Repair>,
}

impl Collection {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .map_err(|error| Error::writing(folder, error))?;
        lock.try_lock()
            .map_err(|_| Error::about(folder, "another Chanter is recording into it. Give --out another folder"))?;
        remove_unnamed_episodes(folder);
        let mut collection =
            Self { folder: folder.into(), _lock: lock, next: 0, usable: 0, last: None, repairs: Vec::new() };
        for path in find(folder)?.into_iter().filter(|path| path.parent() == Some(folder)) {
            let Some(number) = number_of(&path) else { continue };
            collection.next = collection.next.max(number.saturating_add(1));
            // A damaged file must not stand in the way of new ones; `episodes list` reports it.
            collection.repairs.extend(repair(&path).ok().flatten());
            if let Ok(info) = EpisodeInfo::read(&path)
                && info.why_unusable().is_none()
                && !is_discarded(&path)
            {
                collection.usable += 1;
                collection.last = Some(info);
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
