//! A tensor that stays where the graphs run. A CUDA graph replays the addresses that it captured, so none ever moves.

use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::value::{DynTensor, Shape, TensorElementType};
use ort::{AsPointer, Error, Result};

use super::cuda::{Memory, Stream};

pub struct Tensor {
    pub(super) value: DynTensor,
    gpu: Option<OnGpu>,
}

struct OnGpu {
    memory: Memory,
    /// The host's copy. Only tensors that the host reads or writes get one.
    pinned: Option<Memory>,
    /// The stream's count of waits when the host's copy was last sent.
    sent_at: Option<u64>,
    stream: Rc<Stream>,
}

impl Tensor {
    /// It holds zeros, on the GPU if there is a stream.
    pub(super) fn new(element: TensorElementType, shape: Shape, stream: Option<&Rc<Stream>>) -> Result<Self> {
        let Some(stream) = stream else {
            return Ok(Self { value: DynTensor::new(&Allocator::default(), element, shape)?, gpu: None });
        };
        let bytes = element.byte_size(shape.num_elements()).ok_or_else(|| Error::new("a tensor holds no numbers"))?;
        let (memory, mut value) = (stream.allocate(bytes)?, null_mut());
        let place = MemoryInfo::new(AllocationDevice::CUDA, 0, AllocatorType::Device, MemoryType::Default)?;
        // SAFETY: the block has the size of this shape and type, and is freed after the value. The value does not own
        // the block, so the allocator that `from_ptr` asks for is never used.
        let value = unsafe {
            let create = ort::api().CreateTensorWithDataAsOrtValue;
            let status =
                create(place.ptr(), memory.address, bytes, shape.as_ptr(), shape.len(), element.into(), &mut value);
            Error::result_from_status(status)?;
            DynTensor::from_ptr(NonNull::new(value).expect("it has been made"), Some(&Allocator::default()))
        };
        Ok(Self { value, gpu: Some(OnGpu { memory, pinned: None, sent_at: None, stream: stream.clone() }) })
    }

    pub(super) fn length(&self) -> usize {
        self.value.shape().num_elements()
    }

    /// On a GPU this returns before the numbers have arrived. Whatever runs next waits for them.
    pub(super) fn fill<E: From<Error>>(&mut self, write: impl FnOnce(&mut [f32]) -> Result<(), E>) -> Result<(), E> {
        self.require_f32()?;
        let Some(gpu) = &mut self.gpu else { return write(self.value.try_extract_tensor_mut()?.1) };
        if gpu.sent_at == Some(gpu.stream.waits()) {
            gpu.stream.wait()?;
        }
        write(gpu.on_host()?)?;
        gpu.sent_at = Some(gpu.stream.waits());
        Ok(gpu.stream.copy(gpu.pinned.as_ref().expect("it has just been written"), &gpu.memory)?)
    }

    /// On a GPU this is where the host waits for the graphs that it has started.
    pub(super) fn read(&mut self) -> Result<&[f32]> {
        self.require_f32()?;
        let Some(gpu) = &mut self.gpu else { return Ok(self.value.try_extract_tensor()?.1) };
        gpu.pin()?;
        gpu.stream.copy(&gpu.memory, gpu.pinned.as_ref().expect("it has just been made"))?;
        gpu.stream.wait()?;
        Ok(gpu.on_host()?)
    }

    /// The numbers do not pass through the host.
    pub(super) fn copy_from(&mut self, other: &Self) -> Result<()> {
        if (self.value.data_type(), self.length()) != (other.value.data_type(), other.length()) {
            return Err(Error::new(format!("{} cannot hold {}", self.value.dtype(), other.value.dtype())));
        }
        if let Some((own, other)) = self.gpu.as_ref().zip(other.gpu.as_ref()) {
            return own.stream.copy(&other.memory, &own.memory);
        }
        self.value.try_extract_tensor_mut::<f32>()?.1.copy_from_slice(other.value.try_extract_tensor()?.1);
        Ok(())
    }

    pub(super) fn duplicate(&self) -> Result<Self> {
        let stream = self.gpu.as_ref().map(|gpu| &gpu.stream);
        let mut duplicate = Self::new(*self.value.data_type(), self.value.shape().clone(), stream)?;
        duplicate.copy_from(self)?;
        Ok(duplicate)
    }

    fn require_f32(&self) -> Result<()> {
        match self.value.data_type() {
            TensorElementType::Float32 => Ok(()),
            other => Err(Error::new(format!("the host reads and writes f32, and a tensor is {other}"))),
        }
    }
}

impl OnGpu {
    fn pin(&mut self) -> Result<&Memory> {
        match &mut self.pinned {
            Some(pinned) => Ok(pinned),
            none => Ok(none.insert(self.stream.allocate_pinned(self.memory.bytes)?)),
        }
    }

    /// No copy from or to it may be under way.
    fn on_host(&mut self) -> Result<&mut [f32]> {
        let pinned = self.pin()?;
        // SAFETY: the block is the host's, aligned and initialised, and lives as long as this borrow of its owner.
        Ok(unsafe { std::slice::from_raw_parts_mut(pinned.address.cast(), pinned.bytes / size_of::<f32>()) })
    }
}
