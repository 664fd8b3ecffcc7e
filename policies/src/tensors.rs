//! Numbers as safetensors stores them.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError};

pub(crate) fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

pub(crate) fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A file with one matrix.
pub fn to_safetensors(name: &str, rows: usize, values: &[f32]) -> Result<Vec<u8>, SafeTensorError> {
    safetensors::serialize(
        [(name, TensorView::new(Dtype::F32, vec![rows, values.len() / rows], &bytes(values))?)],
        None,
    )
}
