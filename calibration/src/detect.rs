//! Finding the board's corners in an image.

use calib_targets_charuco::{CharucoDetector, CharucoParams, GrayImageView};
use chanter_runtime::{Image, Joints};
use image::GrayImage;
use image::imageops::{FilterType, resize};
use nalgebra::{Matrix2, Matrix3, Matrix5, Point2, Vector2, Vector5};
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::closed_form::homography;

/// Fewer could lie on one line, or leave the board's pose badly determined.
const FEWEST_CORNERS: usize = 10;
/// How far the pixels that place a corner reach along and across each of its edges, in squares.
const STRIP: [f64; 2] = [0.45, 0.075];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Corner {
    pub id: usize,
    pub pixel: [f64; 2],
}

/// The board as one camera saw it, with the arm at rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// Measured.
    pub joints: Joints,
    #[serde(default)]
    pub corners: Vec<Corner>,
}

pub struct Detector(CharucoDetector);

impl Default for Detector {
    fn default() -> Self {
        Self(CharucoDetector::new(CharucoParams::for_board(Board::spec())).expect("the board is valid"))
    }
}

impl Detector {
    /// `None` unless enough of the board shows.
    pub fn detect(&self, image: &Image) -> Option<Vec<Corner>> {
        let grey = image
            .rgb
            .as_chunks::<3>()
            .0
            .iter()
            .map(|pixel| (pixel.iter().map(|level| u16::from(*level)).sum::<u16>() / 3) as u8);
        let grey = GrayImage::from_raw(image.width, image.height, grey.collect())?;
        // A far board's markers have cells of two pixels, which read better enlarged.
        let enlarged = || self.identify(&resize(&grey, 2 * image.width, 2 * image.height, FilterType::Triangle), 2.0);
        let refine_all = |known: &[Corner]| {
            let corners = (0..Board::CORNERS)
                .filter_map(|id| Some(Corner { id, pixel: refine(&grey, &homography_near(id, known)?, id)?.into() }));
            Some(corners.collect::<Vec<_>>()).filter(|corners| corners.len() >= FEWEST_CORNERS)
        };
        // The second pass has the edges' directions from the first, and windows that are centred.
        let corners = refine_all(&refine_all(&self.identify(&grey, 1.0).or_else(enlarged)?)?)?;
        Some(corners.iter().map(|corner| allow_for_bending(corner, &corners)).collect())
    }

    /// Roughly where the corners are in the image before it was enlarged by `scale`.
    fn identify(&self, grey: &GrayImage, scale: f64) -> Option<Vec<Corner>> {
        let view = GrayImageView { width: grey.width() as usize, height: grey.height() as usize, data: grey };
        let found = self.0.detect(&view).ok().filter(|found| found.corners.len() >= FEWEST_CORNERS)?;
        let corners = found.corners.iter().map(|corner| {
            let pixel = [corner.position.x, corner.position.y].map(|at| (f64::from(at) + 0.5) / scale - 0.5);
            Corner { id: corner.id as usize, pixel }
        });
        Some(corners.collect())
    }
}

/// The homography from the board, in squares, to the image around one corner. Through a lens with distortion, no one
/// homography fits the whole board.
fn homography_near(id: usize, known: &[Corner]) -> Option<Matrix3<f64>> {
    let mut pairs = Vec::from_iter(known.iter().map(|corner| (UNIT_BOARD.corner(corner.id).xy(), corner.pixel.into())));
    let distance = |on_board: &Point2<f64>| (on_board - UNIT_BOARD.corner(id).xy()).norm();
    pairs.sort_by(|a, b| distance(&a.0).total_cmp(&distance(&b.0)));
    pairs.truncate(FEWEST_CORNERS);
    homography(&pairs)
}

/// A corner is placed as if its edges were straight, so one that a lens bends pulls it towards the inside of the bend.
/// The corners next to it along each edge show by how much.
fn allow_for_bending(corner: &Corner, corners: &[Corner]) -> Corner {
    let on_board = UNIT_BOARD.corner(corner.id).xy();
    let pixel_at = |place: Point2<f64>| {
        corners.iter().find(|other| UNIT_BOARD.corner(other.id).xy() == place).map(|other| Vector2::from(other.pixel))
    };
    let bend_along = |axis: Vector2<f64>| {
        [on_board, on_board + axis, on_board - axis].into_iter().find_map(|middle| {
            let [before, at, after] = [pixel_at(middle - axis)?, pixel_at(middle)?, pixel_at(middle + axis)?];
            let (bulge, along) = (at - (before + after) / 2.0, (after - before).normalize());
            Some(bulge - along * bulge.dot(&along))
        })
    };
    let bulges: Vector2<f64> = [Vector2::x(), Vector2::y()].into_iter().filter_map(bend_along).sum();
    // The edge is a parabola, and this is the mean of the squared distance along its strip.
    let pixel = Vector2::from(corner.pixel) + bulges * STRIP[0].powi(2) / 3.0;
    Corner { id: corner.id, pixel: pixel.into() }
}

const UNIT_BOARD: Board = Board { square: 1.0 };

/// Places a corner to a few hundredths of a pixel, by fitting a blurred crossing to the pixels along its two edges.
///
/// Markers come within an eighth of a square of the edges, so a round window could take in only a few pixels.
/// Strips along the edges take in many. `None` if what is there is not a corner, as when something hides it.
fn refine(grey: &GrayImage, board_to_image: &Matrix3<f64>, id: usize) -> Option<Point2<f64>> {
    let to_image = |offset: Vector2<f64>| {
        Point2::from_homogeneous(board_to_image * (UNIT_BOARD.corner(id).xy() + offset).to_homogeneous())
    };
    let guess = to_image(Vector2::zeros())?;
    let step = |axis: Vector2<f64>| Some((to_image(axis * 0.01)? - to_image(axis * -0.01)?) / 0.02);
    let pixels_from_squares = Matrix2::from_columns(&[step(Vector2::x())?, step(Vector2::y())?]);
    let squares_from_pixels = pixels_from_squares.try_inverse()?;
    // Each row of that is across one edge.
    let normals = [0, 1].map(|row| squares_from_pixels.row(row).transpose().normalize());

    let reach = (pixels_from_squares.abs() * Vector2::repeat(STRIP[0])).max().min(200.0) as i64;
    let around = |centre: f64, size: u32| (centre as i64 - reach).max(0)..(centre as i64 + reach + 2).min(size.into());
    let in_frame = |at: f64, size: u32| (4.0..f64::from(size) - 5.0).contains(&at);
    if !in_frame(guess.x, grey.width()) || !in_frame(guess.y, grey.height()) {
        return None;
    }
    let grid = around(guess.y, grey.height()).flat_map(|y| around(guess.x, grey.width()).map(move |x| (x, y)));
    // Where the image cuts a strip short, its other end is cut too, so that an error in an edge's direction cancels.
    let room = Vector2::new(
        guess.x.min(f64::from(grey.width() - 1) - guess.x),
        guess.y.min(f64::from(grey.height() - 1) - guess.y),
    );
    let samples: Vec<(Vector2<f64>, f64)> = grid
        .map(|(x, y)| (Point2::new(x as f64, y as f64) - guess, f64::from(grey[(x as u32, y as u32)].0[0])))
        .filter(|(offset, _)| {
            let squares = (squares_from_pixels * offset).abs();
            squares.max() < STRIP[0] && squares.min() < STRIP[1] && offset.abs() <= room
        })
        .collect();

    // The unknowns: the shift across each edge, the mean level, the contrast, and the edges' sharpness.
    let mean = samples.iter().map(|(_, level)| level).sum::<f64>() / samples.len() as f64;
    let quadrant = |offset: &Vector2<f64>| (normals[0].dot(offset) * normals[1].dot(offset)).signum();
    let contrast =
        samples.iter().map(|(offset, level)| (level - mean) * quadrant(offset)).sum::<f64>() / samples.len() as f64;
    // The edges start soft and change by small steps, because on a blurred image a sharp start overshoots.
    let (mut unknowns, mut misfit) = (Vector5::new(0.0, 0.0, mean, contrast, 0.7), 0.0);
    for _ in 0..12 {
        let (mut normal, mut gradient) = (Matrix5::identity() * 1e-6, Vector5::zeros());
        let [first_shift, second_shift, mean, contrast, sharpness] = unknowns.into();
        misfit = 0.0;
        for (offset, level) in &samples {
            let across = [normals[0].dot(offset) - first_shift, normals[1].dot(offset) - second_shift];
            let [first, second] = across.map(|distance| (distance * sharpness).tanh());
            let slopes = [(1.0 - first * first) * second * contrast, (1.0 - second * second) * first * contrast];
            let sharpening = slopes[0] * across[0] + slopes[1] * across[1];
            let row = Vector5::new(-slopes[0] * sharpness, -slopes[1] * sharpness, 1.0, first * second, sharpening);
            let error = level - mean - contrast * first * second;
            normal += row * row.transpose();
            gradient += row * error;
            misfit += error * error;
        }
        let step = normal.cholesky()?.solve(&gradient);
        unknowns += step / step.xy().amax().max(1.0);
        unknowns[4] = unknowns[4].clamp(sharpness / 1.5, sharpness * 2.0).clamp(0.2, 3.0);
        if step.xy().amax() < 1e-4 && step[4].abs() < 1e-2 {
            break;
        }
    }
    let shift = Matrix2::from_rows(&normals.map(|normal| normal.transpose())).try_inverse()? * unknowns.xy();
    let is_corner = unknowns[3].abs() > 10.0 && (misfit / samples.len() as f64).sqrt() < 0.2 * unknowns[3].abs();
    (is_corner && shift.norm() < 1.5).then(|| guess + shift)
}
