//! The load-time proof that a graph, on this provider, gives what PyTorch gave.

use safetensors::{Dtype, SafeTensors};

use super::Graph;

/// Holds one input for each graph and PyTorch's output for it, as `<graph>.<name>`.
pub const FILE: &str = "check.safetensors";
/// The first runs allocate, tune and capture the CUDA graph.
const WARM_UP_RUNS: usize = 3;

/// Warming up on other inputs first also proves that a captured graph reads the new ones.
pub fn warm_up_and_check(graph: &mut Graph, graph_name: &str, reference: &[u8], tolerance: f32) -> Result<(), String> {
    let reference = SafeTensors::deserialize(reference).map_err(|error| format!("{FILE}: {error}"))?;
    let stored = |(name, length): &(String, usize)| {
        let tensor = reference.tensor(&format!("{graph_name}.{name}")).ok();
        let tensor = tensor.filter(|tensor| tensor.dtype() == Dtype::F32 && tensor.data().len() == length * 4);
        let tensor = tensor.ok_or_else(|| format!("{FILE} has no {name} of {length} numbers"))?;
        Ok::<Vec<f32>, String>(tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
    };
    let [inputs, outputs] = graph.signature();

    (0..inputs.len()).for_each(|index| graph.input(index).fill(0.0));
    (0..WARM_UP_RUNS).try_for_each(|_| graph.run()).map_err(|error| error.to_string())?;
    for (index, input) in inputs.iter().enumerate() {
        graph.input(index).copy_from_slice(&stored(input)?);
    }
    graph.run().map_err(|error| error.to_string())?;

    for (index, output) in outputs.iter().enumerate() {
        let expected = stored(output)?;
        let allowed = tolerance * expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
        let errors = graph.output(index).iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        if let Some(error) = errors.max_by(f32::total_cmp).filter(|error| error.is_nan() || *error > allowed) {
            return Err(format!("its {} differs from PyTorch's by {error:.1e} (limit {allowed:.1e})", output.0));
        }
    }
    Ok(())
}
