//! Installs ONNX Runtime and NVIDIA's libraries from their wheels. pip does the downloading, so the user's
//! mirrors and proxies apply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::LoadError;

pub(super) const RUNTIME_VERSION: &str = "1.32.0";

const CUDA_WHEELS: [&str; 5] = [
    "nvidia-cuda-runtime==13.5.76",
    "nvidia-cuda-nvrtc==13.5.*",
    "nvidia-cublas==13.11.0.59",
    "nvidia-curand==10.4.5.76",
    "nvidia-cudnn-cu13==9.29.0.40",
];
/// The provider links TensorRT 10 and cannot load 11.
pub(super) const TENSORRT_VERSION: &str = "10.16.1.11";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibrarySet {
    Cpu,
    /// ONNX Runtime with its CUDA and TensorRT providers, CUDA and cuDNN.
    Gpu,
}

impl LibrarySet {
    pub(super) fn folder(self) -> Result<PathBuf, LoadError> {
        data_folder(&format!("onnxruntime-{RUNTIME_VERSION}-{}", if self == Self::Gpu { "gpu" } else { "cpu" }))
    }
}

pub(super) fn tensorrt_folder() -> Result<PathBuf, LoadError> {
    data_folder(&format!("tensorrt-{TENSORRT_VERSION}"))
}

fn data_folder(name: &str) -> Result<PathBuf, LoadError> {
    let data = dirs::data_dir()
        .ok_or_else(|| LoadError::Machine("there is no data folder. Set HOME or XDG_DATA_HOME".into()))?;
    Ok(data.join("chanter").join(name))
}

/// Does nothing if the set is there already. Returns its folder.
pub fn install(set: LibrarySet) -> Result<PathBuf, LoadError> {
    let runtime = format!("onnxruntime{}=={RUNTIME_VERSION}", if set == LibrarySet::Gpu { "-gpu" } else { "" });
    let others = if set == LibrarySet::Gpu { &CUDA_WHEELS[..] } else { &[] };
    // Only the C libraries are used, so the wheels need not be for the Python that runs pip.
    let any_python = ["--only-binary=:all:", "--python-version=3.12", &runtime];
    pip_install(&runtime, &[&any_python, others].concat(), set.folder()?)
}

/// Apart from the rest, because this package fetches its libraries from NVIDIA, which a mirror may not allow.
pub fn install_tensorrt() -> Result<PathBuf, LoadError> {
    let package = format!("tensorrt-cu13-libs=={TENSORRT_VERSION}");
    pip_install(&package, &[&package], tensorrt_folder()?)
}

/// Builds the folder aside and renames it into place, so that one that exists is whole.
fn pip_install(what: &str, arguments: &[&str], folder: PathBuf) -> Result<PathBuf, LoadError> {
    if folder.exists() {
        return Ok(folder);
    }
    tracing::info!("installing {what} into {}", folder.display());
    let install = |parent: &Path| -> Result<(), Box<dyn std::error::Error>> {
        fs::create_dir_all(parent)?;
        let aside = tempfile::Builder::new().prefix("partial-").tempdir_in(parent)?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--no-input", "--target"]);
        let output =
            pip.arg(aside.path()).args(arguments).output().map_err(|error| format!("cannot run python3: {error}"))?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let lines: Vec<_> = complaint.trim().lines().collect();
            return Err(format!("pip said:\n{}\n", lines[lines.len().saturating_sub(6)..].join("\n")).into());
        }
        match fs::rename(aside.path(), &folder) {
            // Another Chanter finished first.
            Err(_) if folder.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    };
    match install(folder.parent().expect("the folder is inside the data folder")) {
        Ok(()) => Ok(folder),
        Err(error) => Err(LoadError::Machine(format!(
            "could not install {what}: {error}\nCheck that `python3 -m pip` works and reaches its index, then run `chanter setup` again"
        ))),
    }
}
