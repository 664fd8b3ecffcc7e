//! Chanter's own CUDA kernels, as operators of ONNX Runtime.
//!
//! These models' layers are small, so on a GPU much of their time goes on launching kernels and on passes over memory
//! between the matrix products. A bundle's nodes for CUDA therefore join those steps. `cuda_nodes.py` writes them.

mod compile;
mod cublas;
mod node;
mod operators;

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use ort::operator::{
    BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput, OperatorOutput,
};
use ort::value::TensorElementType;
use ort::{Error, Result};

use super::cuda::{Kernel, Module};
use crate::Precision;
use node::{Attributes, Node};
use operators::{Definition, OPERATORS, Slot};

const DOMAIN: &str = "chanter";
/// Stored bundles name it, so an operator whose meaning changes needs another.
const VERSION: u32 = 1;
const LEAST_CAPABILITY_FOR_BF16: u32 = 80;
const SOURCE: &str = include_str!("kernels.cu");

/// The operators for a bundle in this precision. Their kernels are compiled once for the process.
pub(super) fn operators(precision: Precision) -> Result<OperatorDomain> {
    static MODULES: [OnceLock<Result<Module, String>>; 2] = [const { OnceLock::new() }; 2];
    let (element, defines): (_, &[&str]) = match precision {
        Precision::F32 => (TensorElementType::Float32, &[]),
        Precision::Bf16 => (TensorElementType::Bfloat16, &["-DBF16"]),
    };
    let compile = |capability| {
        if precision == Precision::Bf16 && capability < LEAST_CAPABILITY_FOR_BF16 {
            return Err(Error::new("bf16 needs a GPU of compute capability 8.0 or later; export with --precision f32"));
        }
        compile::compile(SOURCE, defines, capability)
    };
    let module = MODULES[precision as usize].get_or_init(|| Module::load(compile).map_err(|error| error.to_string()));
    let module = module.as_ref().map_err(Error::new)?;

    let mut domain = OperatorDomain::new(DOMAIN)?;
    for definition in &OPERATORS {
        domain = domain.add(Registered { definition, element, kernel: module.kernel(definition.kernel)? })?;
    }
    Ok(domain)
}

#[derive(Clone, Copy)]
struct Registered {
    definition: &'static Definition,
    element: TensorElementType,
    kernel: Kernel,
}

impl Operator for Registered {
    type Kernel<'attr> = BoxedKernel<'attr>;

    fn name(&self) -> &str {
        self.definition.name
    }

    fn versions(&self) -> RangeInclusive<u32> {
        VERSION..=VERSION
    }

    fn execution_provider_type(&self) -> Option<&str> {
        Some("CUDAExecutionProvider")
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        self.definition.inputs.iter().map(|slot| match slot {
            Slot::Optional => OperatorInput::optional(self.element),
            _ => OperatorInput::required(slot.element(self.element)),
        })
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        self.definition.outputs.iter().map(|slot| match slot {
            Slot::Optional => OperatorOutput::optional(self.element),
            _ => OperatorOutput::required(slot.element(self.element)),
        })
    }

    fn create_kernel<'attr>(&self, context: &KernelContext<'attr>) -> Result<BoxedKernel<'attr>> {
        let (Self { definition, kernel, .. }, attributes) = (*self, Attributes::read(context));
        Ok(Box::new(move |context: &ComputeContext| {
            (definition.run)(&Node { context, attributes: &attributes, kernel })
        }))
    }
}
