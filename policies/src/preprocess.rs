//! From a camera's frame to a model's input.

use chanter_runtime::{Image, PolicyError};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ImageView, ResizeAlg, ResizeOptions, Resizer};
use serde::Deserialize;

/// The whole frame is resized with an antialiased filter, scaled to 0..1, then standardised.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CameraInput {
    pub name: String,
    pub width: u32,
    pub height: u32,
    #[serde(default)]
    filter: Filter,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filter {
    #[default]
    Bilinear,
    Bicubic,
}

impl CameraInput {
    /// The numbers in its three planes.
    pub(crate) fn length(&self) -> usize {
        3 * self.width as usize * self.height as usize
    }

    pub(crate) fn check(cameras: &[Self]) -> Result<(), &'static str> {
        let sound = !cameras.is_empty() && cameras.iter().flat_map(|camera| camera.std).all(|spread| spread > 0.0);
        sound.then_some(()).ok_or("it needs a camera, with a standard deviation above zero for each colour")
    }

    /// What a model's input looks like.
    pub(crate) fn picture(&self, planes: &[f32]) -> Image {
        let pixels = planes.len() / 3;
        let level = |at: usize| (planes[at % 3 * pixels + at / 3] * self.std[at % 3] + self.mean[at % 3]) * 255.0 + 0.5;
        Image { width: self.width, height: self.height, rgb: (0..planes.len()).map(|at| level(at) as u8).collect() }
    }
}

pub struct Preprocessor {
    options: ResizeOptions,
    resizer: Resizer,
    resized: TypedImage<'static, U8x3>,
    /// The input for each level of each channel.
    levels: [[f32; 256]; 3],
}

impl Preprocessor {
    pub fn new(camera: &CameraInput) -> Self {
        let standardise = |channel: usize, level| (level as f32 / 255.0 - camera.mean[channel]) / camera.std[channel];
        let filter = match camera.filter {
            Filter::Bilinear => FilterType::Bilinear,
            Filter::Bicubic => FilterType::CatmullRom,
        };
        Self {
            options: ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)),
            resizer: Resizer::new(),
            resized: TypedImage::new(camera.width, camera.height),
            levels: std::array::from_fn(|channel| std::array::from_fn(|level| standardise(channel, level))),
        }
    }

    fn resize(&mut self, image: &Image) -> Result<(), PolicyError> {
        let source = TypedImageRef::<U8x3>::from_buffer(image.width, image.height, &image.rgb)?;
        // The untyped call would compile every pixel format.
        Ok(self.resizer.resize_typed(&source, &mut self.resized, &self.options)?)
    }

    /// An image that gives the model the same input, and is no larger than that.
    pub fn shrink(&mut self, image: &Image) -> Result<Image, PolicyError> {
        self.resize(image)?;
        let rgb = self.resized.pixels().iter().flat_map(|pixel| pixel.0).collect();
        Ok(Image { width: self.resized.width(), height: self.resized.height(), rgb })
    }

    /// Writes three planes: red, green, blue.
    pub(crate) fn fill(&mut self, image: &Image, planes: &mut [f32]) -> Result<(), PolicyError> {
        self.resize(image)?;
        let pixels = self.resized.pixels();
        for (channel, plane) in planes.chunks_mut(pixels.len()).enumerate() {
            for (input, pixel) in plane.iter_mut().zip(pixels) {
                *input = self.levels[channel][usize::from(pixel.0[channel])];
            }
        }
        Ok(())
    }
}
