//! A node that is being run: its tensors as the kernels take them, and the ways to launch its kernel.

use std::ffi::c_void;
use std::ptr::null_mut;

use ort::operator::{ComputeContext, KernelContext};
use ort::value::{DynTensorValueType, TensorElementType};
use ort::{Error, Result};

use crate::engine::cuda::{Argument, Kernel};

/// The numbers that one thread works on.
pub const PACK: u32 = 8;
const WARP: u32 = 32;
/// Only `Shares` takes a row of more packs than this. `cuda_nodes.py` leaves any others to ONNX Runtime.
const MAX_ROW_THREADS: u32 = 512;
const THREADS: u32 = 256;

/// Those of all the operators. One that a node leaves out is zero.
pub struct Attributes {
    /// For each input, the first of the columns that are used, and their number. This stands in for a `Split`.
    first_columns: Vec<i64>,
    widths: Vec<i64>,
    pub centred: i32,
    pub epsilon: f32,
    pub second_epsilon: f32,
    /// 0 for none, 1 for the exact GELU and 2 for its approximation by tanh.
    pub gelu: i32,
    pub head_width: u32,
    pub scale: f32,
}

impl Attributes {
    pub fn read(context: &KernelContext) -> Self {
        let whole = |name| context.get::<i64>(name).unwrap_or_default();
        let number = |name| context.get::<f32>(name).unwrap_or_default();
        Self {
            first_columns: context.get("first_columns").unwrap_or_default(),
            widths: context.get("widths").unwrap_or_default(),
            centred: whole("centred") as i32,
            epsilon: number("epsilon"),
            second_epsilon: number("second_epsilon"),
            gelu: whole("gelu") as i32,
            head_width: whole("head_width") as u32,
            scale: number("scale"),
        }
    }
}

/// As `Rows` in `kernels.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    pub data: *mut c_void,
    count: u32,
    width: u32,
    stride: u32,
}

/// A tensor on the GPU, or some of its columns. An absent one has no rows and no columns.
pub struct View {
    pub rows: Rows,
    pub shape: Vec<i64>,
    pub element: TensorElementType,
}

impl View {
    fn absent() -> Self {
        let rows = Rows { data: null_mut(), count: 0, width: 0, stride: 0 };
        Self { rows, shape: Vec::new(), element: TensorElementType::Undefined }
    }

    fn whole(data: *mut c_void, shape: &[i64], element: TensorElementType) -> Result<Self> {
        let length: i64 = shape.iter().product();
        // The kernels count in 32 bits.
        require((1..=i32::MAX.into()).contains(&length) && !shape.is_empty(), "a tensor is empty or too large")?;
        let width = shape[shape.len() - 1] as u32;
        require(element == TensorElementType::Int64 || width.is_multiple_of(PACK), "a row is not whole packs")?;
        let rows = Rows { data, count: length as u32 / width, width, stride: width };
        Ok(Self { rows, shape: shape.into(), element })
    }

    fn columns(mut self, first: u32, width: u32) -> Result<Self> {
        let is_inside = first.checked_add(width).is_some_and(|end| end <= self.width());
        let is_aligned = first.is_multiple_of(PACK) && width.is_multiple_of(PACK);
        require(is_inside && is_aligned, "columns are not whole packs of their tensor")?;
        let bytes = self.element.byte_size(first as usize).expect("it holds numbers");
        self.rows = Rows { data: self.rows.data.wrapping_byte_add(bytes), width, ..self.rows };
        *self.shape.last_mut().expect("it has columns") = width.into();
        Ok(self)
    }

    pub fn count(&self) -> u32 {
        self.rows.count
    }

    pub fn width(&self) -> u32 {
        self.rows.width
    }

    /// Whether its rows follow each other with no gap.
    pub fn is_whole(&self) -> bool {
        self.rows.width == self.rows.stride
    }
}

pub struct Node<'a> {
    pub context: &'a ComputeContext,
    pub attributes: &'a Attributes,
    pub kernel: Kernel,
}

impl Node<'_> {
    pub fn inputs<const COUNT: usize>(&self) -> Result<[View; COUNT]> {
        let views = (0..COUNT).map(|index| self.input(index)).collect::<Result<Vec<_>>>()?;
        Ok(views.try_into().unwrap_or_else(|_| unreachable!("there is one for each index")))
    }

    fn input(&self, index: usize) -> Result<View> {
        let given = if index < self.context.num_inputs()? { self.context.input(index)? } else { None };
        let Some(value) = given else { return Ok(View::absent()) };
        let tensor = value.downcast::<DynTensorValueType>()?;
        let view = View::whole(tensor.data_ptr().cast_mut(), tensor.shape(), *tensor.data_type())?;
        match self.attributes.first_columns.get(index).zip(self.attributes.widths.get(index)) {
            Some((&first, &width)) if width > 0 => view.columns(first as u32, width as u32),
            _ => Ok(view),
        }
    }

    pub fn output(&self, index: usize, shape: &[i64]) -> Result<View> {
        let wanted = if index < self.context.num_outputs()? { self.context.output(index, shape)? } else { None };
        let Some(value) = wanted else { return Ok(View::absent()) };
        let tensor = value.downcast::<DynTensorValueType>()?;
        View::whole(tensor.data_ptr().cast_mut(), shape, *tensor.data_type())
    }

    /// Launches the kernel with a block for each row of `result`.
    ///
    /// # Safety
    /// The arguments must be those of the kernel in `kernels.cu`.
    pub unsafe fn launch_by_row(&self, result: &View, arguments: &[&dyn Argument]) -> Result<()> {
        let threads = (result.width() / PACK).next_multiple_of(WARP).min(MAX_ROW_THREADS);
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.kernel.launch(self.stream()?, result.count(), threads, arguments) }
    }

    /// Launches the kernel with a thread for each pack of these results.
    ///
    /// # Safety
    /// The arguments must be those of the kernel in `kernels.cu`.
    pub unsafe fn launch_by_pack(&self, results: &[&View], arguments: &[&dyn Argument]) -> Result<()> {
        let packs: u32 = results.iter().map(|result| result.count() * result.width() / PACK).sum();
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.kernel.launch(self.stream()?, packs.div_ceil(THREADS), THREADS, arguments) }
    }

    fn stream(&self) -> Result<*mut c_void> {
        Ok(self.context.stream()?.ok_or_else(|| Error::new("a node has no CUDA stream"))?.as_ptr())
    }
}

impl Argument for View {
    fn address(&self) -> *const c_void {
        (&raw const self.rows).cast()
    }
}

/// The exporter writes no node that fails these, so the bundle is not as it was exported.
pub fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(format!("{otherwise}. Export the bundle again"))) }
}
