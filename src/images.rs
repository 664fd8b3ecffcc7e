//! Image files.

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

/// Side by side, each `width` wide.
pub fn small_pair(images: [&Image; 2], width: u32) -> Image {
    let height = (width * images[0].height / images[0].width).max(1);
    let mut pair = image::RgbImage::new(2 * width, height);
    for (side, image) in images.into_iter().enumerate() {
        let whole = image::ImageBuffer::from_raw(image.width, image.height, &image.rgb[..])
            .expect("an image has all its pixels");
        image::imageops::replace(
            &mut pair,
            &image::imageops::thumbnail(&whole, width, height),
            side as i64 * i64::from(width),
            0,
        );
    }
    Image { width: 2 * width, height, rgb: pair.into_raw() }
}
