//! Exact statistics of columns that need not fit in memory.

use chanter_runtime::Image;

const QUANTILES: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];
/// LeRobot's names, in the order of [`Statistics`].
pub const NAMES: [&str; 9] = ["min", "max", "mean", "std", "q01", "q10", "q50", "q90", "q99"];
pub type Statistics = [f64; NAMES.len()];

/// The places in sorted order of the least, the greatest, and the two values on either side of each quantile.
fn ranks(count: u64) -> Vec<u64> {
    let sides = QUANTILES.iter().flat_map(|quantile| {
        let place = quantile * (count - 1) as f64;
        [place.floor() as u64, place.ceil() as u64]
    });
    [0, count - 1].into_iter().chain(sides).collect()
}

/// Quantiles are interpolated as NumPy's are.
fn assemble(count: u64, ranked: &[f64], mean: f64, variance: f64) -> Statistics {
    let quantile = |index: usize| {
        let (below, above) = (ranked[2 + 2 * index], ranked[3 + 2 * index]);
        below + (above - below) * (QUANTILES[index] * (count - 1) as f64).fract()
    };
    std::array::from_fn(|index| {
        [ranked[0], ranked[1], mean, variance.sqrt()].get(index).copied().unwrap_or_else(|| quantile(index - 4))
    })
}

/// The bucket that holds `rank`, and the rank within it.
fn locate(counts: &[u64; 256], mut rank: u64) -> (usize, u64) {
    let bucket = counts.iter().position(|count| rank.checked_sub(*count).map(|rest| rank = rest).is_none());
    (bucket.expect("the rank is below the total"), rank)
}

/// `rows` shows each row in turn, and is called four times: each pass finds one more byte of the wanted values.
pub fn of_columns<E>(
    width: usize,
    count: u64,
    mut rows: impl FnMut(&mut dyn FnMut(&[f32])) -> Result<(), E>,
) -> Result<Vec<Statistics>, E> {
    // Keys are in the same order as the numbers.
    let key = |value: f32| if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | 1 << 31 };
    let number = |key: u32| f64::from(f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key }));
    let sought: Vec<(u64, u64)> = ranks(count).into_iter().map(|rank| (0, rank)).collect();
    let (mut sought, mut means, mut variances) = (vec![sought; width], vec![0.0; width], vec![0.0; width]);

    for shift in [24, 16, 8, 0] {
        let mut counts = vec![vec![[0; 256]; sought[0].len()]; width];
        rows(&mut |row| {
            for (column, value) in row.iter().enumerate() {
                match shift {
                    24 => means[column] += f64::from(*value) / count as f64,
                    16 => variances[column] += (f64::from(*value) - means[column]).powi(2) / count as f64,
                    _ => {}
                }
                let leading = u64::from(key(*value) >> shift);
                for ((known, _), counts) in sought[column].iter().zip(&mut counts[column]) {
                    counts[leading as usize & 0xFF] += u64::from(leading >> 8 == *known);
                }
            }
        })?;
        for ((known, rank), counts) in sought.iter_mut().flatten().zip(counts.iter().flatten()) {
            let (byte, rest) = locate(counts, *rank);
            (*known, *rank) = (*known << 8 | byte as u64, rest);
        }
    }
    let columns = sought.iter().zip(means).zip(variances).map(|((found, mean), variance)| {
        assemble(count, &Vec::from_iter(found.iter().map(|(key, _)| number(*key as u32))), mean, variance)
    });
    Ok(columns.collect())
}

/// How often each level of red, green and blue has been seen.
#[derive(Clone)]
pub struct Levels {
    counts: [[u64; 256]; 3],
    pub images: u64,
}

impl Default for Levels {
    fn default() -> Self {
        Self { counts: [[0; 256]; 3], images: 0 }
    }
}

impl Levels {
    pub fn add(&mut self, image: &Image) {
        /// Prime, so that it does not keep to the same columns.
        const STRIDE: usize = 7;
        self.images += 1;
        for pixel in image.rgb.as_chunks::<3>().0.iter().step_by(STRIDE) {
            self.counts.iter_mut().zip(pixel).for_each(|(counts, level)| counts[usize::from(*level)] += 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.images += other.images;
        self.counts.as_flattened_mut().iter_mut().zip(other.counts.as_flattened()).for_each(|(own, more)| *own += more);
    }

    /// Of each channel, from 0 to 1.
    pub fn statistics(&self) -> Vec<Statistics> {
        let channels = self.counts.iter().map(|counts| {
            let total: u64 = counts.iter().sum();
            let average = |of: &dyn Fn(f64) -> f64| {
                counts.iter().zip(0..).map(|(count, level)| *count as f64 * of(f64::from(level) / 255.0)).sum::<f64>()
                    / total as f64
            };
            let mean = average(&|level| level);
            let ranked = Vec::from_iter(ranks(total).into_iter().map(|rank| locate(counts, rank).0 as f64 / 255.0));
            assemble(total, &ranked, mean, average(&|level| (level - mean).powi(2)))
        });
        channels.collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn ranked_values_are_those_of_a_sort() {
        let mut random = Pcg64::seed_from_u64(3);
        for count in [1, 2, 3, 101, 1001, 5001] {
            let draw = |_| {
                [
                    random.random_range(-3.0..3.0),
                    random.random_range(-2..2) as f32,
                    -0.0,
                    random.random_range(-1e-30..1e30),
                ]
            };
            let rows: Vec<[f32; 4]> = (0..count).map(draw).collect();
            let found = of_columns::<()>(4, count as u64, |show| {
                rows.iter().for_each(|row| show(row));
                Ok(())
            });
            for (column, found) in found.unwrap().iter().enumerate() {
                let mut sorted: Vec<f64> = rows.iter().map(|row| row[column].into()).collect();
                sorted.sort_by(f64::total_cmp);
                let median = sorted[(count - 1) / 2] + (sorted[count / 2] - sorted[(count - 1) / 2]) / 2.0;
                assert_eq!([found[0], found[1], found[6]], [sorted[0], sorted[count - 1], median]);
            }
        }
    }
}
