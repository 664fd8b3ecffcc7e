//! How unlike the training data the cameras' views are.
//!
//! [`Features`] are the mean patch tokens of a bundle's encoder. A [`Bank`] holds those of the training frames, and
//! gives the mean distance to the nearest of them as a multiple of its threshold.

mod bank;
mod features;
mod index;

pub use bank::{About, Bank};
pub use features::Features;
