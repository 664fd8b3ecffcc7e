//! A flat black and white print, drawn with antialiasing so that its edges lie where they should to a small part of
//! a pixel.

use chanter_runtime::kinematics::Pose;
use nalgebra::{Matrix3, Point3, Vector2, Vector3};

use super::{Colour, Renderer};

/// Paper, then ink.
pub const INKS: [Colour; 2] = [[232; 3], [28; 3]];

/// In its frame the first cell's corner is the origin, x runs along the rows, and z goes into the paper.
#[derive(Debug)]
pub struct Placard {
    /// The number of black cells above and to the left of each grid point.
    sums: Vec<Vec<f64>>,
    cell_size: f64,
}

impl Placard {
    /// `cells` is row by row, with true for black.
    pub fn new(cells: &[Vec<bool>], cell_size: f64) -> Self {
        let mut sums = vec![vec![0.0; cells[0].len() + 1]; cells.len() + 1];
        for (row, cells) in cells.iter().enumerate() {
            for (column, black) in cells.iter().enumerate() {
                sums[row + 1][column + 1] =
                    f64::from(*black) + sums[row][column + 1] + sums[row + 1][column] - sums[row][column];
            }
        }
        Self { sums, cell_size }
    }

    fn size(&self) -> Vector2<f64> {
        Vector2::new(self.sums[0].len() - 1, self.sums.len() - 1).cast()
    }

    /// The black area above and to the left of a point, in cells. Between grid points it is exactly bilinear.
    fn black_before(&self, x: f64, y: f64) -> f64 {
        let at = Vector2::new(x, y).zip_map(&self.size(), |at, size| at.clamp(0.0, size - 1e-9));
        let (column, row) = (at.x as usize, at.y as usize);
        let along = |sums: &[f64]| sums[column] + (sums[column + 1] - sums[column]) * (at.x - column as f64);
        let (above, below) = (along(&self.sums[row]), along(&self.sums[row + 1]));
        above + (below - above) * (at.y - row as f64)
    }

    fn blackness(&self, centre: Vector2<f64>, extent: Vector2<f64>) -> f64 {
        let (low, high) = (centre - extent / 2.0, centre + extent / 2.0);
        let area =
            self.black_before(high.x, high.y) - self.black_before(low.x, high.y) - self.black_before(high.x, low.y)
                + self.black_before(low.x, low.y);
        area / extent.product()
    }
}

impl Renderer {
    pub(super) fn fill_placard(
        &mut self,
        pixels: &mut [Colour],
        placard: &Placard,
        camera_from_placard: &Pose,
        [paper, ink]: [Colour; 2],
    ) {
        let (pinhole, origin) = (self.pinhole, camera_from_placard.translation.vector);
        let [across, down] = [Vector3::x(), Vector3::y()].map(|axis| camera_from_placard * axis * placard.cell_size);
        let lens = Matrix3::new(pinhole.fx, 0.0, pinhole.cx, 0.0, pinhole.fy, pinhole.cy, 0.0, 0.0, 1.0);
        // Takes a pixel to its cell, both over the depth, and one over the depth.
        let Some(to_cells) = (lens * Matrix3::from_columns(&[across, down, origin])).try_inverse() else { return };
        let shows_its_face = across.cross(&down).dot(&origin) > 0.0;
        let size = placard.size();
        let corners = [[0.0, 0.0], [size.x, 0.0], [size.x, size.y], [0.0, size.y]]
            .map(|[x, y]| Point3::from(origin + across * x + down * y));

        self.raster.scan(corners.into_iter(), |row, first, span| {
            for (column, (pixel, nearest)) in
                (first..).zip(pixels[span.clone()].iter_mut().zip(&mut self.nearness[span]))
            {
                let hit = to_cells * Vector3::new(column as f64, row as f64, 1.0);
                if hit.z as f32 <= *nearest {
                    continue;
                }
                let cell = hit.xy() / hit.z;
                // How far each coordinate runs across the pixel.
                let extent = Vector2::from_fn(|axis, _| {
                    (to_cells.row(axis) - to_cells.row(2) * cell[axis]).columns(0, 2).norm() / hit.z
                });
                let blackness = if shows_its_face { placard.blackness(cell, extent) } else { 0.0 };
                let blend = |channel: usize| {
                    f64::from(paper[channel]) * (1.0 - blackness) + f64::from(ink[channel]) * blackness
                };
                (*pixel, *nearest) = (std::array::from_fn(|channel| (blend(channel) + 0.5) as u8), hit.z as f32);
            }
        });
    }
}
