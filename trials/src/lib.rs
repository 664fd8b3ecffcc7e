//! Studies: which trials to run, what came of each, and what that shows.
//!
//! A [`Plan`] lists the trials, and a [`Design`] is that plan frozen. Everything that happens is appended to a
//! [`Ledger`], whose [`History`] tells a [`Schedule`] what is left. [`Results`] turns the outcomes, or those of a
//! [`spreadsheet`], into rates and comparisons, and a [`Report`] writes them up.

mod agreement;
mod clustered;
mod design;
mod entry;
mod history;
mod ledger;
mod novelty;
mod outcome;
mod plan;
mod pooled;
pub mod power;
mod report;
mod results;
mod scene;
mod schedule;
pub mod spreadsheet;
pub mod statistics;

pub use design::{Design, Judging};
pub use entry::{Entry, Event, Failure};
pub use history::{Amendment, Correction, History, StudyHeader};
pub use ledger::{LEDGER_FILE, Ledger, LedgerError};
pub use novelty::Novelty;
pub use outcome::{Analysis, Outcome, Rule, STANDARD, is_standard};
pub use plan::{Plan, Planned, Stopping};
pub use report::{JoinError, PolicyTotals, Report, Source};
pub use results::{Cell, Comparison, Difference, Results};
pub use schedule::Schedule;
