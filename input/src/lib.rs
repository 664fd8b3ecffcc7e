//! Reads what users give Chanter, and explains what is wrong with it.
//!
//! A [`Source`] is a TOML file with its `--set` overrides, and a [`Section`] reads one of its tables. [`images`] reads
//! pictures. Every refusal is a [`BadInput`] that gives the place, the cause and the next step.

mod choice;
pub mod images;
mod section;
mod source;

pub use choice::{choice_names, parse_choice, suggest};
pub use section::{Section, as_number};
pub use source::Source;

/// A mistake in what the user gave, as opposed to something that went wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

pub type Parsed<T> = Result<T, BadInput>;
