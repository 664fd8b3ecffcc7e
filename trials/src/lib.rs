//! Studies: which trials to run, what came of each, and what that shows.
//!
//! A [`Plan`] lists the trials. Each finished [`Trial`] is appended to a [`Ledger`], and [`Results`] turns
//! them into success rates and paired comparisons.

mod ledger;
mod plan;
mod results;
pub mod statistics;

pub use ledger::{Ledger, Trial};
pub use plan::{Plan, Planned};
pub use results::{Cell, Comparison, Results};
