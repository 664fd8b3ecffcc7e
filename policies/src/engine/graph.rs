//! One ONNX graph with its inputs and outputs allocated and bound once.

use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{IoBinding, Session};
use ort::value::{Outlet, Tensor, TensorElementType};

use super::Provider;

struct Port {
    name: String,
    host: Tensor<f32>,
    /// A CUDA graph replays the addresses it captured, so this is refreshed in place and never rebound.
    device: Option<Tensor<f32>>,
}

/// Fields drop in order: the tensors must go before their allocator, and that before the session.
pub struct Graph {
    binding: IoBinding,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    _device: Option<Allocator>,
    session: Session,
}

impl Graph {
    pub(super) fn bind(session: Session, provider: Provider) -> ort::Result<Self> {
        let on_gpu = || {
            Allocator::new(
                &session,
                MemoryInfo::new(AllocationDevice::CUDA, 0, AllocatorType::Device, MemoryType::Default)?,
            )
        };
        let device = (provider != Provider::Cpu).then(on_gpu).transpose()?;
        let port = |outlet: &Outlet| {
            let (name, kind) = (outlet.name().to_owned(), outlet.dtype());
            let shape = kind
                .tensor_shape()
                .filter(|shape| {
                    kind.tensor_type() == Some(TensorElementType::Float32) && shape.iter().all(|size| *size > 0)
                })
                .ok_or_else(|| ort::Error::new(format!("{name} is {kind}, and not an f32 tensor of a fixed shape")))?;
            let host = Tensor::new(&Allocator::default(), shape.clone())?;
            let device = device.as_ref().map(|device| Tensor::new(device, shape.clone())).transpose()?;
            ort::Result::Ok(Port { name, host, device })
        };
        let inputs: Vec<Port> = session.inputs().iter().map(port).collect::<ort::Result<_>>()?;
        let mut outputs: Vec<Port> = session.outputs().iter().map(port).collect::<ort::Result<_>>()?;

        let mut binding = session.create_binding()?;
        for input in &inputs {
            binding.bind_input(&input.name, input.device.as_ref().unwrap_or(&input.host))?;
        }
        for output in &mut outputs {
            binding.bind_output(&output.name, output.device.as_mut().unwrap_or(&mut output.host))?;
        }
        Ok(Self { binding, inputs, outputs, _device: device, session })
    }

    pub fn run(&mut self) -> ort::Result<()> {
        for Port { host, device, .. } in &mut self.inputs {
            device.as_mut().map_or(Ok(()), |device| host.copy_into(device))?;
        }
        self.session.run_binding(&self.binding)?;
        for Port { host, device, .. } in &mut self.outputs {
            device.as_ref().map_or(Ok(()), |device| device.copy_into(host))?;
        }
        Ok(())
    }

    pub fn input(&mut self, index: usize) -> &mut [f32] {
        self.inputs[index].host.extract_tensor_mut().1
    }

    pub fn output(&self, index: usize) -> &[f32] {
        self.outputs[index].host.extract_tensor().1
    }

    /// The name and length of each input, and of each output.
    pub fn signature(&self) -> [Vec<(String, usize)>; 2] {
        [&self.inputs, &self.outputs]
            .map(|ports| ports.iter().map(|port| (port.name.clone(), port.host.shape().num_elements())).collect())
    }
}
