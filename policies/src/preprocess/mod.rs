//! From a camera's frame to a model's input, in two steps.
//!
//! Reducing a frame reads the whole image, and can be done on the camera's thread or sent to a server. What is left for
//! the tick is to write the reduced image into the model's tensor.

mod letterbox;
mod resize;

use std::borrow::Cow;

use chanter_runtime::{Frame, Image, PolicyError, ReducedImage};

use crate::engine::Workspace;
pub(crate) use letterbox::Letterbox;
pub use resize::CameraInput;
use resize::Resize;

/// A camera's image, and what has been made of it already.
#[derive(Clone, Copy)]
pub struct View<'a> {
    image: &'a Image,
    reduced: &'a [ReducedImage],
}

impl<'a> From<&'a Image> for View<'a> {
    fn from(image: &'a Image) -> Self {
        Self { image, reduced: &[] }
    }
}

impl<'a> From<&'a Frame> for View<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self { image: &frame.image, reduced: &frame.reduced }
    }
}

enum Method {
    Resize(Box<Resize>),
    Letterbox(Letterbox),
}

/// For one of a model's cameras.
pub struct Preprocessor {
    method: Method,
    recipe: String,
}

impl Preprocessor {
    /// A world model's.
    pub(crate) fn resizing(camera: &CameraInput) -> Self {
        Self { recipe: camera.recipe(), method: Method::Resize(Box::new(Resize::new(camera))) }
    }

    /// A VLA's.
    pub(crate) fn letterboxing(letterbox: Letterbox) -> Self {
        Self { recipe: format!("letterbox {}", letterbox.size), method: Method::Letterbox(letterbox) }
    }

    /// Preprocessors with the same recipe can use each other's reduced images.
    pub fn recipe(&self) -> &str {
        &self.recipe
    }

    /// It does no work if the view has been reduced by this recipe already.
    pub fn reduce<'a>(&mut self, view: View<'a>) -> Result<Cow<'a, ReducedImage>, PolicyError> {
        if let Some(reduced) = view.reduced.iter().find(|reduced| reduced.recipe == self.recipe) {
            return Ok(Cow::Borrowed(reduced));
        } else if view.image.rgb.is_empty() {
            return Err(format!("a frame has no pixels, and was not reduced by \"{}\"", self.recipe).into());
        }
        let ([width, height], bytes) = match &mut self.method {
            Method::Resize(resize) => {
                resize.shrink(view.image).map(|image| ([image.width, image.height], image.rgb))?
            }
            Method::Letterbox(letterbox) => letterbox.sample(view.image),
        };
        Ok(Cow::Owned(ReducedImage { recipe: self.recipe.clone(), width, height, bytes }))
    }

    /// An image that gives the model the same input as this goal image, and is no larger than that. A VLA takes none.
    pub fn shrink_goal(&mut self, image: &Image) -> Result<Option<Image>, PolicyError> {
        match &mut self.method {
            Method::Resize(resize) => resize.shrink(image).map(Some),
            Method::Letterbox(_) => Ok(None),
        }
    }

    fn length(&self) -> usize {
        match &self.method {
            Method::Resize(resize) => 3 * resize.pixels(),
            Method::Letterbox(letterbox) => 3 * letterbox.size * letterbox.size,
        }
    }

    /// `None` if `reduced` is not of a size that this recipe gives.
    fn write_one(&self, reduced: &ReducedImage, planes: &mut [f32]) -> Option<()> {
        match &self.method {
            Method::Resize(resize) => resize.write(reduced, planes),
            Method::Letterbox(letterbox) => letterbox.write(reduced, planes),
        }
    }

    /// Writes each view as three planes: red, green, blue. With no view, the tensor's size is still checked.
    pub(crate) fn write<'a>(
        all: &mut [Self],
        views: impl IntoIterator<Item = impl Into<View<'a>>>,
        workspace: &mut Workspace,
        tensor: &str,
    ) -> Result<(), PolicyError> {
        workspace.fill(tensor, all.iter().map(Self::length).sum(), |mut room| {
            for (one, view) in all.iter_mut().zip(views) {
                let planes = room.split_off_mut(..one.length()).expect("the length is their sum");
                let reduced = one.reduce(view.into())?;
                let written = one.write_one(&reduced, planes);
                written.ok_or_else(|| format!("a frame is not of the size that \"{}\" gives", one.recipe))?;
            }
            room.fill(0.0);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use chanter_runtime::Time;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Bundle;

    fn preprocessors() -> [Preprocessor; 2] {
        ["builtin:intact-reach", "builtin:pi05-mini"]
            .map(|name| Bundle::open(name, ".".as_ref()).unwrap().model().preprocessors().remove(0))
    }

    fn input(preprocessor: &Preprocessor, reduced: &ReducedImage) -> Option<Vec<f32>> {
        let mut planes = vec![f32::NAN; preprocessor.length()];
        preprocessor.write_one(reduced, &mut planes).map(|()| planes)
    }

    #[test]
    fn a_frame_that_was_reduced_on_arrival_needs_no_pixels_and_any_other_size_is_refused() {
        let (random, mut both) = (&mut rand_pcg::Pcg64::seed_from_u64(0), preprocessors());
        for _ in 0..100 {
            let (width, height) = (random.random_range(1..200), random.random_range(1..200));
            let image = Image { width, height, rgb: (0..3 * width * height).map(|_| random.random()).collect() };
            let reduced = both.each_mut().map(|one| one.reduce((&image).into()).unwrap().into_owned());
            let frame = Frame { reduced: reduced.to_vec(), ..Frame::new(Image::grey(0, 0), Time::ZERO) };
            for (one, own) in both.iter_mut().zip(&reduced) {
                assert_eq!(*one.reduce((&frame).into()).unwrap(), *own);
                assert!(one.reduce((&frame.image).into()).is_err());
                assert!(input(one, own).unwrap().iter().all(|value| value.is_finite()));
                let cut = own.bytes[..random.random_range(0..own.bytes.len())].to_vec();
                assert!(input(one, &ReducedImage { bytes: cut, ..own.clone() }).is_none());
                // A station may claim any size.
                input(
                    one,
                    &ReducedImage { width: random.random::<u32>() >> random.random_range(0..32), ..own.clone() },
                );
            }
        }
    }
}
