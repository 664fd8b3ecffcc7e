//! Runs a bundle's graphs on ONNX Runtime: TensorRT, CUDA or the CPU, and never one in place of another unsaid.
//!
//! [`Graphs`] holds a bundle's sessions and tensors on one provider. A model binds the graphs that it needs in a
//! [`Workspace`], and passes a [`Check`] before it is used.

mod check;
mod cuda;
mod graphs;
mod install;
mod kernels;
mod library;
mod provider;
mod tensor;
mod workspace;

use std::rc::Rc;

use chanter_runtime::PolicyError;
use serde::{Deserialize, Serialize};

pub(crate) use check::Check;
pub use check::{ArmDifference, Difference};
pub(crate) use graphs::{Call, Graphs, Use};
pub use install::{LibrarySet, install, install_tensorrt};
pub use library::{library_path, prepare_process};
pub use provider::Provider;
pub(crate) use tensor::Tensor;
pub(crate) use workspace::Workspace;

use crate::{Bundle, LoadError, Precision};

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

/// Which provider runs a model's graphs, all of each, why no better one does, and how well it does so.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub provider: Provider,
    pub passed_over: Vec<(Provider, String)>,
    /// Whether the machine has an NVIDIA driver, so that a provider was passed over for a fault.
    pub has_gpu: bool,
    pub check: Difference,
}

impl Placement {
    pub fn is_cpu(&self) -> bool {
        self.provider == Provider::Cpu
    }

    /// For people: the providers that were passed over, and why. `None` if the first choice runs.
    pub fn why_no_better(&self) -> Option<String> {
        explain(&self.passed_over).map(|why| format!("not {why}"))
    }
}

fn explain(passed_over: &[(Provider, String)]) -> Option<String> {
    let ((_, first), others) = passed_over.split_first()?;
    if others.iter().all(|(_, reason)| reason == first) {
        let providers = Vec::from_iter(passed_over.iter().map(|(provider, _)| provider.to_string()));
        return Some(format!("{}: {first}", providers.join(" or ")));
    }
    let reasons = passed_over.iter().map(|(provider, reason)| format!("{provider}: {reason}"));
    Some(Vec::from_iter(reasons).join("; nor on "))
}

/// Binds a model's graphs, and checks them.
pub(crate) trait Build<T>: Fn(&Rc<Graphs>, &mut Check) -> Result<T, PolicyError> {}

impl<T, F: Fn(&Rc<Graphs>, &mut Check) -> Result<T, PolicyError>> Build<T> for F {}

/// A bundle on the provider that its first model passed its check on. Later models stay on that provider, so that a
/// study compares their settings and not their providers.
pub(crate) struct Placed {
    graphs: Rc<Graphs>,
    passed_over: Vec<(Provider, String)>,
}

impl Placed {
    /// Builds a model on the best provider that runs it.
    pub fn choose<T>(
        bundle: &Bundle,
        options: &Options,
        build: &impl Build<T>,
    ) -> Result<(Self, (T, Placement)), LoadError> {
        let library = library::load()?;
        let mut passed_over: Vec<(Provider, String)> = Vec::new();
        for provider in options.provider.map_or(Provider::BEST_FIRST.into(), |provider| vec![provider]) {
            // ONNX Runtime has no bf16 products on the CPU.
            if provider == Provider::Cpu && bundle.manifest().precision == Precision::Bf16 {
                let why = explain(&passed_over).map(|why| format!(", but it cannot run on {why}")).unwrap_or_default();
                let problem =
                    format!("it is bf16, which needs a GPU{why}. Export it with --precision f32, which runs anywhere");
                return Err(bundle.error(problem));
            }
            let attempt = Graphs::new(library, bundle, provider, options.threads).and_then(|graphs| {
                let placed = Self { graphs: Rc::new(graphs), passed_over: passed_over.clone() };
                placed.try_to_build(build).map(|built| (placed, built))
            });
            match attempt {
                Ok(chosen) => return Ok(chosen),
                Err(error) if error.is::<LoadError>() || options.provider.is_some() || provider == Provider::Cpu => {
                    return Err(failure(bundle, provider, error, "Fix that, or set provider to \"auto\""));
                }
                Err(error) => passed_over.push((provider, one_line(&error))),
            }
        }
        unreachable!("the last provider that is tried gives the result")
    }

    pub fn build<T>(&self, build: &impl Build<T>) -> Result<(T, Placement), LoadError> {
        let advice = "Other policies on this bundle run there. Fix that, or give them all another provider";
        self.try_to_build(build).map_err(|error| failure(&self.graphs.bundle, self.graphs.provider, error, advice))
    }

    fn try_to_build<T>(&self, build: &impl Build<T>) -> Result<(T, Placement), PolicyError> {
        let mut check = Check::new(&self.graphs)?;
        let model = build(&self.graphs, &mut check)?;
        let (provider, passed_over) = (self.graphs.provider, self.passed_over.clone());
        Ok((model, Placement { provider, passed_over, has_gpu: library::has_gpu(), check: check.difference }))
    }
}

/// ONNX Runtime's messages have line breaks in them and after them.
fn one_line(error: &PolicyError) -> String {
    Vec::from_iter(error.to_string().split_whitespace()).join(" ")
}

/// What fails on the CPU is the bundle's fault. What fails on a GPU is taken to be the machine's.
fn failure(bundle: &Bundle, provider: Provider, error: PolicyError, advice: &str) -> LoadError {
    match error.downcast::<LoadError>() {
        Ok(error) => *error,
        Err(error) if provider == Provider::Cpu => {
            bundle.error(format!("{}. Export the bundle again", one_line(&error)))
        }
        Err(error) => LoadError::Machine(format!(
            "provider {provider} cannot run {}: {}. {advice}",
            bundle.name(),
            one_line(&error)
        )),
    }
}
