//! Studies: which trials to run, what came of each, and what that shows.
//!
//! A [`Plan`] lists the trials, and a [`Design`] is that plan frozen. Everything that happens is appended to a
//! [`Ledger`], whose [`History`] tells a [`Schedule`] what is left. [`Results`] turns the outcomes, or those of a
//! [`spreadsheet`], into rates and comparisons, and a [`Report`] writes them up.

mod design;
mod entry;
mod ledger;
mod novelty;
mod plan;
pub mod power;
mod report;
mod results;
mod schedule;
pub mod spreadsheet;
pub mod statistics;

pub use design::{Design, Judging};
pub use entry::{Entry, Event, Failure};
pub use ledger::{History, LEDGER_FILE, Ledger, LedgerError, StudyHeader};
pub use novelty::Novelty;
pub use plan::{Plan, Planned, Stopping};
pub use report::{PolicyTotals, Report};
pub use results::{Cell, Comparison, Outcome, Results, STANDARD, is_standard};
pub use schedule::Schedule;
