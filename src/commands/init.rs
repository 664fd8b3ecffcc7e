//! `chanter init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::output::Output;

const EXAMPLES: [(&str, &str); 12] = [
    ("demo.toml", include_str!("../../launch/demo.toml")),
    ("piper.toml", include_str!("../../launch/piper.toml")),
    ("teleop.toml", include_str!("../../launch/teleop.toml")),
    ("protocol.toml", include_str!("../../launch/protocol.toml")),
    ("calibration.toml", include_str!("../../launch/calibration.toml")),
    ("expert.toml", include_str!("../../launch/expert.toml")),
    ("demonstrations.toml", include_str!("../../launch/demonstrations.toml")),
    ("language.toml", include_str!("../../launch/language.toml")),
    ("ablation.toml", include_str!("../../launch/ablation.toml")),
    ("planners.toml", include_str!("../../launch/planners.toml")),
    ("pushes.toml", include_str!("../../launch/pushes.toml")),
    ("dila.toml", include_str!("../../launch/dila.toml")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write them; files already there are kept
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let folder = &arguments.dir;
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (mut written, mut kept, mut text) = (Vec::new(), Vec::new(), String::new());
    for (name, contents) in EXAMPLES {
        let path = folder.join(name);
        match File::create_new(&path).and_then(|mut file| file.write_all(contents.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                text += &format!("kept  {}, which was there already\n", path.display());
                kept.push(path);
            }
            result => {
                result.with_context(|| format!("cannot write {}", path.display()))?;
                text += &format!("wrote {}\n", path.display());
                written.push(path);
            }
        }
    }
    text += &format!("Next: chanter trials {}", folder.join(EXAMPLES[0].0).display());
    output.print(&json!({"written": written, "kept": kept}), text)
}
