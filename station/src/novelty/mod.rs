//! How unlike its training data a policy's views are: making the bank, and watching a motion.

mod bank;
mod check;
mod monitor;

pub use bank::{BankOptions, make_bank};
pub(crate) use check::NoveltyCheck;
pub(crate) use monitor::{NoveltyMonitor, NoveltyMonitors};
