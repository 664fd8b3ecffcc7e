//! From a convex polygon in front of a camera to the runs of pixels that it covers.

use std::ops::Range;

use chanter_runtime::Pinhole;
use nalgebra::{Point2, Point3};

/// Anything nearer to the lens is cut away, m.
const NEAR: f64 = 0.01;

pub struct Raster {
    pinhole: Pinhole,
    corners: Vec<Point3<f64>>,
    outline: Vec<Point2<f64>>,
    /// The polygon's left and right edge in each row.
    edges: Vec<(f32, f32)>,
}

impl Raster {
    pub fn new(pinhole: Pinhole) -> Self {
        Self { pinhole, corners: Vec::new(), outline: Vec::new(), edges: vec![(0.0, 0.0); pinhole.height as usize] }
    }

    /// Calls `run` with the row, the first column and the pixel indices of each run whose centres are inside.
    pub fn scan(
        &mut self,
        corners: impl Iterator<Item = Point3<f64>>,
        mut run: impl FnMut(usize, usize, Range<usize>),
    ) {
        self.corners.clear();
        self.corners.extend(corners);
        self.outline.clear();
        for (from, to) in sides(&self.corners) {
            if from.z >= NEAR {
                self.outline.push(self.pinhole.project(from));
            }
            if (from.z >= NEAR) != (to.z >= NEAR) {
                self.outline.push(self.pinhole.project(&from.lerp(to, (NEAR - from.z) / (to.z - from.z))));
            }
        }

        let (width, height) = (self.pinhole.width as usize, self.pinhole.height as usize);
        let row_at = |point: &Point2<f64>| (point.y.ceil() as usize).min(height);
        let rows = self.outline.iter().map(row_at);
        let (Some(top), Some(bottom)) = (rows.clone().min(), rows.max()) else { return };
        self.edges[top..bottom].fill((f32::MAX, f32::MIN));
        for (from, to) in sides(&self.outline) {
            let (upper, lower) = if from.y < to.y { (from, to) } else { (to, from) };
            let slope = (lower.x - upper.x) / (lower.y - upper.y);
            for (row, edges) in self.edges.iter_mut().enumerate().take(row_at(lower)).skip(row_at(upper)) {
                let x = (upper.x + slope * (row as f64 - upper.y)) as f32;
                *edges = (edges.0.min(x), edges.1.max(x));
            }
        }
        for (row, (left, right)) in (top..).zip(&self.edges[top..bottom]) {
            // Adding almost one and truncating rounds up without a call into libm.
            let [first, end] = [left, right].map(|x| ((x + 0.9999) as usize).min(width));
            if first < end {
                run(row, first, row * width + first..row * width + end);
            }
        }
    }
}

fn sides<T>(corners: &[T]) -> impl Iterator<Item = (&T, &T)> {
    corners.iter().zip(corners.iter().cycle().skip(1))
}
