//! Loads the native libraries, once for the process.

use std::env;
use std::error::Error;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::unix::{Library as SharedObject, RTLD_GLOBAL, RTLD_LAZY};
use ort::environment::Environment;

use super::Provider;
use super::install::{LibrarySet, RUNTIME_VERSION, install, tensorrt_folder};
use crate::LoadError;

const OVERRIDE: &str = "ORT_DYLIB_PATH";
const DRIVER: &str = "libcuda.so.1";
/// In releases of ONNX Runtime before 1.32, replaying a CUDA graph can read host memory that has been freed.
const LEAST_MINOR_FOR_GPU: u32 = 32;
/// Before 1.25, `Attention` ignores the input that says how many keys are padding.
const LEAST_MINOR_FOR_KEY_COUNTS: u32 = 25;

/// In the order they depend on each other. The providers have no search path, so these must be loaded first.
const CUDA_LIBRARIES: [&str; 6] = [
    "nvidia/cu13/lib/libcudart.so.13",
    "nvidia/cu13/lib/libcublasLt.so.13",
    "nvidia/cu13/lib/libcublas.so.13",
    "nvidia/cu13/lib/libnvrtc.so.13",
    "nvidia/cu13/lib/libcurand.so.10",
    "nvidia/cudnn/lib/libcudnn.so.9",
];
const TENSORRT_LIBRARIES: [&str; 3] =
    ["tensorrt_libs/libnvinfer.so.10", "tensorrt_libs/libnvinfer_plugin.so.10", "tensorrt_libs/libnvonnxparser.so.10"];

/// Turns off ONNX Runtime's telemetry, which its API alone does not, and TF32, which would round f32 graphs
/// past their check.
///
/// # Safety
/// Changes the environment, so no other thread may be running.
pub unsafe fn prepare_process() {
    // SAFETY: the caller promises that this is the only thread.
    unsafe {
        env::set_var("ORT_DISABLE_TELEMETRY", "1");
        env::set_var("NVIDIA_TF32_OVERRIDE", "0");
    }
}

pub(super) struct Library {
    pub environment: Environment,
    pub path: PathBuf,
    /// As in "1.32.0".
    version: String,
    /// `None` for the user's own build, whose dependencies are theirs to put on the search path.
    set: Option<LibrarySet>,
}

/// The ONNX Runtime that would be used, loaded to prove that it can be.
pub fn library_path() -> Result<&'static Path, LoadError> {
    Ok(&load()?.path)
}

pub(super) fn load() -> Result<&'static Library, LoadError> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    let loaded = LIBRARY.get_or_init(|| open().map_err(|error| error.to_string()));
    loaded.as_ref().map_err(|problem| LoadError::Machine(problem.clone()))
}

fn open() -> Result<Library, Box<dyn Error>> {
    if env::var_os("ORT_DISABLE_TELEMETRY").is_none() {
        return Err("ONNX Runtime's telemetry is still on. Call `prepare_process` at the start of `main`".into());
    }
    let (path, set, advice) = match env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
        Some(path) => (PathBuf::from(path), None, format!("Correct {OVERRIDE}, or unset it to use Chanter's own copy")),
        None => {
            let set = if LibrarySet::Gpu.folder()?.exists() { LibrarySet::Gpu } else { LibrarySet::Cpu };
            let folder = install(set)?;
            let advice = format!("Delete {} and run `chanter setup`", folder.display());
            (folder.join(format!("onnxruntime/capi/libonnxruntime.so.{RUNTIME_VERSION}")), Some(set), advice)
        }
    };
    let builder = ort::init_from(&path).map_err(|error| {
        format!("cannot load ONNX Runtime 1.24 or later from {}: {error}. {advice}", path.display())
    })?;
    Ok(Library { environment: builder.with_telemetry(false).build()?, version: version_of(&path)?, path, set })
}

fn version_of(path: &Path) -> Result<String, libloading::Error> {
    // SAFETY: `ort` has loaded this library and called the same two functions. The version is a static string.
    unsafe {
        let library = SharedObject::new(path)?;
        let base = library.get::<unsafe extern "C" fn() -> *const ort::sys::OrtApiBase>("OrtGetApiBase")?();
        Ok(CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into())
    }
}

/// Whether the machine has NVIDIA's driver. In a container or under WSL, only its library shows that.
pub(super) fn has_gpu() -> bool {
    Path::new("/proc/driver/nvidia/version").exists() || preload(Path::new(DRIVER)).is_ok()
}

impl Library {
    fn minor(&self) -> u32 {
        self.version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0)
    }

    pub fn counts_keys(&self) -> bool {
        self.minor() >= LEAST_MINOR_FOR_KEY_COUNTS
    }

    /// Loads what `provider` needs, or says what is missing.
    pub fn prepare(&self, provider: Provider) -> Result<(), String> {
        let setup = "run `chanter setup --gpu`";
        match (provider, self.set) {
            (Provider::Cpu, _) => Ok(()),
            (_, None) if self.minor() < LEAST_MINOR_FOR_GPU => Err(format!(
                "{OVERRIDE} names ONNX Runtime {}, and a GPU needs 1.{LEAST_MINOR_FOR_GPU} or later; unset it and {setup}",
                self.version
            )),
            (_, None) => Ok(()),
            (_, Some(LibrarySet::Cpu)) => Err(format!("the GPU libraries are not installed; {setup}")),
            (_, Some(LibrarySet::Gpu)) => {
                preload(Path::new(DRIVER)).map_err(|error| format!("there is no NVIDIA driver ({error})"))?;
                let all = |folder: Result<PathBuf, LoadError>, files: &[&str]| {
                    let folder = folder.map_err(|error| error.to_string())?;
                    files
                        .iter()
                        .try_for_each(|file| preload(&folder.join(file)).map_err(|error| format!("{error}; {setup}")))
                };
                all(LibrarySet::Gpu.folder(), &CUDA_LIBRARIES)?;
                all(tensorrt_folder(), if provider == Provider::TensorRt { &TENSORRT_LIBRARIES } else { &[] })
            }
        }
    }
}

fn preload(path: &Path) -> Result<(), String> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers the provider would run anyway. They stay loaded.
    let opened = unsafe { SharedObject::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
    opened.map(std::mem::forget).map_err(cause)
}

/// The loader's own words, which name the file.
pub(super) fn cause(error: libloading::Error) -> String {
    error.source().map_or(error.to_string(), ToString::to_string)
}
