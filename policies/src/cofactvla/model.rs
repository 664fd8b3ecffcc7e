//! From an observation to a chunk, in the checkpoint's units.

use chanter_runtime::{Image, PolicyError};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::ccr::Eigenvalues;
use super::network::{Network, Sampled, Schedule};
use super::packing::Packing;
use super::{Committed, Manifest, Settings, check};
use crate::engine::{Options, Placement};
use crate::{Bundle, LoadError, ModelCache, Preprocessor, RobotConvention, View, stages};

/// Room for text comes in buckets of this size. They suit a GPU's matrix units, and policies whose instructions are
/// of about one length share a TensorRT engine.
const TEXT_BUCKET: usize = 16;

pub struct Query<'a> {
    /// One for each of the manifest's cameras, in its order.
    pub views: Vec<View<'a>>,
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

pub struct Vla {
    schedule: Schedule,
    network: Network,
    preprocessors: Vec<Preprocessor>,
}

impl Vla {
    /// The prompt gets room for the longest of `instructions`, in any state. With `robot`, the check is also made in
    /// the arm's units. The first real chunk is as quick as any.
    pub fn load(
        cache: &mut ModelCache,
        bundle: &Bundle,
        options: &Options,
        settings: &Settings,
        instructions: &[String],
        robot: Option<&RobotConvention>,
    ) -> Result<(Self, Placement), LoadError> {
        settings.check().map_err(|problem| bundle.error(problem))?;
        let (manifest, vocabulary) = (super::Manifest::of(bundle)?, cache.vocabulary(bundle)?);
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
            text_tokens: longest.map_err(|error| bundle.error(error.to_string()))?.next_multiple_of(TEXT_BUCKET),
            chunk_rows: manifest.sizes.rows,
            branches: 1 + usize::from(settings.is_guided() || settings.ccr),
        };
        cache.load(bundle, options, |graphs: &_, check: &mut _| {
            let network = Network::bind(graphs, bundle, vocabulary.clone(), packing)?;
            let (schedule, preprocessors) = (network.schedule(settings.clone())?, bundle.model().preprocessors());
            let mut model = Self { schedule, network, preprocessors };
            if bundle.manifest().format == 1 {
                check::graph_by_graph(graphs, bundle, packing.branches, check)?;
                model.warm_up()?;
            } else {
                check::whole_chunk(&mut model.network, check, robot)?;
            }
            Ok(model)
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.network.manifest
    }

    pub fn noise(&self, seed: u64) -> Vec<f32> {
        let count = self.manifest().sizes.rows * self.manifest().sizes.columns;
        Pcg64::seed_from_u64(seed).sample_iter(StandardNormal).take(count).collect()
    }

    fn warm_up(&mut self) -> Result<(), PolicyError> {
        let (grey, state) = (Image::grey(1, 1), self.manifest().state.origin.clone());
        let (views, noise) = (vec![View::from(&grey); self.preprocessors.len()], self.noise(0));
        self.infer(Query { views, state: &state, instruction: "", noise, committed: Committed::default() }).map(drop)
    }

    pub fn infer(&mut self, query: Query) -> Result<Chunk, PolicyError> {
        stages::begin(stages::Stage::Preprocess);
        let (Query { views, state, instruction, noise, committed }, network) = (query, &mut self.network);
        Preprocessor::write(&mut self.preprocessors, views, &mut network.workspace, "images")?;
        let tokens = network.vocabulary.tokens(instruction, state)?;
        let size = network.manifest.action_size();
        let rows = committed.actions.chunks(size).map(|action| network.manifest.row_of(action, state));
        let targets = Vec::from_iter(rows.zip(committed.weights(size)));

        let Sampled { sample, cosines, ccr_eigenvalues } = network.sample(&self.schedule, &tokens, noise, &targets)?;
        Ok(Chunk { actions: network.manifest.actions_of(&sample, state), cosines, ccr_eigenvalues })
    }
}
