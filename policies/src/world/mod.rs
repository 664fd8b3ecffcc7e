//! World models (INTACT, LeWM, ATLAS and DiLA), which plan in a latent space towards a goal image.
//!
//! A [`WorldModel`] runs the graphs, and makes a [`Plan`] with one of the planners. [`GoalPolicy`] puts that on a
//! moving arm, within its [`Reach`].

mod case;
mod family;
mod keys;
mod manifest;
mod model;
mod planning;
mod policy;
mod reach;
mod subgoals;

pub(crate) use family::FAMILY;
pub use manifest::Manifest;
pub use model::{Latent, WorldModel};
pub use planning::{Plan, Question};
pub use policy::{GoalPolicy, GoalSetup};
pub use reach::Reach;
pub use subgoals::Switching;
