//! Runs a bundle's graphs on ONNX Runtime: TensorRT, CUDA or the CPU, and never one in place of another unsaid.

mod check;
mod graph;
mod install;
mod library;
mod provider;

use serde::Serialize;

pub(crate) use graph::Graph;
pub use install::{LibrarySet, install, install_tensorrt};
pub use library::{library_path, prepare_process};
pub use provider::Provider;

use crate::{Bundle, LoadError};

#[derive(Clone, Copy, Debug, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
pub struct Placement {
    pub provider: Provider,
    pub passed_over: Vec<(Provider, String)>,
}

/// Loads, warms up and checks the named graphs, all on one provider.
pub(crate) fn load<const N: usize>(
    bundle: &Bundle,
    names: [&str; N],
    options: &Options,
) -> Result<([Graph; N], Placement), LoadError> {
    let reference = bundle.read(check::FILE)?;
    let library = library::load()?;
    let mut passed_over = Vec::new();
    for provider in options.provider.map_or(Provider::BEST_FIRST.into(), |provider| vec![provider]) {
        let attempt = || {
            library.prepare(provider).map_err(LoadError::Machine)?;
            let graphs = names.iter().map(|name| {
                let model = bundle.read(&format!("{name}.onnx"))?;
                let failed = |problem| LoadError::Machine(format!("{name}.onnx: {problem}"));
                let session = provider.session(library, &model, options.threads).map_err(failed)?;
                let mut graph = Graph::bind(session, provider).map_err(|error| failed(error.to_string()))?;
                check::warm_up_and_check(&mut graph, name, &reference, bundle.manifest().check_tolerance)
                    .map_err(failed)?;
                Ok(graph)
            });
            graphs.collect::<Result<Vec<_>, _>>()
        };
        match attempt() {
            Ok(graphs) => {
                let graphs = graphs.try_into().ok().expect("there is a graph for each name");
                return Ok((graphs, Placement { provider, passed_over }));
            }
            Err(LoadError::Machine(reason)) => passed_over.push((provider, reason)),
            Err(error) => return Err(error),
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
