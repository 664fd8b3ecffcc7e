//! Photos by which an operator repeats a scene. Each task, condition and layout has its own, one for each camera.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use chanter_episodes::Jpeg;
use chanter_runtime::Frame;
use chanter_trials::{History, is_standard};

use crate::attempt::TrialSetup;
use crate::{Error, Result, RunFolder};

/// The photos to set a scene up by.
pub struct Reference {
    pub paths: Vec<PathBuf>,
    /// Otherwise they show the same layout under another condition.
    pub is_of_this_scene: bool,
}

impl Reference {
    pub fn read(&self) -> Result<Vec<Arc<[u8]>>> {
        let read = |path: &PathBuf| {
            let action =
                format!("cannot read {}, without which the scene cannot be repeated. Put it back", path.display());
            fs::read(path).map(Arc::from).map_err(Error::system(action))
        };
        self.paths.iter().map(read).collect()
    }
}

fn stem(setup: &TrialSetup, condition: &str) -> String {
    format!("layouts/{}/{condition}/{}", setup.task_name, setup.layout)
}

fn names(setup: &TrialSetup, stem: &str) -> Vec<String> {
    setup.launch.cameras.keys().map(|camera| format!("{stem}-{camera}.jpg")).collect()
}

/// `None` for a layout that is new. Until a trial in a scene counts, its photo may show a wrong set-up, and is not used.
pub fn reference(setup: &TrialSetup, history: &History, folder: &RunFolder) -> Option<Reference> {
    let used = history.trials.iter().filter(|trial| trial.task == setup.task_name && trial.layout == setup.layout);
    let mut conditions = Vec::from_iter(used.map(|trial| trial.condition.as_str()));
    conditions.sort_by_key(|condition| (*condition != setup.condition_name, !is_standard(condition)));
    let at = |stem: String, is_of_this_scene| Reference {
        paths: names(setup, &stem).into_iter().map(|name| folder.path().join(name)).collect(),
        is_of_this_scene,
    };
    let best = conditions.first().map(|condition| at(stem(setup, condition), *condition == setup.condition_name))?;
    if !history.is_format_2 || best.paths.iter().all(|path| path.exists()) {
        return Some(best);
    }
    // Format 2 kept one photo for all conditions, and none if there were markers.
    setup.task.objects.is_empty().then(|| at(format!("layouts/{}-{}", setup.task_name, setup.layout), false))
}

/// The photos are on the disk before the ledger says that they were used.
pub fn take(setup: &TrialSetup, folder: &RunFolder, frames: &[Arc<Frame>]) -> Result<()> {
    names(setup, &stem(setup, setup.condition_name)).iter().zip(frames).try_for_each(|(name, frame)| {
        let Jpeg(jpeg) = Jpeg::encode(&frame.image, 90)?;
        let path = folder.write(name, jpeg)?;
        File::open(&path).and_then(|file| file.sync_all()).map_err(Error::writing(&path))
    })
}
