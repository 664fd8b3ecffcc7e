//! One bundle's sessions and tensors on one provider, which all the policies on that bundle share.
//!
//! A graph is bound once for each set of sizes, to tensors that are found by name and shape. So one graph's output is
//! another's input, a CUDA graph is captured once however many policies come and go, and TensorRT, which keeps one CUDA
//! graph for a session, never meets other addresses. The policies take turns on one thread, and each writes all of its
//! inputs for every answer.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use chanter_runtime::PolicyError;
use ort::session::{IoBinding, RunOptions, Session};
use ort::value::{Outlet, Shape, ValueType};

use super::cuda::Stream;
use super::kernels;
use super::library::Library;
use super::provider::{Provider, SessionSetup};
use super::tensor::Tensor;
use crate::Bundle;
use crate::bundle::Nodes;

/// A session never frees a captured graph or an engine, so there is a limit on them. A policy needs about ten.
const MAX_GPU_CALLS: usize = 512;

/// The value of each dimension that a graph leaves free.
pub type Sizes = BTreeMap<&'static str, usize>;

pub(super) type SharedTensor = Rc<RefCell<Tensor>>;

type ByGraphAndSizes<T> = RefCell<HashMap<(String, Sizes), Rc<T>>>;

/// How often a graph will be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// For every answer, so a GPU captures it as a CUDA graph.
    Repeated,
    AtLoad,
}

/// A graph that is bound to its tensors. Fields drop in order, and a session must go before its stream.
pub struct Call {
    pub(super) graph: String,
    binding: IoBinding,
    options: RunOptions,
    session: Rc<RefCell<Session>>,
    pub(super) inputs: Vec<(String, SharedTensor)>,
    pub(super) outputs: Vec<(String, SharedTensor)>,
}

impl Call {
    /// On a GPU this only starts the work. Reading a tensor waits for it.
    pub fn run(&self) -> ort::Result<()> {
        self.session.borrow_mut().run_binding_with_options(&self.binding, &self.options).map(drop)
    }
}

pub struct Graphs {
    calls: ByGraphAndSizes<Call>,
    sessions: ByGraphAndSizes<RefCell<Session>>,
    tensors: RefCell<HashMap<(String, Vec<i64>), SharedTensor>>,
    stream: Option<Rc<Stream>>,
    library: &'static Library,
    threads: usize,
    pub bundle: Bundle,
    pub(super) provider: Provider,
}

impl Graphs {
    pub(super) fn new(
        library: &'static Library,
        bundle: &Bundle,
        provider: Provider,
        threads: usize,
    ) -> Result<Self, PolicyError> {
        library.prepare(provider)?;
        let stream = (provider != Provider::Cpu).then(Stream::new).transpose()?.map(Rc::new);
        let (calls, sessions, tensors) = Default::default();
        Ok(Self { calls, sessions, tensors, stream, library, threads, bundle: bundle.clone(), provider })
    }

    pub(super) fn call(&self, graph: &str, sizes: &Sizes, usage: Use) -> Result<Rc<Call>, PolicyError> {
        let key = (graph.to_owned(), sizes.clone());
        if let Some(call) = self.calls.borrow().get(&key) {
            return Ok(call.clone());
        }
        let number = self.calls.borrow().len() + 1;
        if self.stream.is_some() && number > MAX_GPU_CALLS {
            return Err(format!("its graphs have been set up for {MAX_GPU_CALLS} sizes already; start afresh").into());
        }
        let session = self.session(graph, sizes, usage)?;
        let tensors_of = |outlets: &[Outlet]| -> Result<Vec<_>, PolicyError> {
            outlets.iter().map(|outlet| Ok((outlet.name().to_owned(), self.tensor(outlet, sizes)?))).collect()
        };
        let (inputs, outputs) = (tensors_of(session.borrow().inputs())?, tensors_of(session.borrow().outputs())?);

        let mut binding = session.borrow().create_binding()?;
        for (name, tensor) in &inputs {
            binding.bind_input(name, &tensor.borrow().value)?;
        }
        for (name, tensor) in &outputs {
            binding.bind_output(name, &mut tensor.borrow_mut().value)?;
        }
        let mut options = RunOptions::new()?;
        if self.stream.is_some() {
            options.disable_device_sync()?;
        }
        if self.provider == Provider::Cuda {
            // A session keeps one captured graph for each of these.
            options.set("gpu_graph_id", number.to_string())?;
        }
        let call = Rc::new(Call { graph: graph.into(), binding, options, session, inputs, outputs });
        self.calls.borrow_mut().insert(key, call.clone());
        Ok(call)
    }

    /// TensorRT builds an engine for fixed sizes. The other providers serve all sizes from one copy of the weights.
    fn session(&self, graph: &str, sizes: &Sizes, usage: Use) -> Result<Rc<RefCell<Session>>, PolicyError> {
        let is_tensorrt = self.provider == Provider::TensorRt;
        let key = (graph.to_owned(), if is_tensorrt { sizes.clone() } else { Sizes::new() });
        if let Some(session) = self.sessions.borrow().get(&key) {
            return Ok(session.clone());
        }
        let nodes = match self.provider {
            Provider::Cuda => Nodes::Cuda,
            Provider::Cpu if self.library.counts_keys() => Nodes::Standard,
            // These nodes have masks in place of the counts of keys.
            Provider::Cpu | Provider::TensorRt => Nodes::TensorRt,
        };
        let model = self.bundle.graph(graph, nodes)?;
        let has_own_kernels = nodes == Nodes::Cuda && self.bundle.has_nodes(graph, nodes);
        let operators = has_own_kernels.then(|| kernels::operators(self.bundle.manifest().precision)).transpose()?;
        let (threads, stream) = (self.threads, self.stream.as_deref());
        let setup = SessionSetup { threads, sizes: &key.1, usage, stream, operators };
        let session = self.provider.session(self.library, &model, setup);
        let session = Rc::new(RefCell::new(session.map_err(|problem| format!("{graph}.onnx: {problem}"))?));
        self.sessions.borrow_mut().insert(key, session.clone());
        Ok(session)
    }

    fn tensor(&self, outlet: &Outlet, sizes: &Sizes) -> Result<SharedTensor, PolicyError> {
        let unusable = || format!("{} is {}, which does not fit the manifest", outlet.name(), outlet.dtype());
        let ValueType::Tensor { ty: element, shape, dimension_symbols } = outlet.dtype() else {
            return Err(unusable().into());
        };
        let size = |(size, symbol): (&i64, &String)| match size {
            0.. => Some(*size),
            _ => sizes.get(symbol.as_str()).map(|size| *size as i64),
        };
        let shape: Vec<_> =
            shape.iter().zip(dimension_symbols.iter()).map(size).collect::<Option<_>>().ok_or_else(unusable)?;
        let key = (outlet.name().to_owned(), shape);
        if let Some(tensor) = self.tensors.borrow().get(&key) {
            return Ok(tensor.clone());
        }
        let tensor = Rc::new(RefCell::new(Tensor::new(*element, Shape::new(key.1.clone()), self.stream.as_ref())?));
        self.tensors.borrow_mut().insert(key, tensor.clone());
        Ok(tensor)
    }
}
