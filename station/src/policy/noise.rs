//! A condition's noise, in the frames of cameras that the simulator does not draw.

use std::sync::Arc;

use chanter_runtime::{Frame, seed};

use crate::launch::Launch;

#[derive(Clone, Default)]
pub(crate) struct CameraNoise {
    /// The indices of the cameras that get it. It is empty if there is no noise.
    cameras: Vec<usize>,
    /// In grey levels.
    deviation: f64,
}

impl CameraNoise {
    pub fn new(launch: &Launch, deviation: f64) -> Self {
        let needs_noise = |index: &usize| deviation > 0.0 && !launch.cameras[*index].is_simulated();
        Self { cameras: (0..launch.cameras.len()).filter(needs_noise).collect(), deviation }
    }

    pub fn is_none(&self) -> bool {
        self.cameras.is_empty()
    }

    pub fn add(&self, frames: &mut [Arc<Frame>], seed: u64) {
        for &camera in &self.cameras {
            let mut image = frames[camera].image.clone();
            chanter_sim::add_noise(&mut image, self.deviation, seed::derive(seed, "noise", camera as u64));
            frames[camera] = Arc::new(Frame::new(image, frames[camera].captured));
        }
    }
}
