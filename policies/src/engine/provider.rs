//! How each execution provider is set up.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use ort::ep;
use ort::operator::OperatorDomain;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use serde::{Deserialize, Serialize};

use super::cuda::Stream;
use super::graphs::{Sizes, Use};
use super::install::TENSORRT_VERSION;
use super::library::Library;
use crate::bundle::sha256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    TensorRt,
    Cuda,
    Cpu,
}

impl fmt::Display for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

pub(super) struct SessionSetup<'a> {
    pub threads: usize,
    /// The free sizes that are fixed for the session's whole life.
    pub sizes: &'a Sizes,
    pub usage: Use,
    /// `None` on the CPU.
    pub stream: Option<&'a Stream>,
    /// Chanter's own, if the graph uses them.
    pub operators: Option<OperatorDomain>,
}

impl Provider {
    pub const BEST_FIRST: [Self; 3] = [Self::TensorRt, Self::Cuda, Self::Cpu];

    /// A session in which this provider runs every node. It is registered alone and the CPU is ruled out, so a
    /// node that it cannot take is an error here and not a quiet slowdown later. CUDA graphs need that anyway.
    pub(super) fn session(
        self,
        library: &Library,
        model: &[u8],
        setup: SessionSetup,
    ) -> Result<Session, Box<dyn Error>> {
        // A spinning pool would take a core from the cameras between ticks.
        let mut builder = Session::builder(&library.environment)?
            .with_optimization_level(GraphOptimizationLevel::All)?
            .with_intra_threads(setup.threads)?
            .with_config_entry("session.force_spinning_stop", "1")?;
        // With no size left free, TensorRT builds its one engine now, and never during a run.
        for (name, size) in setup.sizes {
            builder = builder.with_dimension_override(name, *size as i64)?;
        }
        if let Some(operators) = setup.operators {
            builder = builder.with_operators(operators)?;
        }
        let cache = (self == Self::TensorRt).then(|| engine_cache(library, model, setup.sizes)).transpose()?;
        if let Some(stream) = setup.stream {
            let (stream, is_captured) = (stream.handle().cast(), setup.usage == Use::Repeated);
            let device = if let Some(cache) = &cache {
                // No precision flag: the network is then strongly typed, and the graph's own types hold.
                let tensorrt = ep::TensorRT::default()
                    .with_cuda_graph(is_captured)
                    .with_engine_cache(true)
                    .with_engine_cache_path(cache.display())
                    .with_timing_cache(true)
                    .with_timing_cache_path(cache.parent().expect("it is inside the machine's folder").display());
                // SAFETY: the stream is dropped after its sessions.
                unsafe { tensorrt.with_compute_stream(stream) }.build()
            } else {
                let cuda = ep::CUDA::default().with_cuda_graph(is_captured).with_tf32(false);
                // SAFETY: the stream is dropped after its sessions.
                unsafe { cuda.with_compute_stream(stream) }.build()
            };
            builder = builder.with_execution_providers([device.error_on_failure()])?.with_disable_cpu_fallback()?;
        }
        cache.as_deref().map(prepare_cache).transpose()?;
        Ok(builder.commit_from_memory(model)?)
    }
}

/// TensorRT's own key leaves out the weights, so two fine-tunes could share an engine and one would run as the
/// other. Each model at each set of sizes therefore gets a folder of its own. The folder above is this GPU's and
/// these versions', and holds the kernels' timings, which shorten later builds.
fn engine_cache(library: &Library, model: &[u8], sizes: &Sizes) -> Result<PathBuf, Box<dyn Error>> {
    let gpus = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let descriptions = gpus.map(|gpu| gpu.path().join("information")).chain(["/proc/driver/nvidia/version".into()]);
    let text: String = descriptions.filter_map(|file| fs::read_to_string(file).ok()).collect();
    let hardware: String = text.lines().filter(|line| line.starts_with("Model:") || line.starts_with("NVRM")).collect();
    // The date catches a library of the user's own that was upgraded in place.
    let built = library.path.metadata().and_then(|file| file.modified()).ok();
    let software = format!("{} {built:?} {TENSORRT_VERSION} {}", library.path.display(), env!("CARGO_PKG_VERSION"));

    let caches = dirs::cache_dir().ok_or("there is no cache folder; set HOME or XDG_CACHE_HOME")?;
    Ok(caches.join("chanter/tensorrt").join(cache_key(model, sizes, &hardware, &software)))
}

fn prepare_cache(folder: &Path) -> io::Result<()> {
    let mut cached = fs::read_dir(folder).into_iter().flatten().flatten();
    if !cached.any(|file| file.path().extension().is_some_and(|kind| kind == "engine")) {
        tracing::info!("building a TensorRT engine into {}; this can take minutes, once", folder.display());
    }
    fs::create_dir_all(folder)
}

fn cache_key(model: &[u8], sizes: &Sizes, hardware: &str, software: &str) -> PathBuf {
    [format!("{hardware}\n{software}"), format!("{}\n{sizes:?}", sha256(model))]
        .map(|text| sha256(text.as_bytes()))
        .iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{Sizes, cache_key};

    #[test]
    fn one_changed_weight_size_gpu_or_version_changes_the_engine_cache() {
        let model = include_bytes!("../../bundles/intact-reach/encode.onnx");
        let mut tuned = model.to_vec();
        tuned[model.len() / 2] ^= 1;
        let [sizes, other_sizes] = [16, 32].map(|text| Sizes::from([("text", text)]));
        let key = cache_key(model, &sizes, "H100", "1.32");
        assert_eq!(key, cache_key(model, &sizes, "H100", "1.32"));
        for other in [
            cache_key(&tuned, &sizes, "H100", "1.32"),
            cache_key(model, &other_sizes, "H100", "1.32"),
            cache_key(model, &sizes, "A100", "1.32"),
            cache_key(model, &sizes, "H100", "1.33"),
        ] {
            assert_ne!(key, other);
        }
    }
}
