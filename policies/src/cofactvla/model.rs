//! One chunk: the prefix, with CCR between its layers, and then the Euler steps. Keys and values stay on the device.

use std::collections::HashMap;
use std::rc::Rc;

use chanter_runtime::{Image, PolicyError};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::ccr::{self, Eigenvalues};
use super::packing::Packing;
use super::{Committed, Manifest, Settings, Vocabulary, flow, write_views};
use crate::engine::{Call, Graphs, Options, Placement, Workspace};
use crate::{Bundle, LoadError, Shelf, stages};

/// Row counts that are a multiple of this suit a GPU's matrix units.
const ALIGNMENT: usize = 8;
/// An action's column with a unit below this never moved in training, and dividing by it would only amplify rounding.
const CONSTANT_COLUMN: f32 = 1e-6;

pub struct Query<'a> {
    /// One for each of the manifest's cameras, in its order.
    pub images: Vec<&'a Image>,
    /// In the checkpoint's units.
    pub state: &'a [f32],
    pub instruction: &'a str,
    /// Row after row, padding included.
    pub noise: Vec<f32>,
    pub committed: Committed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Chunk {
    /// In the checkpoint's units, one after another.
    #[serde(skip)]
    pub actions: Vec<f32>,
    /// At each step, between the velocities with and without text: the mean over the rows. Only under guidance.
    pub cosines: Vec<f32>,
    pub ccr_eigenvalues: Vec<Eigenvalues>,
}

enum Stage {
    Layers(Call),
    Ccr { layer: usize, contrast: Call, project: Call },
}

pub struct Vla {
    manifest: Manifest,
    settings: Settings,
    vocabulary: Rc<Vocabulary>,
    packing: Packing,
    workspace: Workspace,
    prefix: Vec<Stage>,
    expert: Call,
    /// What time does to the expert's norms at each step, worked out once.
    modulations: Vec<Vec<f32>>,
    text: Vec<f32>,
}

impl Vla {
    /// The prompt gets room for the longest of `instructions`, in any state.
    pub fn load(
        shelf: &mut Shelf,
        bundle: &Bundle,
        options: &Options,
        settings: &Settings,
        instructions: &[String],
    ) -> Result<(Self, Placement), LoadError> {
        settings.check().map_err(|problem| bundle.error(problem))?;
        let (manifest, vocabulary) = (bundle.cofactvla()?, shelf.vocabulary(bundle)?);
        let is_cut = |layer: usize| layer + 1 == manifest.sizes.depth || bundle.has(&format!("prefix{layer}"));
        if let Some(layer) = settings.ccr_layers.iter().find(|layer| settings.ccr && !is_cut(**layer)) {
            return Err(bundle.error(format!(
                "it has room for CCR at layers {:?}, and not at {layer}. Export a checkpoint whose ccr_layers name it",
                manifest.method.ccr_layers
            )));
        }
        let longest = instructions
            .iter()
            .map(String::as_str)
            .chain([""])
            .try_fold(1, |longest, text| vocabulary.longest(text).map(|own| own.max(longest)));
        let packing = Packing {
            image_tokens: manifest.image_tokens(),
            text_tokens: longest.map_err(|error| bundle.error(error.to_string()))?.next_multiple_of(ALIGNMENT),
            chunk_rows: manifest.sizes.rows,
            prefix_branches: 1 + usize::from(settings.is_guided() || settings.ccr),
            expert_branches: 1 + usize::from(settings.is_guided()),
        };
        let graphs = shelf.graphs(bundle, options, &Vec::from_iter(bundle.graphs()))?;
        let placement = graphs.placement.clone();
        let model = Self::assemble(graphs, manifest.clone(), settings.clone(), vocabulary, packing);
        Ok((model.map_err(|error| bundle.unfit(error))?, placement))
    }

    fn assemble(
        graphs: Rc<Graphs>,
        manifest: Manifest,
        settings: Settings,
        vocabulary: Rc<Vocabulary>,
        packing: Packing,
    ) -> ort::Result<Self> {
        let (sizes, mut workspace) = (manifest.sizes, Workspace::new(graphs.clone(), packing.sizes())?);
        let mut prefix = vec![Stage::Layers(workspace.bind("vision")?)];
        // After CCR, whatever asks for a layer's keys and values gets the projected ones.
        let mut replaced = HashMap::new();
        let current =
            |replaced: &HashMap<String, String>, name: &str| replaced.get(name).map_or(name, String::as_str).to_owned();
        for layer in 0..sizes.depth {
            if settings.ccr && settings.ccr_layers.contains(&layer) {
                let of_layer = |name: &str| format!("{name}{layer}");
                let (contrast, project) =
                    (workspace.bind_as("contrast", of_layer)?, workspace.bind_as("project", of_layer)?);
                prefix.push(Stage::Ccr { layer, contrast, project });
                replaced.extend(["keys", "values"].map(|part| (of_layer(part), format!("projected_{part}{layer}"))));
            }
            let graph = format!("prefix{layer}");
            if graphs.has(&graph) {
                prefix.push(Stage::Layers(workspace.bind_as(&graph, |name| current(&replaced, name))?));
            }
        }
        let (expert, time) = (workspace.bind_as("expert", |name| current(&replaced, name))?, workspace.bind("time")?);

        let modulations = (0..settings.steps).map(|step| {
            let embedded = flow::embed_time(flow::time_at(step, settings.steps), sizes.expert_width, manifest.periods);
            workspace.write("time", &embedded)?;
            workspace.run(time)?;
            workspace.read("modulation").map(Vec::from)
        });
        let modulations = modulations.collect::<ort::Result<_>>()?;
        workspace.write("order", &packing.positions())?;
        workspace.write("positions", &packing.positions())?;
        workspace.write("row_groups", &packing.row_groups())?;
        let text = vec![0.0; packing.text_tokens * sizes.width];
        Ok(Self { manifest, settings, vocabulary, packing, workspace, prefix, expert, modulations, text })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn noise(&self, seed: u64) -> Vec<f32> {
        let count = self.manifest.sizes.rows * self.manifest.sizes.columns;
        Pcg64::seed_from_u64(seed).sample_iter(StandardNormal).take(count).collect()
    }

    /// So that the first real chunk is as quick as any.
    pub fn warm_up(&mut self) -> Result<(), LoadError> {
        let (grey, state) = (Image { width: 1, height: 1, rgb: vec![128; 3] }, self.manifest.state.origin.clone());
        for _ in 0..self.workspace.warm_up_runs() {
            let (images, noise) = (vec![&grey; self.manifest.cameras.len()], self.noise(0));
            let query = Query { images, state: &state, instruction: "", noise, committed: Committed::default() };
            self.infer(query)
                .map_err(|error| LoadError::Machine(format!("the model's first chunk failed: {error}")))?;
        }
        Ok(())
    }

    pub fn infer(&mut self, query: Query) -> Result<Chunk, PolicyError> {
        stages::begin(stages::Stage::Preprocess);
        self.write_observation(&query)?;
        stages::begin(stages::Stage::Encode);
        let ccr_eigenvalues = self.run_prefix()?;
        stages::begin(stages::Stage::Plan);

        let (Query { state, committed, noise: mut sample, .. }, size) = (query, self.manifest.action_size());
        let weights = committed.weights(size);
        let targets: Vec<_> =
            committed.actions.chunks(size).map(|action| self.normalise(action, state)).zip(weights).collect();
        let cosines = (0..self.settings.steps).map(|step| self.step(step, &mut sample, &targets));
        let cosines = cosines.filter_map(Result::transpose).collect::<Result<_, _>>()?;

        let restore = |column, value| self.manifest.action.restore(column, value) + self.anchor(column, state);
        let rows = sample.chunks(self.manifest.sizes.columns);
        let actions = rows.flat_map(|row| (0..size).map(|column| restore(column, row[column]))).collect();
        Ok(Chunk { actions, cosines, ccr_eigenvalues })
    }

    fn write_observation(&mut self, query: &Query) -> Result<(), PolicyError> {
        write_views(&self.manifest, &query.images, &mut self.workspace)?;
        let tokens = self.vocabulary.tokens(query.instruction, query.state)?;
        if tokens.len() > self.packing.text_tokens {
            return Err(format!(
                "the prompt has {} tokens, and there is room for {}",
                tokens.len(),
                self.packing.text_tokens
            )
            .into());
        }
        self.vocabulary.embed(&tokens, &mut self.text)?;
        self.workspace.write("text", &self.text)?;
        self.workspace.write("groups", &self.packing.groups(tokens.len()))?;
        Ok(self.workspace.write("row_positions", &self.packing.row_positions(tokens.len()))?)
    }

    fn run_prefix(&mut self) -> Result<Vec<Eigenvalues>, PolicyError> {
        let mut found = Vec::new();
        for stage in &self.prefix {
            match *stage {
                Stage::Layers(call) => self.workspace.run(call)?,
                Stage::Ccr { layer, contrast, project } => {
                    self.workspace.run(contrast)?;
                    let contrasts = self.workspace.read(&format!("contrasts{layer}"))?;
                    let (projectors, eigenvalues) =
                        ccr::projectors(contrasts, self.manifest.sizes.head_width, layer, &self.settings)?;
                    self.workspace.write(&format!("projectors{layer}"), &projectors)?;
                    self.workspace.run(project)?;
                    found.push(eigenvalues);
                }
            }
        }
        Ok(found)
    }

    /// Moves `sample` on by one step, and returns the cosine between the branches if there are two.
    fn step(
        &mut self,
        step: usize,
        sample: &mut [f32],
        targets: &[(Vec<f32>, f32)],
    ) -> Result<Option<f32>, PolicyError> {
        let (Settings { guidance, guidance_scale, steps, .. }, sizes) = (self.settings.clone(), self.manifest.sizes);
        self.workspace.write("actions", &sample.repeat(self.packing.expert_branches))?;
        self.workspace.write("modulation", &self.modulations[step])?;
        self.workspace.run(self.expert)?;
        let (factual, textless) = self.workspace.read("velocity")?.split_at(sample.len());

        let mut velocity = factual.to_vec();
        let pairs = velocity.chunks_mut(sizes.columns).zip(textless.chunks(sizes.columns));
        let cosines: f32 = pairs.map(|(row, textless)| flow::guide(row, textless, guidance, guidance_scale)).sum();
        let rows = velocity.chunks_mut(sizes.columns).zip(sample.chunks(sizes.columns));
        for ((row, sample), (target, weight)) in rows.zip(targets) {
            flow::draw_towards(row, sample, target, *weight, step, steps);
        }
        sample.iter_mut().zip(velocity).for_each(|(value, velocity)| *value -= velocity / steps as f32);
        Ok((!textless.is_empty()).then_some(cosines / sizes.rows as f32))
    }

    /// What the model counts a column from.
    fn anchor(&self, column: usize, state: &[f32]) -> f32 {
        if self.manifest.relative[column] { state[column] } else { 0.0 }
    }

    /// An action as a row of the sample, counted from the new state. The padding is zero.
    fn normalise(&self, action: &[f32], state: &[f32]) -> Vec<f32> {
        let scaling = &self.manifest.action;
        let value = |column: usize| match action.get(column) {
            None => 0.0,
            Some(_) if scaling.unit[column] < CONSTANT_COLUMN => scaling.at_origin,
            Some(value) => scaling.normalise(column, value - self.anchor(column, state)),
        };
        (0..self.manifest.sizes.columns).map(value).collect()
    }
}
