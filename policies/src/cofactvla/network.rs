//! One chunk in the model's own units: the prefix, with CCR between its layers, and then the Euler steps.
//!
//! Keys and values stay on the device. The host waits for it once at each layer with CCR, and once at each step.

use std::rc::Rc;

use chanter_runtime::PolicyError;

use super::ccr::{self, Eigenvalues};
use super::packing::Packing;
use super::{Manifest, Settings, Vocabulary, flow};
use crate::engine::{Call, Graphs, Tensor, Use, Workspace};
use crate::{Bundle, stages};

const CACHE: [&str; 2] = ["keys", "values"];

/// Settings, with what time does to the expert's norms at each of their steps.
pub(super) struct Schedule {
    pub settings: Settings,
    modulations: Vec<Tensor>,
}

/// A row's committed action, normalised and padded, and how firmly the row is drawn to it.
pub(super) type Target = (Vec<f32>, f32);

pub(super) struct Sampled {
    /// Row after row, padding included.
    pub sample: Vec<f32>,
    pub cosines: Vec<f32>,
    pub ccr_eigenvalues: Vec<Eigenvalues>,
}

pub(super) struct Network {
    pub manifest: Manifest,
    pub packing: Packing,
    pub vocabulary: Rc<Vocabulary>,
    vision: Rc<Call>,
    /// For each layer, the graph that starts there, if one does.
    prefix: Vec<Option<Rc<Call>>>,
    /// `contrast` and `project`, if there are two branches.
    ccr: Option<[Rc<Call>; 2]>,
    /// What the expert needs to know of its rows at every step. In format 1 it works that out for itself.
    rows: Option<Rc<Call>>,
    expert: Rc<Call>,
    pub workspace: Workspace,
    graphs: Rc<Graphs>,
}

impl Network {
    pub fn bind(
        graphs: &Rc<Graphs>,
        bundle: &Bundle,
        vocabulary: Rc<Vocabulary>,
        packing: Packing,
    ) -> Result<Self, PolicyError> {
        let (manifest, mut workspace) = (super::Manifest::of(bundle)?.clone(), Workspace::new(graphs, packing.sizes()));
        // These come first because TensorRT refuses those of format 1, and the others take it minutes to build.
        let ccr = match packing.branches {
            1 => None,
            _ => Some([workspace.bind("contrast")?, workspace.bind("project")?]),
        };
        let vision = workspace.bind("vision")?;
        let prefix = (0..manifest.sizes.depth).map(|layer| format!("prefix{layer}"));
        let prefix = prefix.map(|graph| bundle.has(&graph).then(|| workspace.bind(&graph)).transpose());
        let prefix = prefix.collect::<Result<_, _>>()?;
        let rows = bundle.has("rows").then(|| workspace.bind("rows")).transpose()?;
        let expert = workspace.bind("expert")?;
        Ok(Self { manifest, packing, vocabulary, vision, prefix, ccr, rows, expert, workspace, graphs: graphs.clone() })
    }

    pub fn schedule(&self, settings: Settings) -> Result<Schedule, PolicyError> {
        let (mut workspace, mut modulations) = (Workspace::new(&self.graphs, []), Vec::new());
        let time = workspace.bind_for("time", Use::AtLoad)?;
        for step in 0..settings.steps {
            let now = flow::time_at(step, settings.steps);
            workspace.write("time", &flow::embed_time(now, self.manifest.sizes.expert_width, self.manifest.periods))?;
            time.run()?;
            modulations.push(workspace.save("modulation")?);
        }
        Ok(Schedule { settings, modulations })
    }

    /// The views must have been written.
    pub fn sample(
        &mut self,
        schedule: &Schedule,
        tokens: &[u32],
        noise: Vec<f32>,
        targets: &[Target],
    ) -> Result<Sampled, PolicyError> {
        self.write_prompt(tokens)?;
        stages::begin(stages::Stage::Encode);
        let ccr_eigenvalues = self.run_prefix(&schedule.settings)?;
        stages::begin(stages::Stage::Plan);
        if let Some(rows) = &self.rows {
            rows.run()?;
        }
        let (mut sample, mut cosines) = (noise, Vec::new());
        for step in 0..schedule.settings.steps {
            cosines.extend(self.step(schedule, step, &mut sample, targets)?);
        }
        Ok(Sampled { sample, cosines, ccr_eigenvalues })
    }

    fn write_prompt(&mut self, tokens: &[u32]) -> Result<(), PolicyError> {
        let room = self.packing.text_tokens;
        if tokens.len() > room {
            return Err(format!("the prompt has {} tokens, and there is room for {room}", tokens.len()).into());
        }
        self.workspace.fill("text", room * self.manifest.sizes.width, |rows| self.vocabulary.embed(tokens, rows))?;
        Ok(self.packing.write(tokens.len(), &mut self.workspace)?)
    }

    fn run_prefix(&mut self, settings: &Settings) -> Result<Vec<Eigenvalues>, PolicyError> {
        let mut found = Vec::new();
        self.vision.run()?;
        for layer in 0..self.prefix.len() {
            if settings.ccr && settings.ccr_layers.contains(&layer) {
                found.push(self.reduce_covariance(layer, settings)?);
            }
            if let Some(layers) = &self.prefix[layer] {
                layers.run()?;
            }
        }
        Ok(found)
    }

    /// Replaces a layer's keys and values with their projections.
    fn reduce_covariance(&mut self, layer: usize, settings: &Settings) -> Result<Eigenvalues, PolicyError> {
        let ([contrast, project], workspace) =
            (self.ccr.as_ref().ok_or("CCR needs two branches")?, &mut self.workspace);
        for part in CACHE {
            workspace.copy(&format!("{part}{layer}"), part)?;
        }
        contrast.run()?;
        let contrasts = workspace.read("contrasts")?;
        let (projectors, eigenvalues) = ccr::projectors(&contrasts, self.manifest.sizes.head_width, layer, settings)?;
        workspace.write("projectors", &projectors)?;
        project.run()?;
        for part in CACHE {
            workspace.copy(&format!("projected_{part}"), &format!("{part}{layer}"))?;
        }
        Ok(eigenvalues)
    }

    /// Moves `sample` on by one step. Under guidance, returns the cosine between the branches.
    fn step(
        &mut self,
        schedule: &Schedule,
        step: usize,
        sample: &mut [f32],
        targets: &[Target],
    ) -> Result<Option<f32>, PolicyError> {
        let (Settings { guidance, guidance_scale, steps, .. }, sizes) = (&schedule.settings, self.manifest.sizes);
        self.workspace.write("actions", &sample.repeat(self.packing.branches))?;
        self.workspace.restore("modulation", &schedule.modulations[step])?;
        self.expert.run()?;
        let mut velocities = self.workspace.read("velocity")?;
        let (velocity, textless) = velocities.split_at_mut(sample.len());

        let pairs = velocity.chunks_mut(sizes.columns).zip(textless.chunks(sizes.columns));
        let cosines: f32 = pairs.map(|(row, textless)| flow::guide(row, textless, *guidance, *guidance_scale)).sum();
        let rows = velocity.chunks_mut(sizes.columns).zip(sample.chunks(sizes.columns));
        for ((row, sample), (target, weight)) in rows.zip(targets) {
            flow::draw_towards(row, sample, target, *weight, step, *steps);
        }
        sample.iter_mut().zip(velocity).for_each(|(value, velocity)| *value -= *velocity / *steps as f32);
        Ok(schedule.settings.is_guided().then_some(cosines / sizes.rows as f32))
    }
}
