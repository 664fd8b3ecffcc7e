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
