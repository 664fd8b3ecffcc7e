//! From a camera's frame to a model's input.

use chanter_runtime::{Image, PolicyError};
use fast_image_resize::images::{Image as Buffer, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::manifest::CameraInput;

pub(crate) struct Preprocessor {
    resizer: Resizer,
    resized: Buffer<'static>,
    /// The input for each level of each channel.
    levels: [[f32; 256]; 3],
}

impl Preprocessor {
    pub fn new(camera: &CameraInput) -> Self {
        let standardise = |channel: usize, level| (level as f32 / 255.0 - camera.mean[channel]) / camera.std[channel];
        Self {
            resizer: Resizer::new(),
            resized: Buffer::new(camera.width, camera.height, PixelType::U8x3),
            levels: std::array::from_fn(|channel| std::array::from_fn(|level| standardise(channel, level))),
        }
    }

    /// Writes three planes: red, green, blue.
    pub fn fill(&mut self, image: &Image, planes: &mut [f32]) -> Result<(), PolicyError> {
        let source = ImageRef::new(image.width, image.height, &image.rgb, PixelType::U8x3)?;
        let bilinear = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        self.resizer.resize(&source, &mut self.resized, &bilinear)?;
        let pixels = self.resized.buffer().as_chunks::<3>().0;
        for (channel, plane) in planes.chunks_mut(pixels.len()).enumerate() {
            for (input, pixel) in plane.iter_mut().zip(pixels) {
                *input = self.levels[channel][usize::from(pixel[channel])];
            }
        }
        Ok(())
    }
}
