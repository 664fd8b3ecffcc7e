//! From a camera's frame to a view, as LeRobot makes it.
//!
//! Image libraries antialias when they shrink, or round to eight bits, and either changes the actions.

use chanter_runtime::Image;

/// For each of `to` pixels, the two source pixels on either side of its centre, and the share of the second.
fn taps(from: usize, to: usize) -> impl Iterator<Item = (usize, usize, f32)> {
    (0..to).map(move |pixel| {
        let centre = (from as f32 / to as f32 * (pixel as f32 + 0.5) - 0.5).max(0.0);
        let first = (centre as usize).min(from - 1);
        (first, (first + 1).min(from - 1), centre - first as f32)
    })
}

/// Fits `image` into the middle of three square planes, with values from -1 to 1.
pub fn letterbox(image: &Image, size: usize, margin: f32, planes: &mut [f32]) {
    let (width, height) = (image.width as usize, image.height as usize);
    let ratio = width.max(height) as f64 / size as f64;
    let [across, down] = [width, height].map(|length| ((length as f64 / ratio) as usize).max(1));
    let (columns, pixels): (Vec<_>, _) = (taps(width, across).collect(), image.rgb.as_chunks::<3>().0);

    planes.fill(margin);
    for (row, (above, below, lower)) in taps(height, down).enumerate() {
        let start = (row + (size - down) / 2) * size + (size - across) / 2;
        let [above, below] = [above, below].map(|line| &pixels[line * width..][..width]);
        for (column, &(left, right, further)) in columns.iter().enumerate() {
            for channel in 0..3 {
                let along = |line: &[[u8; 3]]| {
                    f32::from(line[left][channel]) * (1.0 - further) + f32::from(line[right][channel]) * further
                };
                let level = along(above) * (1.0 - lower) + along(below) * lower;
                planes[channel * size * size + start + column] = level * (2.0 / 255.0) - 1.0;
            }
        }
    }
}
