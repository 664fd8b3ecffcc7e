//! Why a job did not get done.

use chanter_drivers::piper::ConnectError;
use chanter_episodes::RecordingError;
use chanter_input::BadInput;
use chanter_network::NetworkError;
use chanter_policies::LoadError;
use chanter_runtime::{Fault, Obstacle, PolicyError};
use chanter_trials::LedgerError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message gives the cause, the evidence and the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's input is wrong. Nothing has moved.
    #[error(transparent)]
    Input(#[from] BadInput),

    /// A model could not be loaded.
    #[error(transparent)]
    Load(#[from] LoadError),

    /// A model failed outside any motion.
    #[error("{model} failed: {cause}")]
    Model {
        /// Which one, in words.
        model: String,
        /// What it reported.
        cause: PolicyError,
    },

    /// An episode could not be read.
    #[error(transparent)]
    Episodes(#[from] chanter_episodes::Error),

    /// An episode could not be written.
    #[error(transparent)]
    Recording(#[from] RecordingError),

    /// A study's ledger could not be read or written.
    #[error(transparent)]
    Ledger(#[from] LedgerError),

    /// The station could not listen on its endpoint.
    #[error(transparent)]
    Network(#[from] NetworkError),

    /// The system refused something.
    #[error("{action}: {cause}")]
    System {
        /// What could not be done, and what to do about it.
        action: String,
        /// What the system reported.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },

    /// A bus, a camera or an operator's device cannot be used.
    #[error("{0}")]
    Device(String),

    /// The arm cannot be connected to, or enabled.
    #[error("cannot use the arm on {bus}: {cause}")]
    Arm {
        /// As the launch file spells it.
        bus: String,
        /// What is wrong with it.
        cause: ConnectError,
    },

    /// The arm or a camera has a fault, outside any motion.
    #[error(transparent)]
    Fault(#[from] Fault),

    /// A fault ended a motion, and the arm is holding.
    #[error("motion stopped: {fault}\n{sequel}")]
    Motion {
        /// The fault.
        fault: Fault,
        /// Where its ticks are, or what became of its trial.
        sequel: String,
    },

    /// A planned move would leave the limits, so it was not begun.
    #[error(
        "on the way to {destination} {obstacle}, so the arm stays where it is. Check [limits]. If the arm has fallen or \
         its wrist has drooped, fold it by hand; if its motors are on, first support it and run `chanter arm reset`"
    )]
    Path {
        /// Where it was to go, in words.
        destination: String,
        /// What is in the way.
        obstacle: Obstacle,
    },

    /// The operator asked for a stop, or did not confirm.
    #[error("{0}")]
    Stopped(&'static str),

    /// The job ran, and did not reach its aim.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the user's input is at fault, and not the rig or the machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Input(_)
                | Self::Load(LoadError::Input(_) | LoadError::Bundle { .. })
                | Self::Episodes(chanter_episodes::Error::Input(_))
                | Self::Ledger(
                    LedgerError::Unreadable { .. } | LedgerError::Damaged { .. } | LedgerError::TooNew { .. }
                )
        )
    }

    pub(crate) fn input(problem: impl Into<String>) -> Self {
        Self::Input(BadInput(problem.into()))
    }

    /// For `map_err`.
    pub(crate) fn system<E: Into<PolicyError>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |cause| Self::System { action: action.into(), cause: cause.into() }
    }

    /// For `map_err`.
    pub(crate) fn writing<E: Into<PolicyError>>(path: &std::path::Path) -> impl FnOnce(E) -> Self {
        Self::system(format!("cannot write {}", path.display()))
    }

    /// For `map_err`.
    pub(crate) fn of_policy(name: &str) -> impl FnOnce(PolicyError) -> Self {
        move |cause| Self::Model { model: format!("the policy `{name}`"), cause }
    }
}
