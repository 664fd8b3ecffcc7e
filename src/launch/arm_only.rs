//! The launch file as read by commands that need only the arm, or only its bus.

use std::fs;
use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use super::section::Parsed;
use super::source::Source;
use super::{KEYS, Launch};
use crate::BadInput;

#[derive(clap::Args)]
pub struct ArmArguments {
    /// The launch file with the arm's bus, model and limits [default: a PiPER on the only CAN interface]
    launch: Option<PathBuf>,

    /// Override a key of the launch file, as in --set arm.bus=can1
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ArmArguments {
    pub fn is_given(&self) -> bool {
        self.has_file() || !self.set.is_empty()
    }

    pub fn has_file(&self) -> bool {
        self.launch.is_some()
    }

    /// Only the arm and its limits: a moved bundle must not keep it from being parked. Unknown keys stay, to be
    /// reported, because `[limit]` must not mean the default limits.
    pub fn read(&self) -> Parsed<Launch> {
        self.read_part(keep_arm)
    }

    /// The same of a launch file that was recorded with its overrides. The arm is simulated, unless `--set` says.
    pub fn read_recorded(&self, text: &str, mut overrides: Vec<String>) -> Parsed<Launch> {
        overrides.extend(["arm.bus=sim".into()].into_iter().chain(self.set.clone()));
        resolve(&Source::new("the episode's launch.toml".as_ref(), text.into(), &overrides)?, keep_arm)
    }

    /// Only the bus: no other mistake may stand between a user and a stop.
    pub fn read_bus(&self) -> Parsed<Launch> {
        self.read_part(|table| {
            keep(table, |key| ["name", "arm"].contains(&key));
            if let Some(DeValue::Table(arm)) = table.get_mut("arm").map(|arm| arm.get_mut()) {
                keep(arm, |key| key == "bus");
            }
        })
    }

    fn read_part(&self, trim: impl Fn(&mut DeTable)) -> Parsed<Launch> {
        let source = match &self.launch {
            Some(path) => Source::read(path, &self.set)?,
            None if self.set.iter().any(|entry| entry.trim_start().starts_with("arm.bus")) => {
                Source::new("arm".as_ref(), String::new(), &self.set)?
            }
            None => Source::new(
                "arm".as_ref(),
                format!("arm.bus = {}", toml::Value::from(only_can_interface()?)),
                &self.set,
            )?,
        };
        resolve(&source, trim)
    }
}

fn resolve(source: &Source, trim: impl Fn(&mut DeTable)) -> Parsed<Launch> {
    let mut table = source.parse()?;
    trim(&mut table);
    Launch::resolve(source, &table, false)
}

fn keep_arm(table: &mut DeTable) {
    keep(table, |key| ["name", "arm", "limits", "sim"].contains(&key) || !KEYS.contains(&key));
}

fn keep(table: &mut DeTable, wanted: impl Fn(&str) -> bool) {
    *table = std::mem::take(table).into_iter().filter(|(key, _)| wanted(key.get_ref())).collect();
}

/// Whatever it has been named. With several, guessing could stop or drop the wrong arm.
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
