//! What a VLA's vision tower makes of its views, for the novelty monitor.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use super::packing::Packing;
use super::{Manifest, check};
use crate::Preprocessor;
use crate::engine::{Call, Check, Graphs, Workspace};
use crate::novelty::Encoder;

pub struct VisionTower {
    manifest: Manifest,
    packing: Packing,
    call: Rc<Call>,
    workspace: Workspace,
}

impl VisionTower {
    pub fn bind(graphs: &Rc<Graphs>, manifest: Manifest, check: &mut Check) -> Result<Self, PolicyError> {
        let bundle = &graphs.bundle;
        let packing = Packing { image_tokens: manifest.image_tokens(), text_tokens: 1, chunk_rows: 0, branches: 1 };
        let mut workspace = Workspace::new(graphs, packing.sizes());
        let mut tower = Self { manifest, packing, call: workspace.bind("vision")?, workspace };
        if bundle.manifest().format == 1 {
            check::one_graph(graphs, bundle, "vision", check)?;
            return Ok(tower);
        }
        if check.needs_decoy() {
            tower.mean_tokens()?;
        }
        tower.workspace.write("images", &check.stored("chunk.images")?)?;
        check.compare("a view's mean token", &tower.mean_tokens()?, &check.stored("chunk.mean_tokens")?)?;
        Ok(tower)
    }

    /// For each of the views, which must have been written, the mean of its tokens before any has met the text.
    fn mean_tokens(&mut self) -> Result<Vec<f32>, PolicyError> {
        let (patches, width) = (self.manifest.sizes.patches, self.manifest.sizes.width);
        self.workspace.write("text", &vec![0.0; width])?;
        self.packing.write(0, &mut self.workspace)?;
        self.call.run()?;
        let hidden = self.workspace.read("hidden0")?;
        let mean =
            |tokens: &[f32], channel: usize| tokens[channel..].iter().step_by(width).sum::<f32>() / patches as f32;
        let views = hidden.chunks(patches * width).take(self.manifest.cameras.len());
        Ok(views.flat_map(|tokens| (0..width).map(|channel| mean(tokens, channel))).collect())
    }
}

impl Encoder for VisionTower {
    fn encode(&mut self, preprocessors: &mut [Preprocessor], views: &[&Image]) -> Result<Vec<f32>, PolicyError> {
        Preprocessor::write(preprocessors, views.iter().copied(), &mut self.workspace, "images")?;
        self.mean_tokens()
    }
}
