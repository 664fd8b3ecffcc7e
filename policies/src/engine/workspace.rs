//! A model's view of a bundle's graphs: those that it runs, at its sizes, and their tensors by name.

use std::collections::HashMap;
use std::rc::Rc;

use chanter_runtime::PolicyError;
use ort::{Error, Result};

use super::graphs::{Call, Graphs, SharedTensor, Sizes, Use};
use super::tensor::Tensor;

/// Other policies on the bundle use the same tensors, so what is written here lasts for one answer only.
pub struct Workspace {
    tensors: HashMap<String, SharedTensor>,
    sizes: Sizes,
    graphs: Rc<Graphs>,
}

impl Workspace {
    pub fn new(graphs: &Rc<Graphs>, sizes: impl IntoIterator<Item = (&'static str, usize)>) -> Self {
        Self { tensors: HashMap::new(), sizes: sizes.into_iter().collect(), graphs: graphs.clone() }
    }

    /// Loads the graph, unless another model has.
    pub fn bind(&mut self, graph: &str) -> Result<Rc<Call>, PolicyError> {
        self.bind_for(graph, Use::Repeated)
    }

    pub fn bind_for(&mut self, graph: &str, usage: Use) -> Result<Rc<Call>, PolicyError> {
        let call = self.graphs.call(graph, &self.sizes, usage)?;
        for (name, tensor) in call.inputs.iter().chain(&call.outputs) {
            if !Rc::ptr_eq(self.tensors.entry(name.clone()).or_insert_with(|| tensor.clone()), tensor) {
                return Err(format!("its graphs disagree on the shape of {name}").into());
            }
        }
        Ok(call)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn write(&mut self, name: &str, values: &[f32]) -> Result<()> {
        self.fill(name, values.len(), |room| {
            room.copy_from_slice(values);
            Ok(())
        })
    }

    /// Writes all `length` numbers in place, which spares a large input one copy.
    pub fn fill<E: From<Error>>(
        &mut self,
        name: &str,
        length: usize,
        write: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut tensor = self.tensor(name)?.borrow_mut();
        if tensor.length() != length {
            let problem = format!("{name} has {} numbers, and the manifest implies {length}", tensor.length());
            return Err(Error::new(problem).into());
        }
        tensor.fill(write)
    }

    pub fn read(&mut self, name: &str) -> Result<Vec<f32>> {
        Ok(self.tensor(name)?.borrow_mut().read()?.to_vec())
    }

    pub fn copy(&mut self, from: &str, to: &str) -> Result<()> {
        self.tensor(to)?.borrow_mut().copy_from(&self.tensor(from)?.borrow())
    }

    /// A copy that is the caller's own, and stays on the device.
    pub fn save(&self, name: &str) -> Result<Tensor> {
        self.tensor(name)?.borrow().duplicate()
    }

    pub fn restore(&mut self, name: &str, saved: &Tensor) -> Result<()> {
        self.tensor(name)?.borrow_mut().copy_from(saved)
    }

    fn tensor(&self, name: &str) -> Result<&SharedTensor> {
        self.tensors.get(name).ok_or_else(|| Error::new(format!("no graph has the tensor {name}")))
    }
}
