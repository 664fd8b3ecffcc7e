//! From a camera's frame to a view, as LeRobot makes it.
//!
//! Image libraries antialias when they shrink, or round to eight bits, and either changes the actions.

use chanter_runtime::Image;

use super::Manifest;
use crate::engine::Workspace;

/// For each of `to` pixels, the two source pixels on either side of its centre, and the share of the second.
fn taps(from: usize, to: usize) -> impl Iterator<Item = (usize, usize, f32)> {
    (0..to).map(move |pixel| {
        let centre = (from as f32 / to as f32 * (pixel as f32 + 0.5) - 0.5).max(0.0);
        let first = (centre as usize).min(from - 1);
        (first, (first + 1).min(from - 1), centre - first as f32)
    })
}

/// The input of `vision.onnx`.
pub fn write_views(manifest: &Manifest, images: &[&Image], workspace: &mut Workspace) -> ort::Result<()> {
    let size = manifest.sizes.image;
    workspace.fill("images", images.len() * 3 * size * size, |views| {
        for (image, planes) in images.iter().zip(views.chunks_mut(3 * size * size)) {
            letterbox(image, size, manifest.image_margin, planes);
        }
        Ok(())
    })
}

/// Fits `image` into the middle of three square planes, with values from -1 to 1.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn letterbox(image: &Image, size: usize, margin: f32, planes: &mut [f32]) {
    let (width, height) = (image.width as usize, image.height as usize);
    let ratio = width.max(height) as f64 / size as f64;
    let [across, down] = [width, height].map(|length| ((length as f64 / ratio) as usize).max(1));
    let (columns, mut line): (Vec<_>, _) = (taps(width, across).collect(), vec![[0.0; 3]; width]);

    planes.fill(margin);
    for (row, (above, below, lower)) in taps(height, down).enumerate() {
        // Whole rows are blended first, since that part is done many pixels at a time.
        let [above, below] = [above, below].map(|row| &image.rgb[3 * row * width..][..3 * width]);
        for ((value, above), below) in line.as_flattened_mut().iter_mut().zip(above).zip(below) {
            *value = (f32::from(*above) * (1.0 - lower) + f32::from(*below) * lower) * (2.0 / 255.0) - 1.0;
        }
        let start = (row + (size - down) / 2) * size + (size - across) / 2;
        let rows = [0, 1, 2].map(|channel| channel * size * size + start).map(|start| start..start + across);
        let [red, green, blue] = planes.get_disjoint_mut(rows).expect("each is in a plane of its own");
        for (((&(left, right, further), red), green), blue) in columns.iter().zip(red).zip(green).zip(blue) {
            let (left, right) = (line[left], line[right]);
            let blend = |channel: usize| left[channel] + (right[channel] - left[channel]) * further;
            (*red, *green, *blue) = (blend(0), blend(1), blend(2));
        }
    }
}
