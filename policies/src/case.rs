//! The case of `chanter infer`: one observation, in a JSON file whose fields are the family's own.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_input::{BadInput, Parsed, images};
use chanter_runtime::{Image, PolicyError};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::engine::{Options, Placement};
use crate::{Bundle, RobotConvention};

pub(crate) type Actions = Vec<Vec<f32>>;

/// A case, and the bundle that is to answer it.
pub struct CaseFile<'a> {
    pub path: &'a Path,
    pub bundle: &'a Bundle,
    pub options: Options,
}

/// A model with a case's inputs.
pub struct LoadedCase {
    pub placement: Placement,
    /// Works the answer out afresh at each call.
    pub answer: Box<dyn FnMut() -> Result<Value, PolicyError>>,
}

impl CaseFile<'_> {
    pub(crate) fn robot(&self) -> Option<&RobotConvention> {
        self.bundle.manifest().robot.as_ref()
    }

    pub(crate) fn refuse(&self, problem: impl std::fmt::Display) -> BadInput {
        BadInput(format!("{}: {problem}", self.path.display()))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Parsed<T> {
        let text = fs::read_to_string(self.path);
        let text = text.map_err(|error| self.refuse(format!("{error}. Name a JSON file saved as UTF-8")))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| self.refuse(error))
    }

    pub(crate) fn check_actions<'a>(&self, actions: impl IntoIterator<Item = &'a Vec<f32>>) -> Parsed<()> {
        let size = self.bundle.model().action_size();
        match actions.into_iter().find(|action| action.len() != size) {
            Some(action) => Err(self
                .refuse(format!("the action {action:?} has {} numbers, and this bundle's have {size}", action.len()))),
            None => Ok(()),
        }
    }

    /// The images that `field` names, in the order of the bundle's cameras.
    pub(crate) fn read_images(&self, field: &str, files: &IndexMap<String, PathBuf>) -> Parsed<Vec<Image>> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let given = Vec::from_iter(files.keys());
        let read = |camera: &str| match files.get(camera) {
            Some(file) => images::read_view(&folder.join(file)).map_err(|problem| self.refuse(problem)),
            None => Err(self.refuse(format!("`{field}` has {given:?}, but the bundle needs \"{camera}\""))),
        };
        self.bundle.model().cameras().into_iter().map(read).collect()
    }
}
