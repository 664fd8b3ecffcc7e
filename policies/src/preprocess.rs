//! From a camera's frame to a model's input.

use chanter_runtime::{Image, PolicyError};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ImageView, ResizeAlg, ResizeOptions, Resizer};
use serde::Deserialize;

use crate::engine::Workspace;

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
    /// For each channel, an input is its level times the first of these, plus the second.
    lines: [[f32; 2]; 3],
}

impl Preprocessor {
    pub fn new(camera: &CameraInput) -> Self {
        let line = |channel: usize| [1.0 / 255.0, -camera.mean[channel]].map(|value| value / camera.std[channel]);
        let filter = match camera.filter {
            Filter::Bilinear => FilterType::Bilinear,
            Filter::Bicubic => FilterType::CatmullRom,
        };
        Self {
            options: ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)),
            resizer: Resizer::new(),
            resized: TypedImage::new(camera.width, camera.height),
            lines: std::array::from_fn(line),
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

    /// Writes each image as three planes: red, green, blue. With no image, the tensor's size is still checked.
    pub(crate) fn write<'a>(
        all: &mut [Self],
        images: impl IntoIterator<Item = &'a Image>,
        workspace: &mut Workspace,
        tensor: &str,
    ) -> Result<(), PolicyError> {
        let length = all.iter().map(|one| 3 * one.resized.pixels().len()).sum();
        workspace.fill(tensor, length, |mut room| {
            for (one, image) in all.iter_mut().zip(images) {
                one.resize(image)?;
                let planes = room.split_off_mut(..3 * one.resized.pixels().len()).expect("the length is their sum");
                to_planes(one.resized.pixels(), one.lines, planes);
            }
            room.fill(0.0);
            Ok(())
        })
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn to_planes(pixels: &[U8x3], lines: [[f32; 2]; 3], planes: &mut [f32]) {
    let (red, rest) = planes.split_at_mut(pixels.len());
    let (green, blue) = rest.split_at_mut(pixels.len());
    for (((pixel, red), green), blue) in pixels.iter().zip(red).zip(green).zip(blue) {
        let input = |channel: usize| f32::from(pixel.0[channel]) * lines[channel][0] + lines[channel][1];
        (*red, *green, *blue) = (input(0), input(1), input(2));
    }
}
