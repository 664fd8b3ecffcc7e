//! The launch file as read by commands that need only the arm, or only its bus.

use std::fs;
use std::path::Path;

use chanter_episodes::EpisodeInfo;
use chanter_input::{BadInput, Parsed, Source};
use toml::de::{DeTable, DeValue};

use super::{Extensions, KEYS, Launch};

impl Launch {
    /// Reads only the arm and its limits, so that a moved bundle does not keep the arm from being parked. Without a
    /// file, the arm is a PiPER with the default limits on the machine's only CAN interface.
    pub fn read_arm(path: Option<&Path>, overrides: &[String]) -> Parsed<Self> {
        resolve(&source(path, overrides)?, keep_arm)
    }

    /// Reads the calibration too, for a job that may take the arm near the table.
    pub fn read_calibrated_arm(path: &Path, overrides: &[String]) -> Parsed<Self> {
        resolve(&Source::read(path, overrides)?, |table| keep(table, |key| key == "calibration" || is_of_arm(key)))
    }

    /// Reads only the bus, so that no other mistake stands between a user and a stop.
    pub fn read_bus(path: Option<&Path>, overrides: &[String]) -> Parsed<Self> {
        resolve(&source(path, overrides)?, |table| {
            keep(table, |key| ["name", "arm"].contains(&key));
            if let Some(DeValue::Table(arm)) = table.get_mut("arm").map(|arm| arm.get_mut()) {
                keep(arm, |key| key == "bus");
            }
        })
    }

    /// Reads the arm and its limits from the launch file in an episode. The arm is simulated, unless `overrides` say.
    pub(crate) fn read_recorded_arm(episode: &EpisodeInfo, overrides: &[String]) -> Parsed<Self> {
        let overrides = [&episode.context.overrides, &["arm.bus=sim".into()][..], overrides].concat();
        resolve(&Source::new("the episode's launch.toml".as_ref(), episode.launch.clone(), &overrides)?, keep_arm)
    }
}

fn source(path: Option<&Path>, overrides: &[String]) -> Parsed<Source> {
    if let Some(path) = path {
        return Source::read(path, overrides);
    }
    let names_bus = overrides.iter().any(|entry| entry.trim_start().starts_with("arm.bus"));
    let text =
        if names_bus { String::new() } else { format!("arm.bus = {}", toml::Value::from(only_can_interface()?)) };
    Source::new("arm".as_ref(), text, overrides)
}

fn resolve(source: &Source, trim: impl Fn(&mut DeTable)) -> Parsed<Launch> {
    let mut table = source.parse()?;
    trim(&mut table);
    Launch::resolve(source, &table, &Extensions::default(), &[])
}

fn keep_arm(table: &mut DeTable) {
    keep(table, is_of_arm);
}

/// Unknown keys stay, to be reported, because `[limit]` must not mean the default limits.
fn is_of_arm(key: &str) -> bool {
    ["name", "arm", "limits", "sim"].contains(&key) || !KEYS.contains(&key)
}

fn keep(table: &mut DeTable, wanted: impl Fn(&str) -> bool) {
    *table = std::mem::take(table).into_iter().filter(|(key, _)| wanted(key.get_ref())).collect();
}

/// The interface may have any name. With several, guessing could stop or drop the wrong arm.
fn only_can_interface() -> Parsed<String> {
    let interfaces = fs::read_dir("/sys/class/net").into_iter().flatten().flatten();
    let is_can = |interface: &fs::DirEntry| {
        fs::read_to_string(interface.path().join("type")).is_ok_and(|kind| kind.trim() == libc::ARPHRD_CAN.to_string())
    };
    let mut names: Vec<_> =
        interfaces.filter(is_can).map(|interface| interface.file_name().to_string_lossy().into_owned()).collect();
    match names.len() {
        1 => Ok(names.remove(0)),
        _ => Err(BadInput(format!(
            "this machine's CAN interfaces are {names:?}, so name the arm's launch file, or pass --set arm.bus=..."
        ))),
    }
}
