//! The model's three graphs, taking and giving actions in the checkpoint's own units.

use chanter_runtime::{Image, PolicyError};

use super::manifest::{Manifest, MissingAction};
use super::preprocess::Preprocessor;
use crate::engine::{Call, Options, Placement, Workspace};
use crate::{Bundle, LoadError, Shelf};

pub type Latent = Vec<f32>;

/// Sequences of actions are flat: one action's numbers, then the next one's.
pub struct WorldModel {
    manifest: Manifest,
    preprocessors: Vec<Preprocessor>,
    planes: Vec<f32>,
    workspace: Workspace,
    /// Images to a latent.
    encode: Call,
    /// A latent, the goal's latent and the previous block to a whole plan.
    direct: Call,
    /// A window of latents and blocks to the latent after each.
    predict: Call,
}

impl WorldModel {
    pub fn load(shelf: &mut Shelf, bundle: &Bundle, options: &Options) -> Result<(Self, Placement), LoadError> {
        let (manifest, graphs) = (bundle.intact()?.clone(), shelf.graphs(bundle, options)?);
        let placement = graphs.placement.clone();
        let assemble = || {
            let mut workspace = Workspace::new(graphs, None::<(String, usize)>)?;
            let (encode, direct, predict) =
                (workspace.bind("encode")?, workspace.bind("direct")?, workspace.bind("predict")?);
            let planes = manifest.cameras.iter().map(|camera| 3 * camera.width as usize * camera.height as usize).sum();
            let preprocessors = manifest.cameras.iter().map(Preprocessor::new).collect();
            Self { manifest, preprocessors, planes: vec![0.0; planes], workspace, encode, direct, predict }.warmed_up()
        };
        Ok((assemble().map_err(|error| bundle.unfit(error))?, placement))
    }

    /// This also finds any size on which the manifest and the graphs disagree.
    fn warmed_up(mut self) -> Result<Self, PolicyError> {
        let (latent, block) = (vec![0.0; self.manifest.layout.latent], vec![0.0; self.block_length()]);
        for _ in 0..self.workspace.warm_up_runs() {
            self.encode([])?;
            self.plan(&latent, &latent, &[])?;
            let (found, implied) = (self.workspace.read("plan")?.len(), self.manifest.layout.horizon * block.len());
            if found != implied {
                return Err(
                    ort::Error::new(format!("plan has {found} numbers, and the manifest implies {implied}")).into()
                );
            }
            self.roll(&latent, &block)?;
        }
        Ok(self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Takes one image for each of the manifest's cameras, in its order.
    pub fn encode<'a>(&mut self, images: impl IntoIterator<Item = &'a Image>) -> Result<Latent, PolicyError> {
        let view = self.planes.len() / self.preprocessors.len();
        for ((planes, preprocessor), image) in self.planes.chunks_mut(view).zip(&mut self.preprocessors).zip(images) {
            preprocessor.fill(image, planes)?;
        }
        self.workspace.write("images", &self.planes)?;
        self.workspace.run(self.encode)?;
        Ok(self.workspace.read("latent")?.into())
    }

    /// The Direct plan. `previous` holds the actions executed so far, oldest first, however many.
    pub fn plan(&mut self, latent: &[f32], goal: &[f32], previous: &[f32]) -> Result<Vec<f32>, PolicyError> {
        let (mean, std) = (&self.manifest.action.mean, &self.manifest.action.std);
        let mut block = match self.manifest.layout.missing_action {
            MissingAction::RawZero => vec![0.0; self.block_length()],
            MissingAction::Mean => mean.repeat(self.manifest.layout.block),
        };
        block.iter_mut().rev().zip(previous.iter().rev()).for_each(|(slot, value)| *slot = *value);
        let block = self.standardise(&block);
        for (name, values) in [("latent", latent), ("goal", goal), ("previous", &block)] {
            self.workspace.write(name, values)?;
        }
        self.workspace.run(self.direct)?;
        let statistics = mean.iter().zip(std).cycle();
        Ok(self.workspace.read("plan")?.iter().zip(statistics).map(|(value, (mean, std))| value * std + mean).collect())
    }

    /// The latent predicted after `actions`, which must be a whole number of blocks.
    pub fn roll(&mut self, latent: &[f32], actions: &[f32]) -> Result<Latent, PolicyError> {
        let (size, block, window) = (latent.len(), self.block_length(), self.manifest.layout.window);
        let (mut latents, actions) = (latent.to_vec(), self.standardise(actions));
        for steps in 1..=actions.len() / block {
            // The predictor is causal, so what lies in the window beyond these does not matter.
            let (first, seen) = (steps.saturating_sub(window), steps.min(window));
            let padded = |values: &[f32], length: usize| [values, &vec![0.0; length - values.len()]].concat();
            self.workspace.write("latents", &padded(&latents[first * size..], window * size))?;
            self.workspace.write("blocks", &padded(&actions[first * block..steps * block], window * block))?;
            self.workspace.run(self.predict)?;
            latents.extend_from_slice(&self.workspace.read("next")?[(seen - 1) * size..seen * size]);
        }
        Ok(latents.split_off(latents.len() - size))
    }

    /// The squared distance from the goal's latent that `actions` are predicted to leave.
    pub fn cost(&mut self, latent: &[f32], goal: &[f32], actions: &[f32]) -> Result<f32, PolicyError> {
        Ok(self.roll(latent, actions)?.iter().zip(goal).map(|(reached, wanted)| (reached - wanted).powi(2)).sum())
    }

    fn block_length(&self) -> usize {
        self.manifest.layout.block * self.manifest.action_size()
    }

    fn standardise(&self, actions: &[f32]) -> Vec<f32> {
        let statistics = self.manifest.action.mean.iter().zip(&self.manifest.action.std).cycle();
        actions.iter().zip(statistics).map(|(value, (mean, std))| (value - mean) / std).collect()
    }
}
