//! How unlike the training data the cameras' views are.
//!
//! [`Features`] are the mean patch tokens of a bundle's encoder. A [`Bank`] holds those of the training frames, and
//! gives the mean distance to the nearest of them as a multiple of its threshold.

mod bank;
mod features;
mod index;

pub use bank::{Bank, BankInfo};
pub use features::Features;
pub(crate) use features::{Encoder, STANDALONE_ADVICE};
