//! From a camera's frame to a VLA's view, as LeRobot makes it.
//!
//! Image libraries antialias when they shrink, or round to eight bits, and either changes the actions.

use chanter_runtime::{Image, ReducedImage};

/// Fits an image into the middle of three square planes, with values from -1 to 1.
pub struct Letterbox {
    pub size: usize,
    /// What fills the rest.
    pub margin: f32,
}

impl Letterbox {
    /// The width and the height without the margins, and the three planes as f32.
    pub(super) fn sample(&self, image: &Image) -> ([u32; 2], Vec<u8>) {
        let ratio = f64::from(image.width.max(image.height)) / self.size as f64;
        let [across, down] = [image.width, image.height].map(|length| ((f64::from(length) / ratio) as u32).max(1));
        let mut bytes = vec![[0; 4]; 3 * across as usize * down as usize];
        interpolate(image, across as usize, down as usize, &mut bytes);
        ([across, down], bytes.into_flattened())
    }

    /// `None` if `reduced` is not of a size that `sample` gives.
    pub(super) fn write(&self, reduced: &ReducedImage, planes: &mut [f32]) -> Option<()> {
        let (size, across, down) = (self.size, reduced.width as usize, reduced.height as usize);
        let (left, top) = (size.checked_sub(across)? / 2, size.checked_sub(down)? / 2);
        if reduced.bytes.is_empty() || reduced.bytes.len() != 3 * across * down * size_of::<f32>() {
            return None;
        }
        let mut rows = reduced.bytes.as_chunks().0.chunks(across);
        for (number, room) in planes.chunks_mut(size).enumerate() {
            room.fill(self.margin);
            if (top..top + down).contains(&(number % size)) {
                room[left..].iter_mut().zip(rows.next()?).for_each(|(slot, value)| *slot = f32::from_le_bytes(*value));
            }
        }
        Some(())
    }
}

/// For each of `to` pixels, the two source pixels on either side of its centre, and the share of the second.
fn taps(from: usize, to: usize) -> impl Iterator<Item = (usize, usize, f32)> {
    (0..to).map(move |pixel| {
        let centre = (from as f32 / to as f32 * (pixel as f32 + 0.5) - 0.5).max(0.0);
        let first = (centre as usize).min(from - 1);
        (first, (first + 1).min(from - 1), centre - first as f32)
    })
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn interpolate(image: &Image, across: usize, down: usize, planes: &mut [[u8; 4]]) {
    let (width, height) = (image.width as usize, image.height as usize);
    let (columns, mut line): (Vec<_>, _) = (taps(width, across).collect(), vec![[0.0; 3]; width]);

    for (row, (above, below, lower)) in taps(height, down).enumerate() {
        // Whole rows are blended first, since that part is done many pixels at a time.
        let [above, below] = [above, below].map(|row| &image.rgb[3 * row * width..][..3 * width]);
        for ((value, above), below) in line.as_flattened_mut().iter_mut().zip(above).zip(below) {
            *value = (f32::from(*above) * (1.0 - lower) + f32::from(*below) * lower) * (2.0 / 255.0) - 1.0;
        }
        let rows = [0, 1, 2].map(|channel| (channel * down + row) * across).map(|start| start..start + across);
        let [red, green, blue] = planes.get_disjoint_mut(rows).expect("each is in a plane of its own");
        for (((&(left, right, further), red), green), blue) in columns.iter().zip(red).zip(green).zip(blue) {
            let (left, right) = (line[left], line[right]);
            let blend = |channel: usize| (left[channel] + (right[channel] - left[channel]) * further).to_le_bytes();
            (*red, *green, *blue) = (blend(0), blend(1), blend(2));
        }
    }
}
