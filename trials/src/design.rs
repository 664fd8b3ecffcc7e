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
    /// Whether any part of the rig is real.
    pub is_real: bool,
    /// Each key of the launch file that bears on the results, and each bundle's hash.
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

    pub fn plan(&self) -> Plan {
        let Self { layouts, batch, seed, stopping, .. } = *self;
        Plan {
            tasks: self.tasks.len(),
            conditions: self.conditions.len(),
            policies: self.policies.len(),
            layouts,
            batch,
            seed,
            stopping,
        }
    }

    /// What `new` has differently, in words.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let lists = [
            ("tasks", &self.tasks, &new.tasks),
            ("conditions", &self.conditions, &new.conditions),
            ("policies", &self.policies, &new.policies),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, was, is)| was != is)
            .map(|(kind, was, is)| format!("the {kind} were {was:?} and are {is:?}"));
        let shown = |design: &Self, key: &str| design.settings.get(key).map_or("not set".into(), Value::to_string);
        let keys = self.settings.keys().chain(new.settings.keys().filter(|key| !self.settings.contains_key(*key)));
        let keys = keys.filter(|key| self.settings.get(*key) != new.settings.get(*key));
        lists.chain(keys.map(|key| format!("{key} was {} and is {}", shown(self, key), shown(new, key)))).collect()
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
