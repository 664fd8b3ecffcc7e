//! A study's plan as it was frozen at the first trial.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Entry, Plan, Planned, Stopping};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Judging {
    Simulator,
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    pub tasks: Vec<String>,
    pub conditions: Vec<String>,
    pub policies: Vec<String>,
    pub layouts: usize,
    pub batch: usize,
    pub seed: u64,
    pub stopping: Stopping,
    pub judging: Judging,
    /// Whether the arm is real. In format 2 it says only that some part of the rig was not simulated.
    pub is_real: bool,
    /// Each value that bears on the results, by its key in the launch file, and each bundle's hash. Format 2 has only
    /// the keys that were typed.
    pub settings: IndexMap<String, Value>,
    /// SHA-256 of all the above.
    pub hash: String,
}

impl Design {
    pub fn is_blind(&self) -> bool {
        self.judging == Judging::Operator && self.policies.len() > 1
    }

    /// Refuses values that no launch file could have given.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let sizes = [self.tasks.len(), self.conditions.len(), self.policies.len(), self.layouts];
        let count = sizes.into_iter().fold(1, usize::saturating_mul);
        if !(1..=Plan::MAX_TRIALS).contains(&count) {
            Err("its plan has no trial, or more than a study can have")
        } else if !(1..=Plan::MAX_TRIALS).contains(&self.batch) {
            Err("its plan's batch is zero, or larger than a study can be")
        } else {
            Ok(())
        }
    }

    /// "real", "emulated", "rehearsal" or "simulated".
    pub fn rig(&self) -> &str {
        self.settings.get("rig").and_then(Value::as_str).unwrap_or_default()
    }

    /// The settings under `tasks.NAME`, `conditions.NAME` or `policies.NAME`, by the rest of their keys.
    pub(crate) fn settings_of(&self, kind: &str, name: &str) -> impl Iterator<Item = (&str, &Value)> {
        let prefix = format!("{kind}.{name}.");
        self.settings.iter().filter_map(move |(key, value)| Some((key.strip_prefix(&prefix)?, value)))
    }

    /// With the order of a simulated study. [`crate::History::plan`] has that of any.
    pub fn plan(&self) -> Plan {
        let Self { layouts, batch, seed, stopping, .. } = *self;
        Plan {
            tasks: self.tasks.len(),
            conditions: self.conditions.len(),
            policies: self.policies.len(),
            layouts,
            batch,
            seed,
            order_seed: seed,
            stopping,
        }
    }

    pub(crate) fn lists(&self) -> [(&'static str, &Vec<String>); 3] {
        [("tasks", &self.tasks), ("conditions", &self.conditions), ("policies", &self.policies)]
    }

    /// What `new` has differently, in words.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let lists = self.lists().into_iter().zip(new.lists()).filter(|(was, is)| was != is);
        let lists = lists.map(|((kind, was), (_, is))| format!("the {kind} were {was:?} and are {is:?}"));
        lists.chain(self.differing_keys(new).map(|key| self.change_of(key, new))).collect()
    }

    /// What `new` changes or removes, in words. An amendment may only add. `is_addition` says whether a key that this
    /// plan lacks leaves its trials as they were.
    pub fn changes_beyond_additions(&self, new: &Self, is_addition: impl Fn(&str) -> bool) -> Vec<String> {
        let removed = new.names_beyond(self).map(|(kind, name)| format!("{kind}.{name} is gone"));
        let is_allowed = |key: &str| match key {
            "trials.layouts" => new.layouts >= self.layouts,
            _ => !self.settings.contains_key(key) && is_addition(key),
        };
        let changed = self.differing_keys(new).filter(|key| !is_allowed(key));
        removed.chain(changed.map(|key| self.change_of(key, new))).collect()
    }

    /// The tasks, conditions and policies that only `other` has, each with its kind.
    pub(crate) fn names_beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'static str, &'a String)> {
        self.lists().into_iter().zip(other.lists()).flat_map(|((kind, own), (_, theirs))| {
            theirs.iter().filter(|name| !own.contains(name)).map(move |name| (kind, name))
        })
    }

    /// Leaves out the keys of a task, a condition or a policy that only one of the two has.
    pub(crate) fn differing_keys<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let unshared = self.names_beyond(other).chain(other.names_beyond(self));
        let prefixes = Vec::from_iter(unshared.map(|(kind, name)| format!("{kind}.{name}.")));
        let keys = self.settings.keys().chain(other.settings.keys().filter(|key| !self.settings.contains_key(*key)));
        keys.filter(|key| self.settings.get(*key) != other.settings.get(*key))
            .filter(move |key| !prefixes.iter().any(|prefix| key.starts_with(prefix)))
            .map(String::as_str)
    }

    pub(crate) fn shown(&self, key: &str) -> String {
        self.settings.get(key).filter(|value| !value.is_null()).map_or("not set".into(), Value::to_string)
    }

    fn change_of(&self, key: &str, new: &Self) -> String {
        format!("{key} was {} and is {}", self.shown(key), new.shown(key))
    }

    /// The trial that an entry is an attempt at.
    pub fn planned(&self, entry: &Entry) -> Option<Planned> {
        let index = |names: &[String], name: &String| names.iter().position(|known| known == name);
        Some(Planned {
            task: index(&self.tasks, &entry.task)?,
            condition: index(&self.conditions, &entry.condition)?,
            policy: index(&self.policies, &entry.policy)?,
            layout: entry.layout,
        })
    }
}
