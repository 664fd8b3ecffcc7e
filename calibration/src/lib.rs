//! Hand-eye calibration with a ChArUco [`Board`].
//!
//! A [`Sweep`] gives arm poses from which a camera sees the board, and a [`Detector`] turns each image into a
//! [`View`]. [`solve`] finds the camera's pose from those, in closed form and then by maximum likelihood, with its
//! [`Lens`] if they call for that. The result is kept in a [`Calibration`] file.
//! [`check`] tests a stored one against a few fresh views.

mod board;
mod check;
mod closed_form;
mod detect;
mod file;
mod fit;
mod lens;
mod picture;
mod solve;
mod sweep;
mod zeros;

pub use board::Board;
pub use check::{Finding, check};
pub use detect::{Corner, Detector, View};
pub use file::{CalibratedCamera, Calibration, StoredPose};
pub use lens::{Intrinsics, Lens};
pub use picture::picture;
pub use solve::{Solution, solve};
pub use sweep::Sweep;
pub use zeros::Slip;

/// Why there is no calibration.
#[derive(Debug, thiserror::Error)]
pub enum CalibrationError {
    /// A stored one cannot be read.
    #[error("{0}")]
    File(String),
    /// The views are too few, too alike, or disagree.
    #[error("{0}")]
    Views(String),
}
