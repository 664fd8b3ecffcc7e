//! The nearest of many vectors, by looking at all. Memory is what limits that, so each number takes one byte.

/// A query's numbers are rounded to whole ones up to this. Sums over `MAX_WIDTH` of them then fit in 32 bits.
const QUERY_LEVELS: f32 = 1023.0;
pub const MAX_WIDTH: usize = 16_384;

#[derive(Default)]
pub struct Index {
    /// A vector is its row of these, times its scale.
    pub levels: Vec<i8>,
    pub scales: Vec<f32>,
    squared_lengths: Vec<f32>,
}

fn scale_of(vector: &[f32], levels: f32) -> f32 {
    vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs() / levels))
}

impl Index {
    pub fn of(vectors: impl Iterator<Item = Vec<f32>>) -> Self {
        let (mut levels, mut scales) = (Vec::new(), Vec::new());
        for vector in vectors {
            let scale = scale_of(&vector, i8::MAX.into());
            levels.extend(vector.iter().map(|value| (value / scale).round() as i8));
            scales.push(scale);
        }
        Self::new(levels, scales)
    }

    pub fn new(levels: Vec<i8>, scales: Vec<f32>) -> Self {
        let squared = |(row, scale): (&[i8], &f32)| {
            row.iter().map(|level| i32::from(*level).pow(2)).sum::<i32>() as f32 * scale * scale
        };
        let squared_lengths = levels.chunks(levels.len() / scales.len()).zip(&scales).map(squared).collect();
        Self { levels, scales, squared_lengths }
    }

    /// The mean distance to the `count` nearest vectors. `None` if the query is NaN, or so large that it overflows.
    pub fn mean_distance(&self, query: &[f32], count: usize) -> Option<f32> {
        let scale = scale_of(query, QUERY_LEVELS);
        let levels = Vec::from_iter(query.iter().map(|value| (value / scale).round() as i16));
        let own: f32 = levels.iter().map(|level| (f32::from(*level) * scale).powi(2)).sum();
        let rows = products(&self.levels, &levels).into_iter().zip(&self.scales).zip(&self.squared_lengths);
        let mut squares = Vec::from_iter(
            rows.map(|((product, theirs), length)| own + length - 2.0 * scale * theirs * product as f32),
        );
        // Rounding and `max` both turn a NaN into zero, which would read as a familiar view.
        if !query.iter().chain(&squares).all(|value| value.is_finite()) {
            return None;
        }
        squares.select_nth_unstable_by(count - 1, f32::total_cmp);
        Some(squares[..count].iter().map(|square| square.max(0.0).sqrt()).sum::<f32>() / count as f32)
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn products(rows: &[i8], query: &[i16]) -> Vec<i32> {
    let mut products = Vec::with_capacity(rows.len() / query.len());
    for row in rows.chunks_exact(query.len()) {
        products.push(row.iter().zip(query).map(|(level, own)| i32::from(*level) * i32::from(*own)).sum());
    }
    products
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_query_that_is_nan_or_overflows_has_no_distance() {
        let index = Index::of([vec![1.0, 2.0], vec![0.0, 1.0]].into_iter());
        assert!(index.mean_distance(&[1.0, 1.0], 1).is_some());
        for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 1e25] {
            assert_eq!(index.mean_distance(&[1.0, value], 1), None, "{value}");
        }
    }

    #[test]
    fn rounding_moves_a_distance_by_under_one_per_cent_however_far_the_query() {
        let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
        for (width, reach) in [(3, 2.0), (128, 1.0), (768, 1.0), (768, 1000.0), (MAX_WIDTH, 1.0)] {
            let mut draw =
                |reach: f32| Vec::from_iter((0..width).map(|_| reach * random.random_range(-1.0..1.0f32).powi(3)));
            let (vectors, query) = (Vec::from_iter((0..100).map(|_| draw(1.0))), draw(reach));
            let distance =
                |vector: &Vec<f32>| vector.iter().zip(&query).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
            let mut exact = Vec::from_iter(vectors.iter().map(distance));
            exact.sort_by(f32::total_cmp);
            let found = Index::of(vectors.into_iter()).mean_distance(&query, 10).unwrap();
            assert!((10.0 * found / exact[..10].iter().sum::<f32>() - 1.0).abs() < 0.01, "{width}, {reach}");
        }
    }
}
