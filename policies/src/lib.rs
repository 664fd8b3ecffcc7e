//! Learned policies on ONNX Runtime.
//!
//! A [`Bundle`] is a folder of graphs with a manifest. The [`engine`] loads its graphs on the best provider that
//! passes the bundle's own check. A [`Setup`] turns those graphs into a `Policy`, and a [`RobotConvention`] translates
//! between a model's actions and the arm's poses. [`novelty`] says how far what a policy sees is from what it was
//! trained on.
//!
//! Each family of models is one folder and one row of [`FAMILIES`]. Other code knows it only as a [`Model`] and a
//! [`Method`].

mod bundle;
mod cache;
mod case;
pub mod cofactvla;
pub mod dila;
mod encoder;
pub mod engine;
mod error;
mod families;
mod model;
pub mod novelty;
pub mod planners;
mod preprocess;
mod robot;
mod setup;
pub mod stages;
mod tensors;
pub mod world;

pub use bundle::{Bundle, Manifest, Precision, sha256};
pub use cache::ModelCache;
pub use case::{CaseFile, LoadedCase};
pub use error::LoadError;
pub use families::{FAMILIES, Family};
pub use model::{Model, Surroundings};
pub use preprocess::{CameraInput, Preprocessor, View};
pub use robot::{ActionKind, JointUnit, RobotConvention};
pub use setup::{Method, Setup};
pub use tensors::to_safetensors;
