//! The sizes, encodings and rates that a webcam offers, and the choice among them.

use linuxvideo::format::{FrameIntervals, FrameSizes};
use linuxvideo::{Device, Fract};

use super::decode::Encoding;
use crate::{LEAST_RATE, RATE, Settings};

/// Compressed frames come first, because one USB 2 bus seldom has room for two cameras without them.
const ENCODINGS: [Encoding; 2] = [Encoding::Mjpeg, Encoding::Yuyv];

#[derive(Clone, Copy, Debug)]
pub(super) struct Mode {
    pub encoding: Encoding,
    /// Between frames, s.
    pub interval: Fract,
}

pub(super) fn rate(interval: &Fract) -> f64 {
    f64::from(interval.denominator()) / f64::from(interval.numerator())
}

/// `None` if it cannot give that size often enough.
pub(super) fn choose(device: &Device, [width, height]: [u32; 2]) -> Option<Mode> {
    let offered = ENCODINGS.into_iter().flat_map(|encoding| {
        let intervals = match device.frame_intervals(encoding.pixel_format(), width, height) {
            Ok(FrameIntervals::Discrete(intervals)) => intervals.iter().map(|interval| *interval.fract()).collect(),
            Ok(FrameIntervals::Stepwise(range) | FrameIntervals::Continuous(range)) => {
                let usual = Fract::new(1, RATE as u32);
                vec![if rate(range.min()) < RATE { *range.min() } else { usual }]
            }
            Err(_) => Vec::new(),
        };
        intervals.into_iter().map(move |interval| Mode { encoding, interval })
    });
    best(offered)
}

/// The first of the modes whose rate is nearest to the usual one.
fn best(offered: impl Iterator<Item = Mode>) -> Option<Mode> {
    let fast_enough = offered.filter(|mode| rate(&mode.interval) >= LEAST_RATE);
    // Rounding makes 29.97 as good as 30.
    fast_enough.min_by_key(|mode| (rate(&mode.interval) - RATE).abs().round() as u32)
}

/// The sizes for which there is a mode to choose.
pub(super) fn sizes(device: &Device) -> Vec<[u32; 2]> {
    let offered = ENCODINGS.into_iter().flat_map(|encoding| match device.frame_sizes(encoding.pixel_format()) {
        Ok(FrameSizes::Discrete(sizes)) => sizes.iter().map(|size| [size.width(), size.height()]).collect(),
        Ok(range) => vec![Settings::USUAL_SIZE, [range.max_width(), range.max_height()]],
        Err(_) => Vec::new(),
    });
    let mut sizes = Vec::from_iter(offered.filter(|size| choose(device, *size).is_some()));
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(mjpeg: &[f64], yuyv: &[f64]) -> Option<(Encoding, f64)> {
        let offered = ENCODINGS.into_iter().zip([mjpeg, yuyv]).flat_map(|(encoding, rates)| {
            rates.iter().map(move |rate| Mode { encoding, interval: Fract::new(100, (rate * 100.0).round() as u32) })
        });
        best(offered).map(|mode| (mode.encoding, rate(&mode.interval)))
    }

    #[test]
    fn the_rate_nearest_to_thirty_is_chosen_and_then_the_compressed_encoding() {
        assert_eq!(chosen(&[60.0, 29.97, 15.0], &[30.0]), Some((Encoding::Mjpeg, 29.97)));
        assert_eq!(chosen(&[120.0], &[30.0]), Some((Encoding::Yuyv, 30.0)));
        assert_eq!(chosen(&[120.0], &[10.0]), Some((Encoding::Mjpeg, 120.0)));
        assert_eq!(chosen(&[], &[10.0, 5.0]), None);
    }
}
