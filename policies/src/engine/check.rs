//! The load-time proof that a graph, on this provider, gives what PyTorch gave.

use std::error::Error;
use std::rc::Rc;

use ort::value::{Outlet, ValueType};
use safetensors::{Dtype, SafeTensors};

use super::{Graphs, Provider, Workspace};
use crate::tensors::floats;

/// Holds one input for each graph and PyTorch's output for it, as `<graph>.<name>`.
pub const FILE: &str = "check.safetensors";

pub fn check(graphs: &Rc<Graphs>, graph: &str, reference: &[u8], tolerance: f32) -> Result<(), Box<dyn Error>> {
    let reference = SafeTensors::deserialize(reference).map_err(|error| format!("{FILE}: {error}"))?;
    let mut sizes = Vec::new();
    let mut stored = |outlet: &Outlet| {
        let name = outlet.name();
        let tensor = reference.tensor(&format!("{graph}.{name}")).ok().filter(|tensor| tensor.dtype() == Dtype::F32);
        let tensor = tensor.ok_or_else(|| format!("{FILE} has no {name}"))?;
        if let ValueType::Tensor { dimension_symbols, .. } = outlet.dtype() {
            sizes.extend(dimension_symbols.iter().cloned().zip(tensor.shape().iter().copied()));
        }
        Ok::<_, String>((name.to_owned(), floats(tensor.data())))
    };
    let session = graphs.sessions[graph].borrow();
    let inputs = session.inputs().iter().map(&mut stored).collect::<Result<Vec<_>, _>>()?;
    let outputs = session.outputs().iter().map(&mut stored).collect::<Result<Vec<_>, _>>()?;
    drop(session);

    let mut workspace = Workspace::new(graphs.clone(), sizes)?;
    let call = workspace.bind(graph)?;
    // Capturing on other inputs first proves that a captured graph reads the new ones.
    if graphs.placement.provider != Provider::Cpu {
        inputs.iter().try_for_each(|(name, values)| workspace.write(name, &vec![0.0; values.len()]))?;
        (0..workspace.warm_up_runs()).try_for_each(|_| workspace.run(call))?;
    }
    inputs.iter().try_for_each(|(name, values)| workspace.write(name, values))?;
    workspace.run(call)?;

    for (name, expected) in outputs {
        let allowed = tolerance * expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
        let errors = workspace.read(&name)?.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        if let Some(error) = errors.max_by(f32::total_cmp).filter(|error| error.is_nan() || *error > allowed) {
            return Err(format!("its {name} differs from PyTorch's by {error:.1e} (limit {allowed:.1e})").into());
        }
    }
    Ok(())
}
