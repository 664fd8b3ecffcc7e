//! From a camera's frame to a world model's input.

use chanter_runtime::{Image, PolicyError, ReducedImage};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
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
    pub(crate) fn check(cameras: &[Self]) -> Result<(), &'static str> {
        let sound = !cameras.is_empty() && cameras.iter().flat_map(|camera| camera.std).all(|spread| spread > 0.0);
        sound.then_some(()).ok_or("it needs a camera, with a standard deviation above zero for each colour")
    }

    pub(super) fn recipe(&self) -> String {
        format!("{:?} {}x{}", self.filter, self.width, self.height)
    }

    /// What a model's input looks like.
    pub(crate) fn picture(&self, planes: &[f32]) -> Image {
        let pixels = planes.len() / 3;
        let level = |at: usize| (planes[at % 3 * pixels + at / 3] * self.std[at % 3] + self.mean[at % 3]) * 255.0 + 0.5;
        Image { width: self.width, height: self.height, rgb: (0..planes.len()).map(|at| level(at) as u8).collect() }
    }
}

pub(super) struct Resize {
    options: ResizeOptions,
    resizer: Resizer,
    width: u32,
    height: u32,
    /// For each channel, an input is its level times the first of these, plus the second.
    lines: [[f32; 2]; 3],
}

impl Resize {
    pub fn new(camera: &CameraInput) -> Self {
        let line = |channel: usize| [1.0 / 255.0, -camera.mean[channel]].map(|value| value / camera.std[channel]);
        let filter = match camera.filter {
            Filter::Bilinear => FilterType::Bilinear,
            Filter::Bicubic => FilterType::CatmullRom,
        };
        Self {
            options: ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)),
            resizer: Resizer::new(),
            width: camera.width,
            height: camera.height,
            lines: std::array::from_fn(line),
        }
    }

    pub fn pixels(&self) -> usize {
        self.width as usize * self.height as usize
    }

    pub fn shrink(&mut self, image: &Image) -> Result<Image, PolicyError> {
        let mut shrunk = Image { width: self.width, height: self.height, rgb: vec![0; 3 * self.pixels()] };
        let source = TypedImageRef::<U8x3>::from_buffer(image.width, image.height, &image.rgb)?;
        let mut room = TypedImage::<U8x3>::from_buffer(self.width, self.height, &mut shrunk.rgb)?;
        // The untyped call would compile every pixel format.
        self.resizer.resize_typed(&source, &mut room, &self.options)?;
        Ok(shrunk)
    }

    /// `None` if `reduced` is not of the size that `shrink` gives.
    pub fn write(&self, reduced: &ReducedImage, planes: &mut [f32]) -> Option<()> {
        (reduced.bytes.len() == planes.len()).then(|| to_planes(reduced.bytes.as_chunks().0, self.lines, planes))
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn to_planes(pixels: &[[u8; 3]], lines: [[f32; 2]; 3], planes: &mut [f32]) {
    let (red, rest) = planes.split_at_mut(pixels.len());
    let (green, blue) = rest.split_at_mut(pixels.len());
    for (((pixel, red), green), blue) in pixels.iter().zip(red).zip(green).zip(blue) {
        let input = |channel: usize| f32::from(pixel[channel]) * lines[channel][0] + lines[channel][1];
        (*red, *green, *blue) = (input(0), input(1), input(2));
    }
}
