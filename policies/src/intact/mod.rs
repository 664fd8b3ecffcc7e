//! INTACT: a latent world model whose actor plans straight for a goal image, without search.

mod manifest;
mod model;
mod policy;
mod preprocess;

pub use manifest::Manifest;
pub use model::{Latent, WorldModel};
pub use policy::DirectPolicy;
