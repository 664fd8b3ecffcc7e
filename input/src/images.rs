//! Image files.

use std::borrow::Borrow;
use std::path::Path;

use chanter_runtime::Image;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};

use crate::{BadInput, Parsed};

/// Proportions that differ by less than this share are the same, but for rounding.
const PROPORTION_TOLERANCE: f64 = 0.02;

/// The picture as a viewer shows it: turned as its EXIF data say, whatever the file is called.
fn decode(path: &Path) -> Parsed<DynamicImage> {
    let upright = || -> ImageResult<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        Ok(picture)
    };
    upright().map_err(|error| BadInput(format!("cannot read {}: {error}. Name a PNG or JPEG file", path.display())))
}

fn to_rgb(picture: DynamicImage) -> Image {
    let pixels = picture.into_rgb8();
    Image { width: pixels.width(), height: pixels.height(), rgb: pixels.into_raw() }
}

/// Reads a picture whose colours do not matter.
pub fn read(path: &Path) -> Parsed<Image> {
    decode(path).map(to_rgb)
}

/// Reads a picture that a model is to take for a colour camera's, and so refuses a grey one.
pub fn read_view(path: &Path) -> Parsed<Image> {
    let picture = decode(path)?;
    let has_colour_channels = picture.color().has_color();
    let image = to_rgb(picture);
    let pixels = image.rgb.as_chunks::<3>().0;
    let is_plain = pixels.iter().all(|pixel| *pixel == pixels[0]);
    let is_all_grey = pixels.iter().all(|[red, green, blue]| red == green && green == blue);
    if !has_colour_channels || (is_all_grey && !is_plain) {
        return Err(BadInput(format!(
            "{} is a grey image, and the model sees colour. Use the camera's own picture",
            path.display()
        )));
    }
    Ok(image)
}

/// A model scales each picture to its input, so a goal in other proportions than the camera's would be distorted.
/// `what` names the goal.
pub fn check_proportions(what: &str, goal: &Image, [width, height]: [u32; 2]) -> Parsed<()> {
    let stretch = f64::from(goal.width) / f64::from(goal.height) * f64::from(height) / f64::from(width);
    if (stretch - 1.0).abs() > PROPORTION_TOLERANCE {
        return Err(BadInput(format!(
            "{what} is {}x{}, which has other proportions than its camera's {width}x{height}. Use that camera's whole picture",
            goal.width, goal.height
        )));
    }
    Ok(())
}

pub fn write(path: &Path, image: &Image) -> ImageResult<()> {
    image::save_buffer(path, &image.rgb, image.width, image.height, image::ColorType::Rgb8)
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
