//! The arithmetic of one Euler step. Time runs from 1, which is noise, to 0.

use std::f64::consts::TAU;

use super::Guidance;

/// LeRobot's defaults for real-time chunking: the rows over which guidance fades out, and its greatest weight.
pub const RTC_HORIZON: usize = 10;
const RTC_MAX_WEIGHT: f32 = 10.0;

/// What the arm will play while a chunk is being made, for real-time chunking.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// In the checkpoint's units, one after another from the new chunk's first row.
    pub actions: Vec<f32>,
    /// Rows before this are held to their committed action.
    pub delay: usize,
    /// Rows from this on are free.
    pub horizon: usize,
}

impl Committed {
    /// How firmly each row is drawn to its committed action, for as many rows as are drawn at all.
    pub(super) fn weights(&self, action_size: usize) -> impl Iterator<Item = f32> + use<> {
        let (delay, end) = (self.delay, self.horizon.min(self.actions.len() / action_size));
        (0..end).map(move |row| if row < delay { 1.0 } else { (end - row) as f32 / (end - delay + 1) as f32 })
    }
}

pub fn time_at(step: usize, steps: usize) -> f32 {
    (1.0 - step as f64 / steps as f64) as f32
}

pub fn embed_time(time: f32, width: usize, [shortest, longest]: [f64; 2]) -> Vec<f32> {
    let period = |index: usize| shortest * (longest / shortest).powf(index as f64 / (width / 2 - 1).max(1) as f64);
    let angles = (0..width / 2).map(|index| TAU * f64::from(time) / period(index));
    angles.clone().map(f64::sin).chain(angles.map(f64::cos)).map(|value| value as f32).collect()
}

/// Guides one row's `velocity`, over all its columns, and returns the cosine between the two before.
pub fn guide(velocity: &mut [f32], textless: &[f32], guidance: Guidance, scale: f32) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let (shared, own, other) = (dot(velocity, textless), dot(velocity, velocity), dot(textless, textless));
    for (value, textless) in velocity.iter_mut().zip(textless) {
        *value = match guidance {
            Guidance::None => *value,
            Guidance::Opg => *value + scale * (*value - shared / (other + 1e-8) * textless),
            Guidance::Cag => textless + scale * (*value - textless),
        };
    }
    shared / (own * other).sqrt().max(1e-12)
}

/// Steers one row's `velocity` so that where it leads is nearer `target`. Like LeRobot, this takes the Jacobian of
/// that end point to be the identity, and so needs no gradient.
pub fn draw_towards(velocity: &mut [f32], sample: &[f32], target: &[f32], weight: f32, step: usize, steps: usize) {
    let (time, rest) = (time_at(step, steps), 1.0 - time_at(step, steps));
    // A gain above the number of steps would carry the row past its target.
    let gain = weight * ((time * time + rest * rest) / (time * rest)).min(RTC_MAX_WEIGHT.min(steps as f32));
    for ((value, sample), target) in velocity.iter_mut().zip(sample).zip(target) {
        *value -= gain * (target - (sample - time * *value));
    }
}

#[cfg(test)]
mod tests {
    use super::draw_towards;

    #[test]
    fn a_committed_row_ends_at_its_target_with_any_number_of_steps() {
        for steps in 1..=10 {
            let mut sample = [1.5];
            for step in 0..steps {
                let mut velocity = [2.0];
                draw_towards(&mut velocity, &sample, &[0.7], 1.0, step, steps);
                sample[0] -= velocity[0] / steps as f32;
            }
            assert!((sample[0] - 0.7).abs() < 0.05, "{steps} steps end at {sample:?}");
        }
    }
}
