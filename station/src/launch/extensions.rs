//! Policies and cameras that a program adds to those built in.

use std::error::Error;
use std::sync::Arc;

use chanter_input::{Parsed, Section, suggest};
use chanter_runtime::{Camera, MonotonicClock, Pinhole, Policy};
use indexmap::IndexMap;

/// What a launch file writes before the name of an extension.
pub(super) const PREFIX: &str = "custom:";

/// Opens a camera of your own.
pub trait CameraDriver: Send + Sync {
    /// The size and the intrinsics of its images.
    fn pinhole(&self) -> Pinhole;

    /// Whether it sees the real world. If so, its rig runs in real time and an operator judges the trials.
    fn is_real(&self) -> bool;

    /// Starts the camera. In real time it is given the clock by which to stamp its frames.
    fn open(&self, clock: Option<MonotonicClock>) -> Result<Box<dyn Camera>, Box<dyn Error + Send + Sync>>;
}

#[derive(Clone)]
pub(crate) struct CustomPolicy {
    pub version: String,
    pub make: Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>,
}

/// Policies and cameras of your own, which a launch file then names as `custom:NAME`.
#[derive(Clone, Default)]
pub struct Extensions {
    pub(super) policies: IndexMap<String, CustomPolicy>,
    pub(super) cameras: IndexMap<String, Arc<dyn CameraDriver>>,
}

impl Extensions {
    /// Adds a policy for `bundle = "custom:NAME"`. A study freezes `version`, so change that whenever the policy
    /// changes. `make` is called on each thread that is to run the policy.
    pub fn with_policy<P: Policy + 'static>(
        mut self,
        name: &str,
        version: &str,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move || Box::new(make()) as Box<dyn Policy>);
        self.policies.insert(name.into(), CustomPolicy { version: version.into(), make });
        self
    }

    /// Adds a camera for `source = "custom:NAME"`.
    pub fn with_camera(mut self, name: &str, driver: impl CameraDriver + 'static) -> Self {
        self.cameras.insert(name.into(), Arc::new(driver));
        self
    }
}

/// The extension that `key` names.
pub(super) fn find<T: Clone>(added: &IndexMap<String, T>, name: &str, section: &Section, key: &str) -> Parsed<T> {
    let problem = || format!("this program has no {PREFIX}{name}. {}", suggest(name, &Vec::from_iter(added.keys())));
    added.get(name).cloned().ok_or_else(|| section.error_at(key, &problem()))
}
