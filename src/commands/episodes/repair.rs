//! `chanter episodes repair`

use std::path::Path;

use anyhow::Result;
use chanter_episodes::{Reader, find, repair};
use serde_json::json;

use crate::output::Output;

pub fn run(folder: &Path, output: Output) -> Result<()> {
    let mut repairs = Vec::new();
    for path in find(folder)? {
        match Reader::open(&path).and_then(|_| repair(&path)) {
            Ok(done) => repairs.extend(done),
            Err(error) => tracing::warn!("{error}"),
        }
    }
    let closed = Vec::from_iter(repairs.iter().map(|repair| &repair.path));
    let saved = Vec::from_iter(repairs.iter().flat_map(|repair| &repair.rest).map(|(path, _)| path));
    let lines: String = repairs.iter().map(|repair| format!("{repair}\n")).collect();
    output.print(&json!({"closed": closed, "saved": saved}), format_args!("{lines}{} needed closing", closed.len()))
}
