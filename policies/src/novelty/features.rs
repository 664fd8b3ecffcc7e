//! One vector for a set of views, from any bundle that has an encoder.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use crate::engine::{Check, Graphs, Options, Placement};
use crate::{Bundle, LoadError, ModelCache, Preprocessor};

/// What to do when a bundle cannot give features.
pub(crate) const STANDALONE_ADVICE: &str =
    "or use a standalone encoder: chanter-models export facebook/dinov2-small dinov2";

/// A family's way from views to their features.
pub(crate) trait Encoder {
    /// Each view's features, one after another.
    fn encode(&mut self, preprocessors: &mut [Preprocessor], views: &[&Image]) -> Result<Vec<f32>, PolicyError>;
}

pub struct Features {
    encoder: Box<dyn Encoder>,
    preprocessors: Vec<Preprocessor>,
}

impl Features {
    pub fn load(
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
        cameras: usize,
    ) -> Result<(Self, Placement), LoadError> {
        let model = bundle.model();
        model.check_encoder(bundle, cameras)?;
        cache.load(bundle, options, |graphs: &Rc<Graphs>, check: &mut Check| {
            let mut features =
                Self { encoder: model.bind_encoder(graphs, check)?, preprocessors: model.preprocessors() };
            features.of(&vec![&Image::grey(1, 1); cameras])?;
            Ok(features)
        })
    }

    /// Each view's features, one after another.
    pub fn of(&mut self, views: &[&Image]) -> Result<Vec<f32>, PolicyError> {
        let features = self.encoder.encode(&mut self.preprocessors, views)?;
        if features.iter().all(|value| value.is_finite()) {
            Ok(features)
        } else {
            Err("a feature is NaN or infinite".into())
        }
    }
}
