//! What a family tells the rest of Chanter about a bundle.

use std::any::Any;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;

use chanter_input::{Parsed, Section};
use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{Limits, MAX_ROWS, PolicyError};
use serde_json::Value;

use crate::engine::{Check, Graphs, Options, Placement};
use crate::novelty::Encoder;
use crate::{Bundle, CaseFile, LoadError, LoadedCase, Method, ModelCache, Preprocessor, RobotConvention};

/// What a policy's settings are checked against.
pub struct Surroundings<'a> {
    pub arm: &'a Kinematics,
    pub limits: &'a Limits,
    pub robot: &'a RobotConvention,
    /// Whether any task has subgoals.
    pub has_subgoals: bool,
}

/// A family's part of `bundle.json`, and all that the family can do with such a bundle.
#[expect(private_interfaces, reason = "only this crate's families bind graphs")]
pub trait Model: Any + Debug + Send + Sync {
    /// Refuses values that no export would have written.
    fn check(&self) -> Result<(), &'static str>;

    /// The numbers in one action. A model with none is no policy.
    fn action_size(&self) -> usize;

    /// The cameras' names, in the order that the model takes them.
    fn cameras(&self) -> Vec<&str>;

    /// One for each camera.
    fn preprocessors(&self) -> Vec<Preprocessor>;

    /// The most rows that an answer can have.
    fn longest_chunk(&self) -> usize {
        MAX_ROWS
    }

    /// Reads the family's keys from a policy's table in the launch file.
    fn read_method(&self, policy: &Section, bundle: &Bundle, rig: &Surroundings) -> Parsed<Arc<dyn Method>>;

    /// Reads what [`Method::to_json`] wrote.
    fn decode_method(&self, json: Value) -> serde_json::Result<Arc<dyn Method>>;

    /// Loads and checks the graphs that a policy usually needs, so that making one is quick.
    fn preload(&self, cache: &mut ModelCache, bundle: &Bundle, options: &Options) -> Result<Placement, LoadError>;

    /// Reads a case of `chanter infer`, and loads what answers it.
    fn load_case(&self, file: &CaseFile) -> Result<LoadedCase, LoadError>;

    /// Refuses if the bundle cannot give the novelty monitor features for so many cameras.
    fn check_encoder(&self, bundle: &Bundle, cameras: usize) -> Result<(), LoadError>;

    /// Binds and checks the graph that gives those features.
    fn bind_encoder(&self, graphs: &Rc<Graphs>, check: &mut Check) -> Result<Box<dyn Encoder>, PolicyError>;
}
