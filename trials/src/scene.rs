//! Names for scenes that are the same in two studies only if the scenes are.

use std::collections::HashMap;
use std::fmt;

use chanter_runtime::seed;

use crate::{Design, Entry, History};

/// A task's keys that change what a policy meets. Its time limit and its milestones do not.
const SCENE_KEYS: [&str; 7] = ["kind", "block", "instruction", "start", "setup", "objects", "area"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scene {
    /// Where the layout came from: a seed, or one study's photos.
    pub origin: u32,
    pub layout: usize,
    /// What the task and the condition are.
    pub setting: u32,
}

impl fmt::Display for Scene {
    /// What comes before the slash is the same under every task and condition.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:08x}-{}/{:08x}", self.origin, self.layout, self.setting)
    }
}

fn hash(text: &str) -> u32 {
    seed::derive(0, text, 0) as u32
}

/// The scenes of one study.
pub(crate) struct Scenes<'a> {
    history: &'a History,
    origin: u32,
    settings: HashMap<[&'a str; 2], u32>,
}

impl<'a> Scenes<'a> {
    pub fn of(history: &'a History) -> Self {
        let header = &history.header;
        let origin = match history.design() {
            Some(design) if is_seeded(design) => format!("{} {}", design.rig(), design.seed),
            Some(_) => format!("{:?} {:?}", header.began, header.secret),
            None => format!("{} {:?}", header.launch, header.overrides),
        };
        Self { history, origin: hash(&origin), settings: HashMap::new() }
    }

    pub fn of_trial(&mut self, entry: &'a Entry) -> Scene {
        let setting = *self.settings.entry([&entry.task, &entry.condition]).or_insert_with(|| {
            let settings = self.history.design().into_iter().flat_map(|design| {
                let condition = || design.settings_of("conditions", &entry.condition);
                let is_rephrased = condition().any(|(key, value)| key == "rephrased" && value == true);
                let is_met = move |key| SCENE_KEYS.contains(&key) || (key == "rephrasings" && is_rephrased);
                design.settings_of("tasks", &entry.task).filter(move |(key, _)| is_met(key)).chain(condition())
            });
            hash(&String::from_iter(settings.map(|(key, value)| format!("{key}={value};"))))
        });
        Scene { origin: self.origin, layout: entry.layout, setting }
    }
}

/// Whether the simulator or markers place every task's objects. Otherwise an operator arranged them as they liked.
fn is_seeded(design: &Design) -> bool {
    let has_markers = |task: &String| {
        let mut settings = design.settings_of("tasks", task);
        settings.any(|(key, value)| key == "objects" && value.as_array().is_some_and(|objects| !objects.is_empty()))
    };
    design.rig() == "simulated" || design.tasks.iter().all(has_markers)
}
