//! All of an episode but its ticks.

use std::fmt;
use std::path::PathBuf;

use chanter_runtime::ArmKind;

use crate::{Context, Ending, Error, Outcome, Quality, Unusable, why_unusable};

#[derive(Clone, Debug, Default)]
pub struct EpisodeInfo {
    pub path: PathBuf,
    pub cameras: Vec<String>,
    /// Each camera's width and height.
    pub sizes: Vec<[u32; 2]>,
    pub instruction: String,
    pub context: Context,
    /// The text of the launch file.
    pub launch: String,
    pub outcome: Option<Outcome>,
    pub quality: Quality,
}

impl EpisodeInfo {
    pub fn ending(&self) -> Ending {
        Ending::of(self.outcome.as_ref())
    }

    pub fn why_unusable(&self) -> Option<Unusable> {
        why_unusable(self.outcome.as_ref(), &self.quality)
    }

    /// Where each of the named cameras is among the episode's.
    pub fn camera_indices<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<usize>, Error> {
        let index = |name: &String| {
            self.cameras.iter().position(|own| own == name).ok_or_else(|| {
                Error::about(
                    &self.path,
                    format_args!("it has no camera `{name}`. Choose from {}", self.cameras.join(", ")),
                )
            })
        };
        names.into_iter().map(index).collect()
    }
}

/// How much of a rig is real. Episodes from different kinds do not belong in one collection or dataset.
#[derive(Clone, Copy, Debug)]
pub struct RigKind {
    /// `None` for an arm that was real or emulated: the first release did not record which.
    pub arm: Option<ArmKind>,
    pub has_real_camera: bool,
}

impl RigKind {
    pub fn of(context: &Context) -> Self {
        Self {
            arm: context.arm.or((context.bus == "sim").then_some(ArmKind::Simulated)),
            has_real_camera: context.devices.values().any(|device| !device.is_null()),
        }
    }

    /// False if the two are known to differ.
    pub fn matches(self, other: Self) -> bool {
        let is_same_arm = match (self.arm, other.arm) {
            (Some(own), Some(others)) => own == others,
            (own, others) => own.or(others) != Some(ArmKind::Simulated),
        };
        is_same_arm && self.has_real_camera == other.has_real_camera
    }
}

impl fmt::Display for RigKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let arm = match self.arm {
            Some(ArmKind::Simulated) => "a simulated",
            Some(ArmKind::Emulated) => "an emulated",
            Some(ArmKind::Real) => "a real",
            None => "a real or emulated",
        };
        write!(formatter, "{arm} arm with {} cameras", if self.has_real_camera { "real" } else { "simulated" })
    }
}
