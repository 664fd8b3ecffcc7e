//! The features of the training frames, and their file. `docs/formats.md` describes it.

use std::error::Error;
use std::path::Path;

use chanter_input::{BadInput, Parsed};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::index::{Index, MAX_WIDTH};
use crate::{sha256, tensors};

const FORMAT_VERSION: u32 = 1;
const METADATA_KEY: &str = "chanter.novelty";
/// As in ATLAS.
const NEIGHBOURS: usize = 50;
/// A feature that hardly varies is not magnified beyond this share of the features' mean deviation.
const LEAST_DEVIATION: f32 = 0.1;
/// The share of held-out episodes that stay within the threshold throughout.
const WITHIN: f64 = 0.95;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BankInfo {
    pub format: u32,
    pub encoder: String,
    pub encoder_hash: String,
    pub cameras: Vec<String>,
    pub entries: usize,
    pub neighbours: usize,
    pub held_out_episodes: usize,
    /// The distance that counts as a novelty of 1.
    pub threshold: f32,
}

pub struct Bank {
    pub info: BankInfo,
    /// Of its file, if it was read from one.
    pub hash: String,
    mean: Vec<f32>,
    deviation: Vec<f32>,
    index: Index,
}

impl Bank {
    pub const MAX_ENTRIES: usize = 1_000_000;

    /// `held_out` has the features of each frame of each episode that `frames` are not from. `info` names the
    /// encoder and the cameras.
    pub fn build(frames: &[Vec<f32>], held_out: &[Vec<Vec<f32>>], info: BankInfo) -> Parsed<Self> {
        let (count, width) = (frames.len() as f64, frames.first().map_or(0, Vec::len));
        if width == 0 || width > MAX_WIDTH {
            return Err(BadInput(format!(
                "the features have {width} numbers, and a bank takes 1 to {MAX_WIDTH}. Use fewer cameras"
            )));
        }
        let average = |of: &dyn Fn(usize, f32) -> f32| {
            let mut sums = vec![0.0; width];
            frames
                .iter()
                .flat_map(|frame| frame.iter().enumerate())
                .for_each(|(at, value)| sums[at] += f64::from(of(at, *value)));
            Vec::from_iter(sums.into_iter().map(|sum| (sum / count) as f32))
        };
        let mean = average(&|_, value| value);
        let deviations = Vec::from_iter(average(&|at, value| (value - mean[at]).powi(2)).into_iter().map(f32::sqrt));
        let least = LEAST_DEVIATION * deviations.iter().sum::<f32>() / width as f32;
        let (entries, held_out_episodes) = (frames.len(), held_out.len());
        let neighbours = NEIGHBOURS.min(entries);
        let mut bank = Self {
            info: BankInfo { format: FORMAT_VERSION, entries, neighbours, held_out_episodes, threshold: 1.0, ..info },
            hash: String::new(),
            mean,
            deviation: deviations.into_iter().map(|deviation| deviation.max(least)).collect(),
            index: Index::default(),
        };
        bank.index = Index::of(frames.iter().map(|frame| bank.standardise(frame)));

        let peak = |episode: &Vec<Vec<f32>>| {
            episode.iter().try_fold(0.0f32, |peak, frame| Some(peak.max(bank.novelty(frame)?)))
        };
        let peaks: Option<Vec<f32>> = held_out.iter().map(peak).collect();
        let mut peaks =
            peaks.ok_or_else(|| BadInput("the features are too large to compare. Export the encoder again".into()))?;
        peaks.sort_by(f32::total_cmp);
        let threshold = peaks.get(((WITHIN * peaks.len() as f64).ceil() as usize).wrapping_sub(1));
        let threshold = threshold.filter(|threshold| least > 0.0 && **threshold > 0.0);
        bank.info.threshold =
            *threshold.ok_or_else(|| BadInput("every frame looks the same. Check the episodes' images".into()))?;
        Ok(bank)
    }

    /// The numbers in a frame's features.
    pub fn width(&self) -> usize {
        self.mean.len()
    }

    fn standardise(&self, features: &[f32]) -> Vec<f32> {
        features
            .iter()
            .zip(&self.mean)
            .zip(&self.deviation)
            .map(|((value, mean), deviation)| (value - mean) / deviation)
            .collect()
    }

    /// As a multiple of the threshold. `None` if the features are NaN, or too large to compare.
    pub fn novelty(&self, features: &[f32]) -> Option<f32> {
        Some(self.index.mean_distance(&self.standardise(features), self.info.neighbours)? / self.info.threshold)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
        let floats = [("mean", &self.mean), ("deviation", &self.deviation), ("scales", &self.index.scales)]
            .map(|(name, values)| (name, tensors::bytes(values)));
        let levels = Vec::from_iter(self.index.levels.iter().map(|level| *level as u8));
        let mut tensors = vec![("levels", TensorView::new(Dtype::I8, vec![self.info.entries, self.width()], &levels)?)];
        for (name, bytes) in &floats {
            tensors.push((name, TensorView::new(Dtype::F32, vec![bytes.len() / 4], bytes)?));
        }
        Ok(safetensors::serialize(tensors, Some([(METADATA_KEY.into(), serde_json::to_string(&self.info)?)].into()))?)
    }

    pub fn read(path: &Path) -> Parsed<Self> {
        let bank = std::fs::read(path).map_err(Into::into).and_then(|bytes| Self::parse(&bytes));
        bank.map_err(|error| {
            BadInput(format!("cannot read {}: {error}. Name a file that `chanter novelty` wrote", path.display()))
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self, Box<dyn Error>> {
        let (tensors, header) = (SafeTensors::deserialize(bytes)?, SafeTensors::read_metadata(bytes)?.1);
        let text = header.metadata().as_ref().and_then(|all| all.get(METADATA_KEY)).ok_or("it is no novelty bank")?;
        let info: serde_json::Value = text.parse()?;
        if info["format"] != FORMAT_VERSION {
            return Err(
                format!("it is format {}, and this Chanter reads format {FORMAT_VERSION}", info["format"]).into()
            );
        }
        let info: BankInfo = serde_json::from_value(info)?;
        let floats = |name| tensors.tensor(name).map(|tensor| tensors::floats(tensor.data()));
        let (mean, deviation, scales) = (floats("mean")?, floats("deviation")?, floats("scales")?);
        let levels = Vec::from_iter(tensors.tensor("levels")?.data().iter().map(|level| *level as i8));
        let is_positive =
            deviation.iter().chain(&scales).chain([&info.threshold]).all(|value| value.is_finite() && *value > 0.0);
        let fits = (mean.len(), scales.len(), levels.len())
            == (deviation.len(), info.entries, scales.len() * mean.len())
            && (1..=MAX_WIDTH).contains(&mean.len())
            && (1..=info.entries).contains(&info.neighbours);
        if !(is_positive && fits && mean.iter().all(|value| value.is_finite())) {
            return Err("it is damaged".into());
        }
        Ok(Self { info, hash: sha256(bytes), mean, deviation, index: Index::new(levels, scales) })
    }
}
