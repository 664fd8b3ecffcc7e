//! A pi0.5 or CofactVLA bundle's part of `bundle.json`.

use serde::{Deserialize, Serialize};

use crate::{Bundle, LoadError};

/// An action's column with a unit below this never moved in training, and dividing by it would only amplify rounding.
const CONSTANT_COLUMN: f32 = 1e-6;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// In the order that the model takes them.
    pub cameras: Vec<String>,
    pub sizes: Sizes,
    /// What fills the margins of an image whose values run from -1 to 1.
    pub image_margin: f32,
    /// The shortest and the longest in the embedding of time.
    pub periods: [f64; 2],
    pub prompt: Prompt,
    pub state: Scaling,
    pub action: Scaling,
    /// For each number in an action, whether the model counts it from the state.
    pub relative: Vec<bool>,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sizes {
    /// The side of a view, in pixels.
    pub image: usize,
    /// Tokens for each view.
    pub patches: usize,
    pub width: usize,
    pub depth: usize,
    pub head_width: usize,
    pub expert_width: usize,
    /// Of a chunk. Its columns are an action's numbers, and then padding.
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub max_tokens: usize,
    /// The state is padded to this many numbers.
    pub states: usize,
    /// What the tokenizer made of this text in Python.
    pub check_text: String,
    pub check_tokens: Vec<u32>,
}

/// The model sees `(value - origin) / unit + at_origin`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    pub origin: Vec<f32>,
    pub unit: Vec<f32>,
    pub at_origin: f32,
    /// The lower and the upper end of most of the training data.
    pub seen: Option<[Vec<f64>; 2]>,
}

/// The checkpoint's configuration, by the official code's names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    /// 1 turns both OPG and CCR off.
    pub opg_scale: f32,
    pub use_ccr: bool,
    pub ccr_layers: Vec<usize>,
    pub ccr_beta: f32,
    pub ccr_top_k: usize,
    pub ccr_eps: f32,
    pub num_inference_steps: usize,
}

impl Scaling {
    pub(super) fn normalise(&self, column: usize, value: f32) -> f32 {
        (value - self.origin[column]) / self.unit[column] + self.at_origin
    }

    fn restore(&self, column: usize, value: f32) -> f32 {
        (value - self.at_origin) * self.unit[column] + self.origin[column]
    }

    fn is_sound(&self) -> bool {
        let size = self.origin.len();
        size > 0
            && self.unit.len() == size
            && self.unit.iter().all(|unit| *unit > 0.0)
            && self.seen.iter().flatten().all(|end| end.len() == size)
    }
}

impl Manifest {
    pub(super) fn of(bundle: &Bundle) -> Result<&Self, LoadError> {
        bundle.model_as("a VLA")
    }

    pub fn action_size(&self) -> usize {
        self.action.origin.len()
    }

    pub fn state_size(&self) -> usize {
        self.state.origin.len()
    }

    pub(crate) fn image_tokens(&self) -> usize {
        self.cameras.len() * self.sizes.patches
    }

    /// What the model counts a column from.
    fn anchor(&self, column: usize, state: &[f32]) -> f32 {
        if self.relative[column] { state[column] } else { 0.0 }
    }

    /// An action as a row of the sample, counted from `state`. The padding is zero.
    pub(super) fn row_of(&self, action: &[f32], state: &[f32]) -> Vec<f32> {
        let value = |column: usize| match action.get(column) {
            None => 0.0,
            Some(_) if self.action.unit[column] < CONSTANT_COLUMN => self.action.at_origin,
            Some(value) => self.action.normalise(column, value - self.anchor(column, state)),
        };
        (0..self.sizes.columns).map(value).collect()
    }

    /// A sample's rows as actions in the checkpoint's units, one after another.
    pub(super) fn actions_of(&self, sample: &[f32], state: &[f32]) -> Vec<f32> {
        let restore = |(column, value): (usize, &f32)| self.action.restore(column, *value) + self.anchor(column, state);
        let rows = sample.chunks(self.sizes.columns);
        rows.flat_map(|row| row.iter().enumerate().take(self.action_size()).map(restore)).collect()
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let Sizes { image, patches, width, depth, head_width, expert_width, rows, columns } = self.sizes;
        let sizes = [image, patches, width, depth, head_width, expert_width / 2, rows, self.cameras.len()];
        if !self.state.is_sound() || !self.action.is_sound() {
            Err("its statistics need an origin and a unit above zero for each number")
        } else if sizes.iter().any(|size| !(1..=16_384).contains(size))
            || columns < self.action_size()
            || self.relative.len() != self.action_size()
            || self.relative.iter().skip(self.state_size()).any(|relative| *relative)
        {
            Err("its sizes do not fit together")
        } else {
            Ok(())
        }
    }
}
