//! The model's graphs. Actions are in the checkpoint's own units, unless they are said to be standardised.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use super::manifest::{Manifest, MissingAction};
use crate::engine::{Call, Graphs, Options, Placement, Workspace};
use crate::planners::{Planner, Search};
use crate::preprocess::Preprocessor;
use crate::stages::{self, Stage};
use crate::{Bundle, LoadError, Shelf};

pub type Latent = Vec<f32>;

/// Sequences of actions are flat: one action's numbers, then the next one's.
pub struct WorldModel {
    pub(super) manifest: Manifest,
    pub(super) search: Search,
    preprocessors: Vec<Preprocessor>,
    workspace: Workspace,
    /// Images to a latent.
    encode: Call,
    /// A latent, the goal's latent and the previous block to the actor's whole plan.
    direct: Option<Call>,
    /// A window of latents and blocks to the latent after each.
    predict: Call,
    /// Plans to their distances from the goal after each block. There is one for each number of plans.
    rollouts: Vec<(usize, Workspace, Call)>,
    graphs: Rc<Graphs>,
}

impl WorldModel {
    /// Loads only the graphs that `search` needs.
    pub fn load(
        shelf: &mut Shelf,
        bundle: &Bundle,
        options: &Options,
        search: &Search,
    ) -> Result<(Self, Placement), LoadError> {
        let manifest = bundle.world_model()?.clone();
        search.check().map_err(|problem| bundle.error(problem))?;
        let wanted = Self::graphs_for(bundle, search.planner)?;
        let graphs = shelf.graphs(bundle, options, &wanted)?;
        let assemble = || {
            let mut workspace = Workspace::new(graphs.clone(), None::<(String, usize)>)?;
            let (encode, predict) = (workspace.bind("encode")?, workspace.bind("predict")?);
            let direct = search.planner.needs_actor().then(|| workspace.bind("direct")).transpose()?;
            let preprocessors = manifest.cameras.iter().map(Preprocessor::new).collect();
            let (search, rollouts, graphs) = (*search, Vec::new(), graphs.clone());
            Self { manifest, search, preprocessors, workspace, encode, direct, predict, rollouts, graphs }.warmed_up()
        };
        Ok((assemble().map_err(|error| bundle.unfit(error))?, graphs.placement.clone()))
    }

    /// Refuses a planner that the bundle cannot serve.
    pub fn graphs_for(bundle: &Bundle, planner: Planner) -> Result<Vec<&'static str>, LoadError> {
        let needs = [
            (true, "encode", "it has no action MLP, so it cannot plan. Export it with --action-mlp"),
            (planner.needs_actor(), "direct", "it has no actor, which this planner needs. Use cem or mppi"),
            (true, "predict", "it has no predictor. Export it again"),
            (planner != Planner::Direct, "rollout", "it was exported for Direct alone. Export or train it again"),
        ];
        let needed = needs.into_iter().filter(|(is_needed, ..)| *is_needed);
        needed
            .map(|(_, graph, lack)| bundle.has(graph).then_some(graph).ok_or_else(|| bundle.error(lack.into())))
            .collect()
    }

    /// This also finds any size on which the manifest and the graphs disagree.
    fn warmed_up(mut self) -> Result<Self, PolicyError> {
        let (latent, length) = (vec![0.0; self.manifest.layout.latent], self.manifest.plan_length());
        let counts = match self.search.planner {
            Planner::Direct => vec![],
            Planner::Guarded | Planner::Verify => vec![self.search.samples, 1],
            _ => vec![self.search.samples],
        };
        for _ in 0..self.workspace.warm_up_runs() {
            self.encode([])?;
            if self.direct.is_some() && self.propose(&latent, &latent, &[])?.len() != length {
                return Err(format!("its plan does not have the {length} numbers that the manifest implies").into());
            }
            self.roll(&latent, &vec![0.0; self.manifest.block_length()])?;
            for count in &counts {
                self.distances(Some((&latent, &latent)), &vec![0.0; count * length])?;
            }
        }
        Ok(self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Takes one image for each of the manifest's cameras, in its order.
    pub fn encode<'a>(&mut self, images: impl IntoIterator<Item = &'a Image>) -> Result<Latent, PolicyError> {
        stages::begin(Stage::Preprocess);
        Preprocessor::write(&mut self.preprocessors, images, &mut self.workspace, "images")?;
        stages::begin(Stage::Encode);
        self.workspace.run(self.encode)?;
        let latent = self.workspace.read("latent")?.into();
        stages::begin(Stage::Plan);
        Ok(latent)
    }

    /// The actor's plan, standardised. `previous` holds the actions executed so far, oldest first, however many.
    pub(super) fn propose(&mut self, latent: &[f32], goal: &[f32], previous: &[f32]) -> Result<Vec<f32>, PolicyError> {
        let mut block = match self.manifest.layout.missing_action {
            MissingAction::RawZero => vec![0.0; self.manifest.block_length()],
            MissingAction::Mean => self.manifest.action.mean.repeat(self.manifest.layout.block),
        };
        block.iter_mut().rev().zip(previous.iter().rev()).for_each(|(slot, value)| *slot = *value);
        let block = self.manifest.action.standardise(&block);
        for (name, values) in [("latent", latent), ("goal", goal), ("previous", &block)] {
            self.workspace.write(name, values)?;
        }
        self.workspace.run(self.direct.ok_or("the model has no actor")?)?;
        Ok(self.workspace.read("plan")?.into())
    }

    /// The geometric mean of the standard deviations in the first block of the actor's last plan.
    pub(super) fn doubt(&mut self) -> Result<f32, PolicyError> {
        Ok(self.workspace.read("doubt")?[0])
    }

    /// For each standardised plan, its squared distance from the goal after each block. Without `ends`, the latent
    /// and the goal are those last given with as many plans.
    pub(super) fn distances(&mut self, ends: Option<(&[f32], &[f32])>, plans: &[f32]) -> Result<&[f32], PolicyError> {
        let count = plans.len() / self.manifest.plan_length();
        if !self.rollouts.iter().any(|(own, ..)| *own == count) {
            let mut workspace = Workspace::new(self.graphs.clone(), [("samples", count)])?;
            let call = workspace.bind("rollout")?;
            self.rollouts.push((count, workspace, call));
        }
        let (_, workspace, call) = self.rollouts.iter_mut().find(|(own, ..)| *own == count).expect("it has been made");
        if let Some((latent, goal)) = ends {
            workspace.write("latent", latent)?;
            workspace.write("goal", goal)?;
        }
        workspace.write("candidates", plans)?;
        workspace.run(*call)?;
        Ok(workspace.read("distances")?)
    }

    /// The latent predicted after `actions`, which must be a whole number of blocks.
    pub fn roll(&mut self, latent: &[f32], actions: &[f32]) -> Result<Latent, PolicyError> {
        let (size, block, window) = (latent.len(), self.manifest.block_length(), self.manifest.layout.window);
        let (mut latents, actions) = (latent.to_vec(), self.manifest.action.standardise(actions));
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
        if self.graphs.has("rollout") && actions.len() == self.manifest.plan_length() {
            let plan = self.manifest.action.standardise(actions);
            return Ok(*self.distances(Some((latent, goal)), &plan)?.last().expect("a plan has a block"));
        }
        Ok(squared_distance(&self.roll(latent, actions)?, goal))
    }
}

pub(super) fn squared_distance(latent: &[f32], goal: &[f32]) -> f32 {
    latent.iter().zip(goal).map(|(reached, wanted)| (reached - wanted).powi(2)).sum()
}
