//! The algebraically largest eigenpairs of a symmetric matrix, by the Lanczos method.
//!
//! CCR wants four of 256, four times a chunk. A full solve would take longer than the rest of the chunk on a GPU.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Of a pair's residual, as a share of the matrix's norm. The matrix itself is only known to f32.
const TOLERANCE: f64 = 1e-8;
/// The sums that a product keeps apart, so that they fill the vector registers.
const LANES: usize = 16;

/// Values, largest first, and their vectors as columns. `matrix` must be finite.
pub fn leading(matrix: &DMatrix<f64>, count: usize) -> (Vec<f64>, DMatrix<f64>) {
    let (size, negligible) = (matrix.nrows(), TOLERANCE * matrix.norm());
    let (count, mut random) = (count.min(size), Pcg64::seed_from_u64(0));
    let (mut basis, mut projected) = (DMatrix::zeros(size, size), DMatrix::zeros(size, size));
    let (mut next, mut check_at) = (DVector::zeros(size), 8 * count + 16);

    for known in 1..=size {
        // At the start, and whenever the basis has closed on itself, go on in a new direction.
        if next.norm() <= negligible {
            next = DVector::from_fn(size, |_, _| random.random_range(-1.0..1.0));
            remove_known(&mut next, &basis, known - 1);
        }
        basis.set_column(known - 1, &next.normalize());
        // The matrix is symmetric, so its columns serve as its rows.
        next = products(matrix.as_slice(), basis.column(known - 1).as_slice()).into();
        let along = remove_known(&mut next, &basis, known);
        projected.view_mut((known - 1, 0), (1, known)).tr_copy_from(&along);

        if known == check_at || known == size {
            let small = projected.view((0, 0), (known, known)).symmetric_eigen();
            let mut order: Vec<_> = (0..known).collect();
            order.sort_by(|a, b| small.eigenvalues[*b].total_cmp(&small.eigenvalues[*a]));
            let chosen = small.eigenvectors.select_columns(&order[..count]);
            if known == size || chosen.row(known - 1).amax() * next.norm() <= negligible {
                let values = order[..count].iter().map(|index| small.eigenvalues[*index]).collect();
                return (values, basis.columns(0, known) * chosen);
            }
            check_at += check_at / 2;
        }
    }
    unreachable!("a whole basis is exact")
}

/// Takes the first `known` columns of `basis` out of `vector`, twice against rounding, and returns how much of each.
fn remove_known(vector: &mut DVector<f64>, basis: &DMatrix<f64>, known: usize) -> DVector<f64> {
    let (columns, mut removed) = (&basis.as_slice()[..known * basis.nrows()], DVector::zeros(known));
    for _ in 0..2 {
        let along = products(columns, vector.as_slice());
        subtract(vector.as_mut_slice(), columns, &along);
        removed += DVector::from(along);
    }
    removed
}

/// Of `vector` with each of the columns, which lie end to end.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn products(columns: &[f64], vector: &[f64]) -> Vec<f64> {
    let (groups, rest) = vector.as_chunks::<LANES>();
    let mut products = Vec::with_capacity(columns.len() / vector.len());
    for column in columns.chunks_exact(vector.len()) {
        let (column_groups, column_rest) = column.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        for (left, right) in column_groups.iter().zip(groups) {
            sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
        }
        products.push(column_rest.iter().zip(rest).map(|(left, right)| left * right).chain(sums).sum());
    }
    products
}

/// Takes from `vector` so much of each of the columns, which lie end to end.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn subtract(vector: &mut [f64], columns: &[f64], amounts: &[f64]) {
    for (column, amount) in columns.chunks_exact(vector.len()).zip(amounts) {
        vector.iter_mut().zip(column).for_each(|(value, part)| *value -= amount * part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_full_solve_on_indefinite_low_rank_and_empty_matrices() {
        let mut random = Pcg64::seed_from_u64(1);
        let shapes = [(256, 512), (256, 3), (256, 0), (32, 64), (32, 8), (3, 5), (1, 1)];
        for (size, rows) in shapes.into_iter().cycle().take(28) {
            let [a, b] = [(); 2].map(|()| DMatrix::<f64>::from_fn(rows, size, |_, _| random.random_range(-1.0..1.0)));
            // The negative end is the larger, which misleads a power iteration.
            let matrix = a.tr_mul(&a) - b.tr_mul(&b) * 3.0;
            let mut expected: Vec<f64> = matrix.symmetric_eigenvalues().iter().copied().collect();
            expected.sort_by(|a, b| b.total_cmp(a));

            let ((values, vectors), allowed) = (leading(&matrix, random.random_range(1..=8)), 1e-7 * matrix.norm());
            assert!((vectors.tr_mul(&vectors)).is_identity(1e-9));
            for ((value, expected), vector) in values.iter().zip(expected).zip(vectors.column_iter()) {
                assert!((value - expected).abs() <= allowed, "{value} for {expected}, of {size} by {rows}");
                assert!((&matrix * vector - vector * *value).norm() <= allowed);
            }
        }
    }
}
