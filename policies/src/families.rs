//! The table of model families. A new family is a folder beside the others, and one row here.

use std::sync::Arc;

use serde_json::Value;

use crate::{Model, cofactvla, dila, encoder, world};

pub static FAMILIES: [Family; 4] = [world::FAMILY, dila::FAMILY, cofactvla::FAMILY, encoder::FAMILY];

#[derive(Debug)]
pub struct Family {
    /// The value of `family` in `bundle.json`.
    pub name: &'static str,
    /// What messages call one of its models.
    pub title: &'static str,
    /// The keys that it adds to a policy's table in the launch file.
    pub keys: &'static [&'static str],
    /// Reads the fields of `bundle.json` that are the family's own, and refuses any that it does not know.
    pub(crate) parse: fn(Value) -> serde_json::Result<Arc<dyn Model>>,
}
