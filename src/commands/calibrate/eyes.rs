//! Looking at the board while the arm is still.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use chanter_calibration::{Board, Detector, Sweep};
use chanter_drivers::sim::{MountedPlacard, Placard};
use chanter_runtime::kinematics::{Mount, Pose};
use chanter_runtime::{Frame, JointState};

use super::views::Collection;
use crate::rig::{OpenCamera, Rig};

/// A frame arrives up to this long after it was exposed.
const FRAME_DELAY: Duration = Duration::from_millis(120);
/// Time for a camera to reconnect.
const FRAME_WAIT: Duration = Duration::from_secs(15);
/// An arm that moves less than this while an image is taken is still, rad.
const STILL: f64 = 0.0005;
/// An arm gives a little under its weight each time it is told to hold.
const SETTLING_TRIES: usize = 8;

/// One placing of the board, and the cameras that look at it there.
pub struct Stage {
    pub board_mount: Mount,
    pub cameras: Vec<usize>,
    /// For each camera that is not on the board's own mount.
    pub views: usize,
    /// From 0 to 1.
    pub spread: f64,
}

pub struct Eyes<'a> {
    pub rig: &'a Rig<'a>,
    pub cameras: Vec<OpenCamera>,
    pub detector: Detector,
    pub collection: Collection,
}

impl Eyes<'_> {
    pub fn fewest_views(&self, stage: &Stage) -> usize {
        let moving = stage
            .cameras
            .iter()
            .map(|camera| &self.collection.cameras[*camera])
            .filter(|seen| seen.mount != stage.board_mount);
        moving.map(|seen| seen.views.len()).min().unwrap_or(stage.views)
    }

    /// Takes a view with each of the stage's cameras, or says why one was not taken.
    pub fn look(&mut self, stage: &Stage, mut measure: impl FnMut() -> Result<JointState>) -> Result<Option<String>> {
        let mut before = measure()?;
        let mut tries = (0..SETTLING_TRIES).map(|_| {
            self.rig.clock().sleep(FRAME_DELAY);
            let frames = stage.cameras.iter().map(|camera| self.next_frame(*camera)).collect::<Result<Vec<_>>>()?;
            let after = measure()?;
            anyhow::Ok((std::mem::replace(&mut before, after).distance(&after) <= STILL).then_some((after, frames)))
        });
        let Some((after, frames)) = tries.find_map(Result::transpose).transpose()? else {
            return Ok(Some("the arm was moving".into()));
        };
        let mut problem = None;
        for (camera, frame) in stage.cameras.iter().zip(frames) {
            if !self.collection.cameras[*camera].add(&self.detector, after.joints, &frame.image) {
                problem = Some(format!("camera \"{}\" does not see enough of the board", self.cameras[*camera].name));
            }
        }
        Ok(problem)
    }

    fn next_frame(&mut self, camera: usize) -> Result<Arc<Frame>> {
        let (clock, open) = (self.rig.clock(), &mut self.cameras[camera]);
        let asked = clock.now();
        while clock.now().since(asked) < FRAME_WAIT && !self.rig.stop.is_requested() {
            let frame = open.camera.newest(clock.now());
            if frame.captured >= asked {
                return Ok(frame);
            }
            clock.sleep(FRAME_DELAY / 20);
        }
        bail!("camera \"{}\" gave no new frame; the arm is holding. Check its cable", open.name)
    }

    /// For simulated cameras: a little off where the instructions ask, as a person would put it.
    pub fn put_simulated_board(&self, sweep: &Sweep) {
        let (cell, margin) = (sweep.board.cell_size(), Board::MARGIN_CELLS as f64 * sweep.board.cell_size());
        let askew = Pose::new([0.006 - margin, -0.004 - margin, 0.0].into(), [0.0, 0.0, 0.03].into());
        let placard = Arc::new(Placard::new(&Board::cells(), cell));
        self.rig.simulation.put_placard(Some(MountedPlacard {
            placard,
            mount: sweep.board_mount,
            mount_from_placard: sweep.mount_from_board() * askew,
        }));
    }
}
