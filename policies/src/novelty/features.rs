//! One vector for a set of views, from any bundle that has an encoder.

use chanter_runtime::{Image, PolicyError};

use crate::cofactvla::{self, write_views};
use crate::engine::{Call, Options, Placement, Workspace};
use crate::preprocess::Preprocessor;
use crate::{Bundle, Family, LoadError, Shelf};

enum Input {
    /// The graph takes one view at a time.
    Single(Box<[Preprocessor]>),
    /// A VLA's takes all of its cameras at once.
    Vla(Box<cofactvla::Manifest>),
}

pub struct Features {
    input: Input,
    workspace: Workspace,
    call: Call,
}

impl Features {
    /// The graph that it needs for so many cameras, if the bundle has that.
    pub fn graph_of(bundle: &Bundle, cameras: usize) -> Result<&'static str, LoadError> {
        let advice = "or use a standalone encoder: chanter-models export facebook/dinov2-small dinov2";
        match &bundle.manifest().family {
            Family::CofactVla(own) if own.cameras.len() == cameras => Ok("vision"),
            Family::CofactVla(own) => Err(bundle.error(format!(
                "it sees through {} cameras, not {cameras}. Name as many, {advice}",
                own.cameras.len()
            ))),
            _ if bundle.has("features") => Ok("features"),
            _ => Err(bundle.error(format!("it was exported without its patch features. Export it again, {advice}"))),
        }
    }

    pub fn load(
        shelf: &mut Shelf,
        bundle: &Bundle,
        options: &Options,
        cameras: usize,
    ) -> Result<(Self, Placement), LoadError> {
        let graph = Self::graph_of(bundle, cameras)?;
        let graphs = shelf.graphs(bundle, options, &[graph])?;
        let (input, tokens) = match (&bundle.manifest().family, bundle.manifest().camera_inputs()) {
            (Family::CofactVla(own), _) => (Input::Vla(own.clone()), own.image_tokens()),
            (_, [camera, ..]) => (Input::Single([Preprocessor::new(camera)].into()), 0),
            _ => return Err(bundle.unfit("it has no camera")),
        };
        let assemble = || {
            let mut workspace = Workspace::new(graphs.clone(), [("tokens", tokens), ("text", 1)])?;
            let call = workspace.bind(graph)?;
            if let Input::Vla(own) = &input {
                // The rows that come out are then the image tokens, before any has met the text.
                let order = Vec::from_iter((0..tokens).map(|token| token as f32));
                for (name, values) in [("order", &order), ("positions", &order), ("text", &vec![0.0; own.sizes.width])]
                {
                    workspace.write(name, values)?;
                }
            }
            let mut features = Self { input, workspace, call };
            let grey = Image { width: 1, height: 1, rgb: vec![128; 3] };
            (0..features.workspace.warm_up_runs()).try_for_each(|_| features.of(&vec![&grey; cameras]).map(drop))?;
            Ok::<_, PolicyError>(features)
        };
        Ok((assemble().map_err(|error| bundle.unfit(error))?, graphs.placement.clone()))
    }

    /// Each view's, one after another.
    pub fn of(&mut self, views: &[&Image]) -> Result<Vec<f32>, PolicyError> {
        let mut features = Vec::new();
        match &mut self.input {
            Input::Single(preprocessor) => {
                for view in views {
                    Preprocessor::write(preprocessor, [*view], &mut self.workspace, "image")?;
                    self.workspace.run(self.call)?;
                    features.extend(self.workspace.read("mean_patch")?);
                }
            }
            Input::Vla(own) => {
                let sizes = own.sizes;
                write_views(own, views, &mut self.workspace)?;
                self.workspace.run(self.call)?;
                for tokens in self.workspace.read("hidden0")?.chunks(sizes.patches * sizes.width) {
                    let sum = |channel: usize| tokens[channel..].iter().step_by(sizes.width).sum::<f32>();
                    features.extend((0..sizes.width).map(|channel| sum(channel) / sizes.patches as f32));
                }
            }
        }
        if features.iter().all(|value| value.is_finite()) {
            Ok(features)
        } else {
            Err("a feature is NaN or infinite".into())
        }
    }
}
