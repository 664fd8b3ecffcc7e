//! Learned policies on ONNX Runtime.
//!
//! A [`Bundle`] is a folder of graphs with a manifest. The [`engine`] loads its graphs on the best provider that
//! passes the bundle's own check. [`intact`] turns those graphs into a world model and a `Policy`, and a
//! [`RobotConvention`] translates between a model's actions and the arm's poses.

mod bundle;
pub mod engine;
mod error;
pub mod intact;
mod preprocess;
mod robot;

pub use bundle::{Bundle, CameraInput, Manifest};
pub use error::LoadError;
pub use robot::{ActionKind, JointUnit, RobotConvention};
