//! Image files.

use std::borrow::Borrow;
use std::path::Path;

use anyhow::{Context, Result};
use chanter_runtime::Image;

pub fn read(path: &Path) -> Result<Image, String> {
    let image = image::open(path)
        .map_err(|error| format!("cannot read {}: {error}. Name a PNG or JPEG file", path.display()))?
        .into_rgb8();
    Ok(Image { width: image.width(), height: image.height(), rgb: image.into_raw() })
}

pub fn write(path: &Path, image: &Image) -> Result<()> {
    image::save_buffer(path, &image.rgb, image.width, image.height, image::ColorType::Rgb8)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Rows of images side by side, each `width` wide and in the proportions of the first.
pub fn strips<const N: usize>(rows: [&[impl Borrow<Image>]; N], width: u32) -> Image {
    let first = rows[0][0].borrow();
    let height = (width * first.height / first.width).max(1);
    let mut sheet = image::RgbImage::new(width * rows[0].len() as u32, height * N as u32);
    for (row, images) in rows.into_iter().enumerate() {
        for (column, image) in images.iter().map(Borrow::borrow).enumerate() {
            let whole = image::ImageBuffer::from_raw(image.width, image.height, &image.rgb[..])
                .expect("an image has all its pixels");
            let (x, y) = (column as i64 * i64::from(width), row as i64 * i64::from(height));
            image::imageops::replace(&mut sheet, &image::imageops::thumbnail(&whole, width, height), x, y);
        }
    }
    Image { width: sheet.width(), height: sheet.height(), rgb: sheet.into_raw() }
}
