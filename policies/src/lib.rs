//! Learned policies on ONNX Runtime.
//!
//! A [`Bundle`] is a folder of graphs with a manifest. The [`engine`] loads its graphs on the best provider that
//! passes the bundle's own check. [`intact`] and [`cofactvla`] each turn those graphs into a model and a `Policy`, and
//! a [`RobotConvention`] translates between a model's actions and the arm's poses.

mod bundle;
pub mod cofactvla;
pub mod engine;
mod error;
pub mod intact;
mod plausibility;
mod robot;
mod shelf;

pub use bundle::{Bundle, Family, Manifest, sha256};
pub use error::LoadError;
pub use plausibility::check_statistics;
pub use robot::{ActionKind, JointUnit, RobotConvention};
pub use shelf::Shelf;
