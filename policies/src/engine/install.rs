//! Installs ONNX Runtime and NVIDIA's libraries from their wheels. pip does the downloading, so the user's
//! mirrors and proxies apply.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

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

const NO_PIP: &str = "there is no `python3` that has pip or venv. Install one with `sudo apt install python3-venv`";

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
    // Only the C libraries are used, so the wheels need not be for the Python that runs pip. An old pip, such as
    // Ubuntu 22.04's, compares their least version with that Python in spite of `--python-version`.
    let any_python = ["--only-binary=:all:", "--python-version=3.12", "--ignore-requires-python", &runtime];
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
        let partial_folder = || tempfile::Builder::new().prefix("partial-").tempdir_in(parent);
        let aside = partial_folder()?;
        let scratch = partial_folder()?;
        let python = python_with_pip(scratch.path()).ok_or(NO_PIP)?;
        let mut pip = Command::new(python);
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--no-input", "--no-user"]);
        let output = pip.arg("--target").arg(aside.path()).args(arguments).output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let lines: Vec<_> = complaint.trim().lines().collect();
            let last_lines = lines[lines.len().saturating_sub(6)..].join("\n");
            return Err(format!("pip said:\n{last_lines}\nCheck that pip reaches its index").into());
        }
        match fs::rename(aside.path(), &folder) {
            // Another Chanter finished first.
            Err(_) if folder.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    };
    match install(folder.parent().expect("the folder is inside the data folder")) {
        Ok(()) => Ok(folder),
        Err(error) => {
            Err(LoadError::Machine(format!("could not install {what}: {error}. Then run `chanter setup` again")))
        }
    }
}

/// Prefers the Python of the environment that Chanter was installed in, which need not be on the PATH. If neither
/// that nor the PATH's has pip, as with uv or a stock Ubuntu, it makes an environment that does in `scratch`.
fn python_with_pip(scratch: &Path) -> Option<PathBuf> {
    let beside_chanter = env::current_exe().map(|chanter| chanter.with_file_name("python3"));
    let pythons: Vec<PathBuf> = beside_chanter.into_iter().chain(["python3".into()]).collect();
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if let Some(python) = pythons.iter().find(|python| succeeds(Command::new(python).args(["-m", "pip", "--version"])))
    {
        return Some(python.clone());
    }
    let is_made =
        pythons.iter().any(|python| succeeds(Command::new(python).args(["-m", "venv", "--clear"]).arg(scratch)));
    is_made.then(|| scratch.join("bin/python3"))
}
