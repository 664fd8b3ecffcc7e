//! `chanter setup`

use anyhow::{Context, Result};
use chanter_policies::engine::{self, LibrarySet};
use serde_json::json;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Install the set for NVIDIA GPUs (several GB); the driver must support CUDA 13
    #[arg(long)]
    gpu: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    if arguments.gpu {
        engine::install(LibrarySet::Gpu)?;
        engine::install_tensorrt().context("CUDA is installed and can be used, but TensorRT is not")?;
    }
    // This installs the CPU set if nothing else is there.
    let library = engine::library_path()?;
    output.print(&json!({"library": library}), format_args!("ONNX Runtime is ready: {}", library.display()))
}
