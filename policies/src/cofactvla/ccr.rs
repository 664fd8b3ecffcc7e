//! Counterfactual covariance reduction: damps the directions in which image features vary more without the text.

use std::thread;

use chanter_runtime::PolicyError;
use nalgebra::DMatrix;
use serde::Serialize;

use super::{Settings, eigen};

/// The leading eigenvalues at one layer, largest first, whether or not they were large enough to be used.
#[derive(Clone, Debug, Serialize)]
pub struct Eigenvalues {
    pub layer: usize,
    pub keys: Vec<f64>,
    pub values: Vec<f64>,
}

/// Takes the covariance differences of the keys and the values, side by side and row after row, and gives in the same
/// form the two matrices that the features are to be multiplied by.
pub fn projectors(
    contrasts: &[f32],
    width: usize,
    layer: usize,
    settings: &Settings,
) -> Result<(Vec<f32>, Eigenvalues), PolicyError> {
    if !contrasts.iter().all(|value| value.is_finite()) {
        return Err(format!("the keys or values of layer {layer} are not finite").into());
    }
    let solve = |side: usize| {
        let at = |row: usize, column: usize| f64::from(contrasts[(2 * row + side) * width + column]);
        let contrast = DMatrix::from_fn(width, width, |row, column| (at(row, column) + at(column, row)) / 2.0);
        let (values, vectors) = eigen::leading(&contrast, settings.ccr_k);
        let used = vectors.columns(0, values.iter().filter(|value| **value > settings.ccr_eps.into()).count());
        // Fresh memory of this size would cost more than the product.
        let mut projector = contrast;
        projector.fill_with_identity();
        projector.gemm(-f64::from(settings.ccr_beta), &used, &used.transpose(), 1.0);
        (values, projector)
    };
    let ((keys, for_keys), (values, for_values)) = thread::scope(|scope| {
        let values = scope.spawn(|| solve(1));
        (solve(0), values.join().expect("a finite matrix has eigenvalues"))
    });
    // Both are symmetric, so a column serves as a row.
    let rows = for_keys.as_slice().chunks(width).zip(for_values.as_slice().chunks(width));
    let both = rows.flat_map(|(left, right)| left.iter().chain(right)).map(|value| *value as f32);
    Ok((both.collect(), Eigenvalues { layer, keys, values }))
}
