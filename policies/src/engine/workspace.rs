//! Named tensors that stay where the graphs run, and calls that are bound to them once.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{IoBinding, RunOptions};
use ort::value::{Outlet, Tensor, TensorElementType, ValueType};
use ort::{Error, Result};

use super::{Graphs, Provider};

thread_local! {
    /// A session keeps one captured CUDA graph for each of these, so no two calls may share one.
    static LAST_CAPTURE: Cell<u64> = const { Cell::new(0) };
}

struct Buffer {
    /// A CUDA graph replays the addresses it captured, so this is refreshed in place and never rebound.
    bound: Tensor<f32>,
    /// On a GPU, the host's copy. Only tensors that are read or written get one.
    staging: Option<Tensor<f32>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Call(usize);

/// One user's tensors. A graph's output and another's input are the same tensor if they have the same name.
///
/// Fields drop in order: the tensors must go before their allocator, and that before the sessions.
pub struct Workspace {
    calls: Vec<(String, IoBinding, RunOptions)>,
    buffers: HashMap<String, Buffer>,
    device: Option<Allocator>,
    graphs: Rc<Graphs>,
    /// Of the dimensions that the graphs leave free.
    sizes: HashMap<String, usize>,
}

impl Workspace {
    pub fn new(graphs: Rc<Graphs>, sizes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Result<Self> {
        let on_gpu = graphs.sessions.values().next().filter(|_| graphs.placement.provider != Provider::Cpu);
        let device = on_gpu.map(|session| {
            let memory = MemoryInfo::new(AllocationDevice::CUDA, 0, AllocatorType::Device, MemoryType::Default)?;
            Allocator::new(&session.borrow(), memory)
        });
        let sizes = sizes.into_iter().map(|(name, size)| (name.into(), size)).collect();
        Ok(Self { calls: Vec::new(), buffers: HashMap::new(), device: device.transpose()?, graphs, sizes })
    }

    pub fn bind(&mut self, graph: &str) -> Result<Call> {
        self.bind_as(graph, str::to_owned)
    }

    /// `tensor_for` names the tensor for each of the graph's inputs and outputs.
    pub fn bind_as(&mut self, graph: &str, tensor_for: impl Fn(&str) -> String) -> Result<Call> {
        let graphs = self.graphs.clone();
        let session = graphs.sessions.get(graph).ok_or_else(|| Error::new(format!("it has no {graph}.onnx")))?.borrow();
        let mut binding = session.create_binding()?;
        for input in session.inputs() {
            binding.bind_input(input.name(), self.allocate(tensor_for(input.name()), input)?)?;
        }
        for output in session.outputs() {
            binding.bind_output(output.name(), self.allocate(tensor_for(output.name()), output)?)?;
        }
        let mut options = RunOptions::new()?;
        if graphs.placement.provider == Provider::Cuda {
            LAST_CAPTURE.set(LAST_CAPTURE.get() + 1);
            options.set("gpu_graph_id", LAST_CAPTURE.get().to_string())?;
        }
        self.calls.push((graph.into(), binding, options));
        Ok(Call(self.calls.len() - 1))
    }

    fn allocate(&mut self, name: String, outlet: &Outlet) -> Result<&mut Tensor<f32>> {
        let unusable = || Error::new(format!("{name} is {}, which does not fit the manifest", outlet.dtype()));
        let ValueType::Tensor { ty: TensorElementType::Float32, shape, dimension_symbols } = outlet.dtype() else {
            return Err(unusable());
        };
        let size = |(size, symbol): (&i64, &String)| usize::try_from(*size).ok().or(self.sizes.get(symbol).copied());
        let shape: Vec<_> =
            shape.iter().zip(dimension_symbols.iter()).map(size).collect::<Option<_>>().ok_or_else(unusable)?;
        if !self.buffers.contains_key(&name) {
            let bound = Tensor::new(self.device.as_ref().unwrap_or(&Allocator::default()), &*shape)?;
            self.buffers.insert(name.clone(), Buffer { bound, staging: None });
        }
        let bound = &mut self.buffers.get_mut(&name).expect("it has just been made").bound;
        if bound.shape().iter().map(|size| *size as usize).eq(shape) { Ok(bound) } else { Err(unusable()) }
    }

    pub fn run(&mut self, call: Call) -> Result<()> {
        let (graph, binding, options) = &self.calls[call.0];
        self.graphs.sessions[graph].borrow_mut().run_binding_with_options(binding, options).map(drop)
    }

    /// The first runs allocate, and on a GPU also tune and capture.
    pub fn warm_up_runs(&self) -> usize {
        if self.device.is_some() { 3 } else { 1 }
    }

    pub fn write(&mut self, name: &str, values: &[f32]) -> Result<()> {
        self.fill(name, values.len(), |room| {
            room.copy_from_slice(values);
            Ok(())
        })
    }

    /// Writes `length` numbers in place, which spares a large input one copy.
    pub fn fill<E: From<Error>>(
        &mut self,
        name: &str,
        length: usize,
        write: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (host, device) = self.on_host(name)?;
        let room = host.extract_tensor_mut().1;
        if room.len() != length {
            return Err(
                Error::new(format!("{name} has {} numbers, and the manifest implies {length}", room.len())).into()
            );
        }
        write(room)?;
        Ok(device.map_or(Ok(()), |device| host.copy_into(device))?)
    }

    pub fn read(&mut self, name: &str) -> Result<&[f32]> {
        let (host, device) = self.on_host(name)?;
        device.map_or(Ok(()), |device| device.copy_into(&mut *host))?;
        Ok(host.extract_tensor().1)
    }

    pub fn copy(&mut self, from: &str, to: &str) -> Result<()> {
        let values = self.read(from)?.to_vec();
        self.write(to, &values)
    }

    /// The tensor as the host can reach it, and the one on the GPU that it stands for.
    fn on_host(&mut self, name: &str) -> Result<(&mut Tensor<f32>, Option<&mut Tensor<f32>>)> {
        let Buffer { bound, staging } =
            self.buffers.get_mut(name).ok_or_else(|| Error::new(format!("no graph has the tensor {name}")))?;
        if self.device.is_some() && staging.is_none() {
            *staging = Some(Tensor::new(&Allocator::default(), bound.shape().clone())?);
        }
        Ok(match staging {
            Some(staging) => (staging, Some(bound)),
            None => (bound, None),
        })
    }
}
