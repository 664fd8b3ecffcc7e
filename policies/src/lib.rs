//! Learned policies on ONNX Runtime.
//!
//! A [`Bundle`] is a folder of graphs with a manifest. The [`engine`] loads its graphs on the best provider that
//! passes the bundle's own check. A [`Setup`] turns those graphs into a `Policy`, through [`world`] and its
//! [`planners`] or through [`cofactvla`], and a [`RobotConvention`] translates between a model's actions and the arm's
//! poses. [`novelty`] says how far what a policy sees is from what it was trained on.

mod bundle;
pub mod cofactvla;
pub mod dila;
pub mod engine;
mod error;
pub mod novelty;
pub mod planners;
mod plausibility;
mod preprocess;
mod robot;
mod setup;
mod shelf;
pub mod stages;
mod tensors;
pub mod world;

pub use bundle::{Bundle, Family, Manifest, Precision, sha256};
pub use error::LoadError;
pub use plausibility::check_statistics;
pub use preprocess::{CameraInput, Preprocessor, View};
pub use robot::{ActionKind, JointUnit, RobotConvention};
pub use setup::{Method, Setup, VlaSetup, preload};
pub use shelf::Shelf;
pub use tensors::to_safetensors;
