//! A tabletop around the emulated arm.
//!
//! A [`Scene`] is a seeded [`Layout`] under a [`Condition`], with a [`Task`] to do in it. A [`Simulation`] steps
//! its physics beside the emulator, on a virtual clock or a thread, and gives cameras onto it. The [`Expert`] is
//! a scripted policy that can see the simulation's state.

mod appearance;
mod camera;
mod condition;
mod expert;
mod layout;
mod live;
mod physics;
mod posture;
mod pushing;
mod render;
mod scene;
mod simulation;
mod task;

pub use camera::{CameraSpec, add_noise};
pub use condition::{Condition, Factor, GoalImages};
pub use expert::Expert;
pub use layout::Layout;
pub use live::LiveSimulation;
pub use render::{Placard, Surface};
pub use scene::{MountedPlacard, Scene};
pub use simulation::{Simulation, VirtualClock};
pub use task::{Block, Judge, Task, TaskKind, Verdict};
