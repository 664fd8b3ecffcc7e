//! The model's three graphs, taking and giving actions in the checkpoint's own units.

use chanter_runtime::{Image, PolicyError};

use crate::bundle::MissingAction;
use crate::engine::{self, Graph, Options, Placement};
use crate::preprocess::Preprocessor;
use crate::{Bundle, LoadError, Manifest};

pub type Latent = Vec<f32>;

/// Sequences of actions are flat: one action's numbers, then the next one's.
pub struct WorldModel {
    manifest: Manifest,
    preprocessors: Vec<Preprocessor>,
    /// Images to a latent.
    encode: Graph,
    /// A latent, the goal's latent and the previous block to a whole plan.
    direct: Graph,
    /// A window of latents and blocks to the latent after each.
    predict: Graph,
}

impl WorldModel {
    pub fn load(bundle: &Bundle, options: &Options) -> Result<(Self, Placement), LoadError> {
        let ([encode, direct, predict], placement) = engine::load(bundle, ["encode", "direct", "predict"], options)?;
        let manifest = bundle.manifest().clone();
        let (layout, block) = (manifest.intact, manifest.intact.block * manifest.action_size());
        let planes = manifest.cameras.iter().map(|camera| 3 * camera.width as usize * camera.height as usize).sum();
        let (latent, latents) = (layout.latent, layout.window * layout.latent);
        let expected = [
            (&encode, vec![planes, latent]),
            (&direct, vec![latent, latent, block, layout.horizon * block]),
            (&predict, vec![latents, layout.window * block, latents]),
        ];
        for (graph, lengths) in expected {
            let ports = graph.signature().concat();
            if !ports.iter().map(|(_, length)| length).eq(&lengths) {
                return Err(bundle.error(format!(
                    "its manifest implies sizes {lengths:?}, but a graph has {ports:?}. Export it again"
                )));
            }
        }
        let preprocessors = manifest.cameras.iter().map(Preprocessor::new).collect();
        Ok((Self { manifest, preprocessors, encode, direct, predict }, placement))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Takes one image for each of the manifest's cameras, in its order.
    pub fn encode<'a>(&mut self, images: impl IntoIterator<Item = &'a Image>) -> Result<Latent, PolicyError> {
        let input = self.encode.input(0);
        let views = input.chunks_mut(input.len() / self.preprocessors.len());
        for ((planes, preprocessor), image) in views.zip(&mut self.preprocessors).zip(images) {
            preprocessor.fill(image, planes)?;
        }
        self.encode.run()?;
        Ok(self.encode.output(0).into())
    }

    /// The Direct plan. `previous` holds the actions executed so far, oldest first, however many.
    pub fn plan(&mut self, latent: &[f32], goal: &[f32], previous: &[f32]) -> Result<Vec<f32>, PolicyError> {
        let (mean, std) = (&self.manifest.action.mean, &self.manifest.action.std);
        let mut block = match self.manifest.intact.missing_action {
            MissingAction::RawZero => vec![0.0; self.block_length()],
            MissingAction::Mean => mean.repeat(self.manifest.intact.block),
        };
        block.iter_mut().rev().zip(previous.iter().rev()).for_each(|(slot, value)| *slot = *value);
        let block = self.standardise(&block);
        for (index, values) in [latent, goal, &block].into_iter().enumerate() {
            self.direct.input(index).copy_from_slice(values);
        }
        self.direct.run()?;
        let statistics = mean.iter().zip(std).cycle();
        Ok(self.direct.output(0).iter().zip(statistics).map(|(value, (mean, std))| value * std + mean).collect())
    }

    /// The latent predicted after `actions`, which must be a whole number of blocks.
    pub fn roll(&mut self, latent: &[f32], actions: &[f32]) -> Result<Latent, PolicyError> {
        let (size, block, window) = (latent.len(), self.block_length(), self.manifest.intact.window);
        let (mut latents, actions) = (latent.to_vec(), self.standardise(actions));
        for steps in 1..=actions.len() / block {
            // The predictor is causal, so what lies in the window beyond these does not matter.
            let (first, seen) = (steps.saturating_sub(window), steps.min(window));
            self.predict.input(0)[..seen * size].copy_from_slice(&latents[first * size..]);
            self.predict.input(1)[..seen * block].copy_from_slice(&actions[first * block..steps * block]);
            self.predict.run()?;
            latents.extend_from_slice(&self.predict.output(0)[(seen - 1) * size..seen * size]);
        }
        Ok(latents.split_off(latents.len() - size))
    }

    /// The squared distance from the goal's latent that `actions` are predicted to leave.
    pub fn cost(&mut self, latent: &[f32], goal: &[f32], actions: &[f32]) -> Result<f32, PolicyError> {
        Ok(self.roll(latent, actions)?.iter().zip(goal).map(|(reached, wanted)| (reached - wanted).powi(2)).sum())
    }

    fn block_length(&self) -> usize {
        self.manifest.intact.block * self.manifest.action_size()
    }

    fn standardise(&self, actions: &[f32]) -> Vec<f32> {
        let statistics = self.manifest.action.mean.iter().zip(&self.manifest.action.std).cycle();
        actions.iter().zip(statistics).map(|(value, (mean, std))| (value - mean) / std).collect()
    }
}
