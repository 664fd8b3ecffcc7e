//! A contact sheet of a camera's views, with each corner's held-out error drawn on it.

use chanter_runtime::Image;
use image::imageops::{FilterType, replace, resize};
use image::{Rgb, RgbImage};
use nalgebra::{Point2, Vector2};

use crate::{Solution, View};

const TILE_WIDTH: u32 = 400;
const TILES_ACROSS: u32 = 5;
/// Errors of a pixel would not show at their own size.
const MAGNIFICATION: f64 = 20.0;

/// A green dot marks each corner, and a red line its error, 20 times enlarged.
pub fn picture(images: &[Image], views: &[View], solution: &Solution) -> RgbImage {
    let scale = f64::from(TILE_WIDTH) / f64::from(images[0].width);
    let tile_height = (f64::from(images[0].height) * scale) as u32;
    let mut sheet =
        RgbImage::new(TILE_WIDTH * TILES_ACROSS, tile_height * (images.len() as u32).div_ceil(TILES_ACROSS));
    for (index, ((image, view), predicted)) in (0..).zip(images.iter().zip(views).zip(&solution.held_out_corners)) {
        let whole =
            RgbImage::from_raw(image.width, image.height, image.rgb.iter().map(|level| level / 4 * 3).collect());
        let mut tile = resize(&whole.expect("an image has its size"), TILE_WIDTH, tile_height, FilterType::Triangle);
        for (corner, predicted) in view.corners.iter().zip(predicted) {
            let seen = Point2::from(corner.pixel);
            let (start, error) = (seen.map(|at| (at + 0.5) * scale), (predicted - seen) * scale * MAGNIFICATION);
            blot(&mut tile, start, 2, Rgb([0, 230, 0]));
            let steps = error.norm().ceil().min(f64::from(TILE_WIDTH));
            (0..=steps as u32).for_each(|step| {
                blot(&mut tile, start + error * (f64::from(step) / steps.max(1.0)), 1, Rgb([255, 40, 40]))
            });
        }
        replace(
            &mut sheet,
            &tile,
            (index % TILES_ACROSS * TILE_WIDTH).into(),
            (index / TILES_ACROSS * tile_height).into(),
        );
    }
    sheet
}

fn blot(image: &mut RgbImage, centre: Point2<f64>, radius: i32, colour: Rgb<u8>) {
    for offset in (-radius..radius).flat_map(|x| (-radius..radius).map(move |y| Vector2::new(x, y))) {
        let at = centre.map(|at| at.round() as i32) + offset;
        // A negative position wraps to one far outside.
        if let Some(pixel) = image.get_pixel_mut_checked(at.x.cast_unsigned(), at.y.cast_unsigned()) {
            *pixel = colour;
        }
    }
}
