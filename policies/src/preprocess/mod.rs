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
                let written = match &one.method {
                    Method::Resize(resize) => resize.write(&reduced, planes),
                    Method::Letterbox(letterbox) => letterbox.write(&reduced, planes),
                };
                written.ok_or_else(|| format!("a frame is not of the size that \"{}\" gives", one.recipe))?;
            }
            room.fill(0.0);
            Ok(())
        })
    }
}
