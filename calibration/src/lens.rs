//! A camera's intrinsics: a pinhole, and the distortion in front of it.

use chanter_runtime::Pinhole;
use nalgebra::{Point2, Point3, Vector2};

/// The model is Brown and Conrady's, as OpenCV has it. ROS calls it "plumb bob".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub pinhole: Pinhole,
    /// k1, k2, p1, p2 and k3.
    pub distortion: [f64; 5],
}

impl Lens {
    /// How many numbers a fit can change: fx, fy, cx and cy, and then the distortion.
    pub(crate) const PARAMETERS: usize = 9;

    /// The pixel at which a point in the optical frame appears.
    pub fn project(&self, in_camera: &Point3<f64>) -> Point2<f64> {
        let bent = self.distort(in_camera.xy().coords / in_camera.z);
        self.pinhole.project(&Point3::new(bent.x, bent.y, 1.0))
    }

    /// The same, if that is within the image.
    pub fn pixel_of(&self, in_camera: &Point3<f64>) -> Option<Point2<f64>> {
        let pixel = self.project(in_camera);
        let is_within = |at: f64, size: u32| (-0.5..=f64::from(size) - 0.5).contains(&at);
        // The polynomial holds only where it was fitted. Further out it can fold a point back into the image.
        let is_folded = (self.unproject(pixel) - in_camera.xy() / in_camera.z).norm() > 0.01;
        let is_seen = is_within(pixel.x, self.pinhole.width) && is_within(pixel.y, self.pinhole.height);
        (in_camera.z > 0.0 && is_seen && !is_folded).then_some(pixel)
    }

    /// Where the ray through a pixel meets the plane z = 1.
    pub(crate) fn unproject(&self, pixel: Point2<f64>) -> Point2<f64> {
        let Pinhole { fx, fy, cx, cy, .. } = self.pinhole;
        let bent = Vector2::new((pixel.x - cx) / fx, (pixel.y - cy) / fy);
        (0..20).fold(bent, |ray, _| ray + bent - self.distort(ray)).into()
    }

    fn distort(&self, ray: Vector2<f64>) -> Vector2<f64> {
        let [k1, k2, p1, p2, k3] = self.distortion;
        let (x, y, squared) = (ray.x, ray.y, ray.norm_squared());
        let radial = 1.0 + squared * (k1 + squared * (k2 + squared * k3));
        let tangential = Vector2::new(
            2.0 * p1 * x * y + p2 * (squared + 2.0 * x * x),
            2.0 * p2 * x * y + p1 * (squared + 2.0 * y * y),
        );
        ray * radial + tangential
    }

    /// Changes one of the [`Self::PARAMETERS`]. All are then of about the same size: the first scales both focal
    /// lengths, the second fy alone, and the next two move the principal point by a share of the image's width.
    pub(crate) fn adjust(&mut self, parameter: usize, change: f64) {
        let pinhole = &mut self.pinhole;
        match parameter {
            0 => [pinhole.fx, pinhole.fy] = [pinhole.fx, pinhole.fy].map(|focal| focal * change.exp()),
            1 => pinhole.fy *= change.exp(),
            2 => pinhole.cx += change * f64::from(pinhole.width),
            3 => pinhole.cy += change * f64::from(pinhole.width),
            _ => self.distortion[parameter - 4] += change,
        }
    }
}

/// What is known of a lens before calibrating.
#[derive(Clone, Copy, Debug)]
pub enum Intrinsics {
    /// As the camera reports them.
    Reported(Lens),
    /// Only the size of the image, as with a webcam.
    Unknown { width: u32, height: u32 },
}

impl Intrinsics {
    /// The lenses from the best of which a fit starts.
    pub(crate) fn guesses(self) -> Vec<Lens> {
        /// Focal lengths over the image's width, for fields of view from 110 degrees down to 30.
        const FOCAL_SHARES: [f64; 8] = [0.35, 0.45, 0.57, 0.72, 0.9, 1.15, 1.45, 1.85];
        match self {
            Self::Reported(lens) => vec![lens],
            Self::Unknown { width, height } => Vec::from(FOCAL_SHARES.map(|share| {
                let focal = share * f64::from(width);
                let [cx, cy] = [width, height].map(|size| (f64::from(size) - 1.0) / 2.0);
                Lens { pinhole: Pinhole { width, height, fx: focal, fy: focal, cx, cy }, distortion: [0.0; 5] }
            })),
        }
    }

    /// How far each parameter is expected to be from its guess, as a standard deviation. This keeps a parameter that the
    /// views barely show from following their noise.
    pub(crate) fn deviations(self) -> [f64; Lens::PARAMETERS] {
        match self {
            Self::Reported(_) => [0.03, 0.01, 0.015, 0.015, 0.1, 0.2, 0.002, 0.002, 0.2],
            Self::Unknown { .. } => [0.5, 0.02, 0.05, 0.05, 0.3, 0.3, 0.003, 0.003, 0.2],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_that_barrel_distortion_folds_back_into_the_image_is_not_seen() {
        let pinhole = Pinhole { width: 640, height: 480, fx: 610.0, fy: 610.0, cx: 319.5, cy: 239.5 };
        let lens = Lens { pinhole, distortion: [-0.3, 0.0, 0.0, 0.0, 0.0] };
        let far_out = Point3::new(1.8, 0.0, 1.0);
        assert!((0.0..640.0).contains(&lens.project(&far_out).x));
        assert_eq!(lens.pixel_of(&far_out), None);
        assert_eq!(lens.pixel_of(&Point3::new(0.0, 0.0, -1.0)), None);
        assert!(lens.pixel_of(&Point3::new(0.55, 0.4, 1.0)).is_some());
    }
}
