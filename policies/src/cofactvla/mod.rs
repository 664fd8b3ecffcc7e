//! pi0.5 and CofactVLA: images, a state and an instruction to a chunk of actions, by flow matching.
//!
//! A [`Vla`] answers one [`Query`] under its [`Settings`]: it runs the prefix, with CCR between its layers, and then
//! the expert once for each Euler step, with OPG and real-time chunking applied to its velocity. [`VlaPolicy`] puts
//! that on a moving arm.

mod ccr;
mod eigen;
mod flow;
mod letterbox;
mod manifest;
mod model;
mod packing;
mod policy;
mod settings;
mod vocabulary;

pub use flow::{Committed, RTC_HORIZON};
pub(crate) use letterbox::write_views;
pub use manifest::{Manifest, Method, Precision};
pub use model::{Chunk, Query, Vla};
pub use policy::VlaPolicy;
pub use settings::{Choices, Guidance, Settings};
pub(crate) use vocabulary::Vocabulary;
