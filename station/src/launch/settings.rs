//! The launch file as a flat list of the values that bear on a study's results.

use indexmap::IndexMap;
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use chanter_input::as_number;

/// These may change in the middle of a study: an adapter gets another name, a camera is calibrated again.
const FREE: [&str; 8] = ["name", "arm.bus", "calibration", "board", "network", "console", "recording", "teleop"];

/// By dotted key. Comments, layout and the order of keys make no difference to it.
pub(crate) fn flatten(table: &DeTable, path: &str) -> IndexMap<String, Value> {
    let entries = table.iter().map(|(key, value)| (format!("{path}{}", key.get_ref()), value.get_ref()));
    let entries = entries.filter(|(key, _)| !FREE.contains(&key.as_str())).flat_map(|(key, value)| match value {
        DeValue::Table(inner) => flatten(inner, &format!("{key}.")),
        value => [(key, plain(value))].into(),
    });
    entries.collect()
}

fn plain(value: &DeValue) -> Value {
    match (value, as_number(value)) {
        (DeValue::Integer(digits), _) => json!(i64::from_str_radix(digits.as_str(), digits.radix()).ok()),
        (_, Some(number)) if number.fract() == 0.0 => json!(number as i64),
        (_, Some(number)) => json!(number),
        (DeValue::Array(items), _) => items.iter().map(|item| plain(item.get_ref())).collect(),
        _ => value.as_bool().map_or(json!(value.as_str()), Value::from),
    }
}
