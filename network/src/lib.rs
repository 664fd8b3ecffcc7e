//! Chanter on zenoh, always with scouting off.
//!
//! A [`Network`] listens on one endpoint and publishes each tick's state as JSON under `chanter/<name>/state`. A put or
//! a query on `chanter/<name>/stop` makes the arm hold. Nothing can start it. [`remote`] runs a policy on another
//! machine, over a session of its own.

pub mod remote;
mod session;
mod station;

pub use session::{is_endpoint, prepare_process};
pub use station::{Network, request_stop};

/// Why a station or a policy server cannot be opened or reached.
#[derive(Debug, thiserror::Error)]
pub enum NetworkError {
    /// An endpoint is misspelt, or would not be safe.
    #[error("{0}")]
    Address(String),
    #[error("cannot listen on {endpoint}: {cause}. {advice}")]
    Listen { endpoint: String, cause: String, advice: &'static str },
    /// The other end cannot be reached, or refuses.
    #[error("{0}")]
    Peer(String),
}
