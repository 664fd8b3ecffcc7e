//! The graph `features`, which gives one view's mean patch token. World models have it too.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use crate::engine::{Call, Check, Graphs, Workspace};
use crate::novelty::{Encoder, STANDALONE_ADVICE};
use crate::{Bundle, LoadError, Preprocessor};

pub struct MeanPatch {
    call: Rc<Call>,
    workspace: Workspace,
}

impl MeanPatch {
    pub fn check_bundle(bundle: &Bundle) -> Result<(), LoadError> {
        if bundle.has("features") {
            return Ok(());
        }
        Err(bundle.error(format!("it was exported without its patch features. Export it again, {STANDALONE_ADVICE}")))
    }

    pub fn bind(graphs: &Rc<Graphs>, check: &mut Check) -> Result<Self, PolicyError> {
        let mut workspace = Workspace::new(graphs, []);
        let call = workspace.bind("features")?;
        check.graph(&call)?;
        Ok(Self { call, workspace })
    }
}

impl Encoder for MeanPatch {
    fn encode(&mut self, preprocessors: &mut [Preprocessor], views: &[&Image]) -> Result<Vec<f32>, PolicyError> {
        let mut features = Vec::new();
        for view in views {
            Preprocessor::write(&mut preprocessors[..1], [*view], &mut self.workspace, "image")?;
            self.call.run()?;
            features.extend(self.workspace.read("mean_patch")?);
        }
        Ok(features)
    }
}
