//! Chanter as a library. This is the only crate in which the parts meet.
//!
//! A [`Launch`] is a parsed launch file. A [`Station`] is its rig, locked for this process, with an [`Operator`] and a
//! stop. [`Session::open`] is the only code that turns the motors on, and [`Session::run`] is the only code that moves
//! the arm. [`run`], [`study`], [`teleop`], [`calibrate`] and the rest are jobs that are made of those two.
//!
//! [`launch::Extensions`] adds a policy or a camera of your own: see the examples.

#![warn(missing_docs)]

pub mod arm;
mod attempt;
pub mod bench;
pub mod calibrate;
pub mod cameras;
pub mod doctor;
pub mod episodes;
mod error;
mod folder;
mod jobs;
pub mod launch;
mod memory;
pub mod novelty;
pub mod operator;
pub mod policy;
mod publishers;
pub mod rig;
pub mod run;
pub mod session;
mod station;
pub mod study;
pub mod teleop;

pub use chanter_input::BadInput;
pub use chanter_runtime as runtime;
pub use chanter_trials::Planned;
pub use error::{Error, Result};
pub use folder::{RunFolder, refuse_existing};
pub use launch::Launch;
pub use operator::Operator;
pub use publishers::Publishers;
pub use session::Session;
pub use station::Station;

/// Sets the environment that ONNX Runtime and zenoh need. Call it first in `main`, if any bundle is to be loaded.
///
/// # Safety
/// It changes the environment, so no other thread may be running.
pub unsafe fn prepare_process() {
    // SAFETY: the caller promises that this is the only thread.
    unsafe {
        chanter_policies::engine::prepare_process();
        chanter_network::prepare_process();
    }
}
