//! Runs a bundle's graphs on ONNX Runtime: TensorRT, CUDA or the CPU, and never one in place of another unsaid.

mod check;
mod install;
mod library;
mod provider;
mod workspace;

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use ort::session::Session;
use serde::{Deserialize, Serialize};

pub use install::{LibrarySet, install, install_tensorrt};
pub use library::{library_path, prepare_process};
pub use provider::Provider;
pub(crate) use workspace::{Call, Workspace};

use crate::{Bundle, Family, LoadError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Options {
    /// `None` takes the best that works.
    pub provider: Option<Provider>,
    /// For the work that the CPU does.
    pub threads: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { provider: None, threads: 1 }
    }
}

/// Which provider runs a bundle's graphs, all of each, and why no better one does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub provider: Provider,
    pub passed_over: Vec<(Provider, String)>,
}

impl Placement {
    pub fn is_cpu(&self) -> bool {
        self.provider == Provider::Cpu
    }
}

/// A bundle's graphs, and so its weights. A [`Workspace`] holds the tensors that they are run on.
pub(crate) struct Graphs {
    sessions: IndexMap<String, RefCell<Session>>,
    pub placement: Placement,
}

impl Graphs {
    pub fn has(&self, graph: &str) -> bool {
        self.sessions.contains_key(graph)
    }
}

/// Loads and checks some of a bundle's graphs, all on one provider.
pub(crate) fn load(bundle: &Bundle, options: &Options, wanted: &[&str]) -> Result<Rc<Graphs>, LoadError> {
    let reference = bundle.read(check::FILE)?;
    let library = library::load()?;
    let mut passed_over: Vec<(Provider, String)> = Vec::new();
    for provider in options.provider.map_or(Provider::BEST_FIRST.into(), |provider| vec![provider]) {
        let failed = |graph: &str, problem: String| LoadError::Machine(format!("{graph}.onnx: {problem}"));
        let attempt = || {
            if provider == Provider::Cpu && bundle.manifest().needs_gpu() {
                let why = passed_over.last().map(|(_, reason)| format!(", and {reason}")).unwrap_or_default();
                return Err(bundle.error(format!(
                    "it is bf16, which needs a GPU{why}. For the CPU, export it with --precision f32"
                )));
            }
            library.prepare(provider).map_err(LoadError::Machine)?;
            let is_vla = matches!(bundle.manifest().family, Family::CofactVla(_));
            if provider == Provider::TensorRt && is_vla && options.provider.is_none() {
                return Err(LoadError::Machine("it would build an engine for each length of prompt".into()));
            }
            let sessions = wanted.iter().map(|&graph| {
                let model = bundle.read(&format!("{graph}.onnx"))?;
                let session =
                    provider.session(library, &model, options.threads).map_err(|problem| failed(graph, problem))?;
                Ok((graph.to_owned(), RefCell::new(session)))
            });
            let placement = Placement { provider, passed_over: passed_over.clone() };
            let graphs = Rc::new(Graphs { sessions: sessions.collect::<Result<_, _>>()?, placement });
            for graph in wanted {
                check::check(&graphs, graph, &reference, bundle.manifest().check_tolerance)
                    .map_err(|problem| failed(graph, problem.to_string()))?;
            }
            Ok(graphs)
        };
        match attempt() {
            Err(LoadError::Machine(reason)) => passed_over.push((provider, reason)),
            settled => return settled,
        }
    }
    let (provider, reason) = passed_over.pop().expect("a provider was tried");
    Err(match provider {
        Provider::Cpu => bundle.error(format!("{reason}. Export the bundle again")),
        _ => LoadError::Machine(format!(
            "provider {provider} cannot run {}: {reason}. Fix that, or set provider to \"auto\"",
            bundle.name()
        )),
    })
}
