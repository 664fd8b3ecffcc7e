//! One vector for a set of views, from any bundle that has an encoder.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use crate::cofactvla::VisionTower;
use crate::engine::{Call, Check, Graphs, Options, Placement, Workspace};
use crate::{Bundle, Family, LoadError, Preprocessor, Shelf};

enum Encoder {
    /// The graph takes one view at a time.
    Single(Rc<Call>, Workspace),
    /// A VLA's takes all of its cameras at once.
    Vla(Box<VisionTower>),
}

pub struct Features {
    encoder: Encoder,
    preprocessors: Vec<Preprocessor>,
}

impl Features {
    /// Refuses a bundle that cannot give features for so many cameras.
    pub fn check_bundle(bundle: &Bundle, cameras: usize) -> Result<(), LoadError> {
        let advice = "or use a standalone encoder: chanter-models export facebook/dinov2-small dinov2";
        match &bundle.manifest().family {
            Family::CofactVla(own) if own.cameras.len() == cameras => Ok(()),
            Family::CofactVla(own) => Err(bundle.error(format!(
                "it sees through {} cameras, not {cameras}. Name as many, {advice}",
                own.cameras.len()
            ))),
            _ if bundle.has("features") => Ok(()),
            _ => Err(bundle.error(format!("it was exported without its patch features. Export it again, {advice}"))),
        }
    }

    pub fn load(
        shelf: &mut Shelf,
        bundle: &Bundle,
        options: &Options,
        cameras: usize,
    ) -> Result<(Self, Placement), LoadError> {
        Self::check_bundle(bundle, cameras)?;
        shelf.load(bundle, options, |graphs: &Rc<Graphs>, check: &mut Check| {
            let encoder = match bundle.manifest().family {
                Family::CofactVla(_) => Encoder::Vla(Box::new(VisionTower::bind(graphs, bundle, check)?)),
                _ => {
                    let mut workspace = Workspace::new(graphs, []);
                    let call = workspace.bind("features")?;
                    check.graph(&call)?;
                    Encoder::Single(call, workspace)
                }
            };
            let mut features = Self { encoder, preprocessors: bundle.manifest().preprocessors() };
            features.of(&vec![&Image::grey(1, 1); cameras])?;
            Ok(features)
        })
    }

    /// Each view's, one after another.
    pub fn of(&mut self, views: &[&Image]) -> Result<Vec<f32>, PolicyError> {
        let mut features = Vec::new();
        match &mut self.encoder {
            Encoder::Single(call, workspace) => {
                for view in views {
                    Preprocessor::write(&mut self.preprocessors[..1], [*view], workspace, "image")?;
                    call.run()?;
                    features.extend(workspace.read("mean_patch")?);
                }
            }
            Encoder::Vla(tower) => {
                Preprocessor::write(&mut self.preprocessors, views.iter().copied(), &mut tower.workspace, "images")?;
                features = tower.mean_tokens()?;
            }
        }
        if features.iter().all(|value| value.is_finite()) {
            Ok(features)
        } else {
            Err("a feature is NaN or infinite".into())
        }
    }
}
