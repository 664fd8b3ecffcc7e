//! A linear probe from latent actions to real ones.

use nalgebra::DMatrix;

/// Keeps the fit defined when latent numbers depend on each other, as a share of their mean square.
const RIDGE: f64 = 1e-4;
/// An axis whose actions vary by less than this has not moved, and has no score; rad or m.
const STILL: f64 = 1e-4;

/// For each number in a real action, the share of its variance that least squares explains in rows that it was not
/// fitted on. Each fold, of latent and real actions, is predicted from the others.
pub fn probe(folds: &[Vec<(Vec<f32>, Vec<f64>)>]) -> Option<Vec<Option<f64>>> {
    let folds = folds.iter().filter(|fold| !fold.is_empty()).map(|fold| {
        let (latent, real) = (fold[0].0.len(), fold[0].1.len());
        let inputs = DMatrix::from_fn(fold.len(), latent + 1, |row, at| {
            fold[row].0.get(at).map_or(1.0, |value| f64::from(*value))
        });
        let wanted = DMatrix::from_fn(fold.len(), real, |row, at| fold[row].1[at]);
        (inputs.tr_mul(&inputs), inputs.tr_mul(&wanted), inputs, wanted)
    });
    let folds = Vec::from_iter(folds);
    let squares = folds.iter().map(|fold| fold.0.clone()).reduce(|sum, own| sum + own).filter(|_| folds.len() > 1)?;
    let products = folds.iter().map(|fold| fold.1.clone()).reduce(|sum, own| sum + own)?;
    let last = squares.nrows() - 1;
    let (count, ridge) = (squares[(last, last)], RIDGE * (squares.trace() - squares[(last, last)]) / last as f64);

    let mut sums = vec![[0.0; 2]; products.ncols()];
    for (own_squares, own_products, inputs, wanted) in &folds {
        let mut others = &squares - own_squares;
        (0..last).for_each(|at| others[(at, at)] += ridge);
        let errors = inputs * others.cholesky()?.solve(&(&products - own_products)) - wanted;
        for (axis, [missed, total]) in sums.iter_mut().enumerate() {
            *missed += errors.column(axis).norm_squared();
            *total += wanted.column(axis).add_scalar(-products[(last, axis)] / count).norm_squared();
        }
    }
    Some(
        sums.into_iter()
            .map(|[missed, total]| ((total / count).sqrt() > STILL).then(|| 1.0 - missed / total))
            .collect(),
    )
}
