//! INTACT: a latent world model whose actor plans straight for a goal image, without search.

mod model;
mod policy;

pub use model::{Latent, WorldModel};
pub use policy::DirectPolicy;
