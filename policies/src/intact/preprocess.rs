//! From a camera's frame to a model's input.

use chanter_runtime::{Image, PolicyError};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::manifest::CameraInput;

pub(crate) struct Preprocessor {
    resizer: Resizer,
    resized: TypedImage<'static, U8x3>,
    /// The input for each level of each channel.
    levels: [[f32; 256]; 3],
}

impl Preprocessor {
    pub fn new(camera: &CameraInput) -> Self {
        let standardise = |channel: usize, level| (level as f32 / 255.0 - camera.mean[channel]) / camera.std[channel];
        Self {
            resizer: Resizer::new(),
            resized: TypedImage::new(camera.width, camera.height),
            levels: std::array::from_fn(|channel| std::array::from_fn(|level| standardise(channel, level))),
        }
    }

    /// Writes three planes: red, green, blue.
    pub fn fill(&mut self, image: &Image, planes: &mut [f32]) -> Result<(), PolicyError> {
        let source = TypedImageRef::<U8x3>::from_buffer(image.width, image.height, &image.rgb)?;
        let bilinear = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        // The untyped call would compile every pixel format.
        self.resizer.resize_typed(&source, &mut self.resized, &bilinear)?;
        let pixels = self.resized.pixels();
        for (channel, plane) in planes.chunks_mut(pixels.len()).enumerate() {
            for (input, pixel) in plane.iter_mut().zip(pixels) {
                *input = self.levels[channel][usize::from(pixel.0[channel])];
            }
        }
        Ok(())
    }
}
