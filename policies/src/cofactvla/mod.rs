//! pi0.5 and CofactVLA: images, a state and an instruction to a chunk of actions, by flow matching.
//!
//! A [`Vla`] answers one [`Query`] under its [`Settings`]: it runs the prefix, with CCR between its layers, and then
//! the expert once for each Euler step, with OPG and real-time chunking applied to its velocity. [`VlaPolicy`] puts
//! that on a moving arm.

mod case;
mod ccr;
mod check;
mod eigen;
mod family;
mod features;
mod flow;
mod keys;
mod manifest;
mod model;
mod network;
mod packing;
mod plausibility;
mod policy;
mod settings;
mod vocabulary;

pub(crate) use family::FAMILY;
pub use flow::{Committed, RTC_HORIZON};
pub use manifest::{Manifest, Method};
pub use model::{Chunk, Query, Vla};
pub use policy::VlaPolicy;
pub use settings::{Choices, Guidance, Settings};
pub(crate) use vocabulary::Vocabulary;
