//! A tabletop around the emulated arm.
//!
//! A [`Scene`] is a seeded [`Layout`] under a [`Condition`], with a [`Task`] to do in it. A [`Simulation`] holds
//! its physics, and gives cameras onto it. A [`VirtualClock`] moves it on as fast as the CPU allows, and a
//! [`LiveSimulation`] in real time. The [`Expert`] is a scripted policy that can see the simulation's state.

mod appearance;
mod arm;
mod camera;
mod condition;
mod expert;
mod expert_push;
mod goal;
mod judge;
mod layout;
mod live;
mod objects;
mod physics;
mod posture;
mod pushing;
mod render;
mod scene;
mod simulation;
mod task;
mod virtual_clock;

pub use camera::{CameraSpec, add_noise};
pub use condition::{Condition, Factor, GoalImages};
pub use expert::Expert;
pub use judge::Judge;
pub use layout::Layout;
pub use live::{LiveCamera, LiveSimulation};
pub use render::{Placard, Surface};
pub use scene::{MountedPlacard, Scene};
pub use simulation::Simulation;
pub use task::{Block, Task, TaskKind};
pub use virtual_clock::VirtualClock;
