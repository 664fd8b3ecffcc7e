//! The request to hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Asks the arm to hold, from any thread or a signal handler. It cannot be taken back. Clones share the request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Makes the request.
    pub fn request(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether any clone has made the request.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// The flag, for a signal handler to set.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}
