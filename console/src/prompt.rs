//! What the operator is told and may answer, in the same form for the page and for a terminal.

use std::sync::Arc;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Action {
    /// A letter, a digit, or a newline for Enter.
    pub key: char,
    pub label: String,
    /// For one that is switched on and off.
    pub checked: Option<bool>,
}

impl Action {
    pub fn new(key: char, label: impl Into<String>) -> Self {
        Self { key, label: label.into(), checked: None }
    }
}

/// Where an object is to be put.
#[derive(Clone, Debug, Serialize)]
pub struct Marker {
    pub camera: usize,
    /// Across and down the image, from 0 to 1.
    pub at: [f64; 2],
    pub label: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Prompt {
    pub heading: String,
    pub lines: Vec<String>,
    pub actions: Vec<Action>,
    pub is_moving: bool,
    /// Done, and in all.
    pub progress: Option<[usize; 2]>,
    pub markers: Vec<Marker>,
    /// A JPEG image for each camera, to lay over its live view.
    #[serde(skip)]
    pub references: Vec<Arc<[u8]>>,
}

impl Prompt {
    pub fn offers(&self, key: char) -> bool {
        self.actions.iter().any(|action| action.key == key)
    }
}
