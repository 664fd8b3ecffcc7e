//! The model's graphs. Actions are in the checkpoint's own units, unless they are said to be standardised.

use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};

use super::manifest::{Manifest, MissingAction};
use crate::engine::{Call, Check, Graphs, Options, Placement, Workspace};
use crate::planners::{Planner, Search};
use crate::stages::{self, Stage};
use crate::{Bundle, LoadError, ModelCache, Preprocessor, RobotConvention, View};

pub type Latent = Vec<f32>;

/// Plans to their distances from the goal after each block.
struct Rollout {
    plans: usize,
    call: Rc<Call>,
    workspace: Workspace,
}

/// Sequences of actions are flat: one action's numbers, then the next one's.
pub struct WorldModel {
    pub(super) manifest: Manifest,
    pub(super) search: Search,
    preprocessors: Vec<Preprocessor>,
    /// Images to a latent.
    encode: Rc<Call>,
    /// A latent, the goal's latent and the previous block to the actor's whole plan.
    direct: Option<Rc<Call>>,
    /// A window of latents and blocks to the latent after each.
    predict: Rc<Call>,
    /// One for each number of plans that the search scores at once.
    rollouts: Vec<Rollout>,
    workspace: Workspace,
}

impl WorldModel {
    /// Loads only the graphs that `search` needs. With `robot`, the actor's plan is also checked in the arm's units.
    pub fn load(
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
        search: &Search,
        robot: Option<&RobotConvention>,
    ) -> Result<(Self, Placement), LoadError> {
        search.check().map_err(|problem| bundle.error(problem))?;
        let manifest = bundle.model_as::<Manifest>("a world model")?;
        Self::graphs_for(bundle, search.planner)?;
        let plan_counts = match search.planner {
            Planner::Direct => vec![],
            Planner::Guarded | Planner::Verify => vec![search.samples, 1],
            _ => vec![search.samples],
        };
        cache.load(bundle, options, |graphs: &Rc<Graphs>, check: &mut Check| {
            let rollout = |plans: &usize| {
                let mut workspace = Workspace::new(graphs, [("samples", *plans)]);
                workspace.bind("rollout").map(|call| Rollout { plans: *plans, call, workspace })
            };
            let mut workspace = Workspace::new(graphs, []);
            let mut model = Self {
                manifest: manifest.clone(),
                search: *search,
                preprocessors: bundle.model().preprocessors(),
                encode: workspace.bind("encode")?,
                direct: search.planner.needs_actor().then(|| workspace.bind("direct")).transpose()?,
                predict: workspace.bind("predict")?,
                rollouts: plan_counts.iter().map(rollout).collect::<Result<_, _>>()?,
                workspace,
            };
            model.check(check, robot)?;
            model.compare_sizes_with_manifest()?;
            Ok(model)
        })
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

    /// This is also each graph's first run, which allocates and on a GPU captures.
    fn check(&mut self, check: &mut Check, robot: Option<&RobotConvention>) -> Result<(), PolicyError> {
        check.graph(&self.encode)?;
        if let Some(direct) = &self.direct {
            check.graph(direct)?;
            if let Some(robot) = robot {
                let plans = [self.workspace.read("plan")?, check.stored("direct.plan")?];
                let [found, expected] = plans.map(|plan| self.manifest.action.restore(&plan));
                check.compare_on_arm(robot, &found, &expected)?;
            }
        }
        check.graph(&self.predict)?;
        self.rollouts.iter().try_for_each(|rollout| check.graph(&rollout.call))
    }

    fn compare_sizes_with_manifest(&mut self) -> Result<(), PolicyError> {
        let (latent, length) = (vec![0.0; self.manifest.layout.latent], self.manifest.plan_length());
        self.encode(None::<&Image>)?;
        if self.direct.is_some() && self.propose(&latent, &latent, &[])?.len() != length {
            return Err(format!("its plan does not have the {length} numbers that the manifest implies").into());
        }
        self.roll(&latent, &vec![0.0; self.manifest.block_length()])?;
        for Rollout { plans, workspace, .. } in &mut self.rollouts {
            workspace.write("candidates", &vec![0.0; *plans * length])?;
        }
        Ok(())
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Takes one view for each of the manifest's cameras, in its order.
    pub fn encode<'a>(&mut self, views: impl IntoIterator<Item = impl Into<View<'a>>>) -> Result<Latent, PolicyError> {
        stages::begin(Stage::Preprocess);
        Preprocessor::write(&mut self.preprocessors, views, &mut self.workspace, "images")?;
        stages::begin(Stage::Encode);
        self.encode.run()?;
        let latent = self.workspace.read("latent")?;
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
        self.direct.as_ref().ok_or("the model has no actor")?.run()?;
        Ok(self.workspace.read("plan")?)
    }

    /// The geometric mean of the standard deviations in the first block of the actor's last plan.
    pub(super) fn doubt(&mut self) -> Result<f32, PolicyError> {
        Ok(self.workspace.read("doubt")?[0])
    }

    /// For each standardised plan, its squared distance from the goal after each block. Without `ends`, the latent
    /// and the goal are those last given with as many plans.
    pub(super) fn distances(&mut self, ends: Option<(&[f32], &[f32])>, plans: &[f32]) -> Result<Vec<f32>, PolicyError> {
        let count = plans.len() / self.manifest.plan_length();
        let rollout = self.rollouts.iter_mut().find(|rollout| rollout.plans == count);
        let Rollout { call, workspace, .. } = rollout.ok_or_else(|| format!("it was not loaded for {count} plans"))?;
        if let Some((latent, goal)) = ends {
            workspace.write("latent", latent)?;
            workspace.write("goal", goal)?;
        }
        workspace.write("candidates", plans)?;
        call.run()?;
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
            self.predict.run()?;
            latents.extend_from_slice(&self.workspace.read("next")?[(seen - 1) * size..seen * size]);
        }
        Ok(latents.split_off(latents.len() - size))
    }

    /// The squared distance from the goal's latent that `actions` are predicted to leave. A model that searches
    /// scores a whole plan as its search does.
    pub fn cost(&mut self, latent: &[f32], goal: &[f32], actions: &[f32]) -> Result<f32, PolicyError> {
        if let Some(rollout) = self.rollouts.last().filter(|_| actions.len() == self.manifest.plan_length()) {
            let plans = self.manifest.action.standardise(actions).repeat(rollout.plans);
            return Ok(*self.distances(Some((latent, goal)), &plans)?.last().expect("a plan has a block"));
        }
        Ok(squared_distance(&self.roll(latent, actions)?, goal))
    }
}

pub(super) fn squared_distance(latent: &[f32], goal: &[f32]) -> f32 {
    latent.iter().zip(goal).map(|(reached, wanted)| (reached - wanted).powi(2)).sum()
}
