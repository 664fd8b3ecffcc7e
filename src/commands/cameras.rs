//! `chanter cameras`

use std::path::PathBuf;

use anyhow::Result;
use chanter_station::RunFolder;
use chanter_station::cameras::{self, CameraKeys, FoundCamera};
use serde_json::json;

use crate::output::Output;
use crate::signals;

const NONE_FOUND: &str = "# No camera was found. Check the cables with `lsusb`.";
const PASTE_ADVICE: &str = "# Look at each snapshot, and paste that camera's lines into your launch file. Name it \
    \"overhead\" or \"wrist\",\n# or keep its name and check its mount.";

#[derive(clap::Args)]
pub struct Arguments {
    /// A new folder for the snapshots [default: runs/cameras-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// What is printed for people is TOML, with everything else in comments.
pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let folder = RunFolder::choose(arguments.out.as_deref(), "cameras".as_ref())?;
    let found = cameras::find(&folder, &signals::end_soon()?)?;
    let heading = if found.is_empty() { NONE_FOUND } else { PASTE_ADVICE };
    let tables: String = found.iter().map(table).collect();
    output.print(&json!({"cameras": found}), format_args!("{heading}\n{tables}"))
}

fn table(camera: &FoundCamera) -> String {
    let mut text = format!("\n# {}\n", camera.description);
    if let Some(snapshot) = &camera.snapshot {
        text += &format!("# Snapshot: {}\n", snapshot.display());
    }
    if let Some(problem) = &camera.problem {
        text += &format!("# Problem: {}\n", problem.replace('\n', " "));
    }
    if let Some(CameraKeys { source, width, height }) = &camera.keys {
        let (name, source) = (&camera.name, toml::Value::from(source.as_str()));
        text += &format!("[cameras.{name}]\nsource = {source}\nmount = \"overhead\"  # or \"wrist\"\n");
        text += &format!("width = {width}\nheight = {height}\n");
    }
    text
}
