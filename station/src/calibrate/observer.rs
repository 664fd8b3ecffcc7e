//! Looking at the board while the arm is still.

use std::sync::Arc;
use std::time::Duration;

use chanter_calibration::{Board, Detector, Sweep};
use chanter_runtime::kinematics::{Mount, Pose};
use chanter_runtime::{Envelope, Frame, JointState};
use chanter_sim::{MountedPlacard, Placard};

use super::views::{CameraViews, Views};
use crate::rig::{OpenCamera, Rig};
use crate::{Error, Result};

/// A frame arrives up to this long after it was exposed.
const FRAME_DELAY: Duration = Duration::from_millis(120);
/// Time for a camera to be reset and to reconnect.
const FRAME_WAIT: Duration = chanter_cameras::START_LIMIT;
/// An arm that moves less than this while an image is taken is still, rad.
const STILL: f64 = 0.0005;
/// An arm gives a little under its weight each time it is told to hold.
const SETTLING_TRIES: usize = 8;

/// One placing of the board, and the cameras that look at it there.
pub(super) struct Placing {
    pub board_mount: Mount,
    pub cameras: Vec<usize>,
    /// How many views each camera needs that is not on the board's own mount.
    pub views: usize,
    /// How widely the poses differ, from 0 to 1.
    pub spread: f64,
}

impl Placing {
    pub fn sweep<'a>(&self, envelope: &'a Envelope, board: Board) -> Sweep<'a> {
        Sweep { envelope, board, board_mount: self.board_mount }
    }

    /// For simulated cameras. The board is a little off where the instructions ask, as a person would put it.
    pub fn put_simulated_board(&self, rig: &Rig, envelope: &Envelope) {
        let Some(simulation) = rig.simulation() else { return };
        let cell = rig.launch.board.cell_size();
        let margin = Board::MARGIN_CELLS as f64 * cell;
        let askew = Pose::new([0.006 - margin, -0.004 - margin, 0.0].into(), [0.0, 0.0, 0.03].into());
        simulation.put_placard(Some(MountedPlacard {
            placard: Arc::new(Placard::new(&Board::cells(), cell)),
            mount: self.board_mount,
            mount_from_placard: self.sweep(envelope, rig.launch.board).mount_from_board() * askew,
        }));
    }
}

pub(super) struct BoardObserver {
    cameras: Vec<OpenCamera>,
    detector: Detector,
    pub views: Views,
}

impl BoardObserver {
    /// Opens the cameras. `is_check` refuses a stored calibration that is for another rig.
    pub fn open(rig: &Rig, envelope: &Envelope, is_check: bool) -> Result<Self> {
        let launch = rig.launch;
        let cameras = rig.open_cameras(0..0)?;
        if is_check {
            rig.check_calibration(envelope, &cameras)?;
        }
        let empty = cameras.iter().zip(launch.cameras.values()).map(|(open, setup)| {
            let seen = CameraViews {
                source: setup.source_name(),
                mount: setup.mount,
                pinhole: open.lens.map(|lens| lens.pinhole),
                distortion: open.lens.map_or([0.0; 5], |lens| lens.distortion),
                views: Vec::new(),
                images: Vec::new(),
                missed: None,
            };
            (open.name.clone(), seen)
        });
        let views = Views::new(launch.arm.model, envelope.kinematics.joint_zero(), empty.collect());
        Ok(Self { cameras, detector: Detector::default(), views })
    }

    pub fn fewest_views(&self, placing: &Placing) -> usize {
        let cameras = placing.cameras.iter().map(|camera| &self.views.cameras[*camera]);
        let moving = cameras.filter(|seen| seen.mount != placing.board_mount);
        moving.map(|seen| seen.views.len()).min().unwrap_or(placing.views)
    }

    /// Takes a view with each of the placing's cameras, or says why one was not taken.
    pub fn look(
        &mut self,
        rig: &Rig,
        placing: &Placing,
        mut measure: impl FnMut() -> Result<JointState>,
    ) -> Result<Option<String>> {
        let mut before = measure()?;
        for _ in 0..SETTLING_TRIES {
            rig.clock().sleep(FRAME_DELAY);
            let frames =
                placing.cameras.iter().map(|camera| self.next_frame(rig, *camera)).collect::<Result<Vec<_>>>()?;
            let after = measure()?;
            if before.distance(&after) <= STILL {
                return Ok(self.add(placing, &after, &frames));
            }
            before = after;
        }
        Ok(Some("the arm was moving".into()))
    }

    fn add(&mut self, placing: &Placing, pose: &JointState, frames: &[Arc<Frame>]) -> Option<String> {
        let mut problem = None;
        for (camera, frame) in placing.cameras.iter().zip(frames) {
            if !self.views.cameras[*camera].add(&self.detector, pose.joints, &frame.image) {
                problem = Some(format!("camera \"{}\" does not see enough of the board", self.cameras[*camera].name));
            }
        }
        problem
    }

    fn next_frame(&mut self, rig: &Rig, camera: usize) -> Result<Arc<Frame>> {
        let clock = rig.clock();
        let open = &mut self.cameras[camera];
        let asked = clock.now();
        while clock.now().since(asked) < FRAME_WAIT {
            if rig.stop.is_requested() {
                return Err(Error::Stopped("stopped on request; the arm is holding"));
            }
            let frame = open.camera.newest(clock.now());
            if frame.captured >= asked {
                return Ok(frame);
            }
            clock.sleep(FRAME_DELAY / 20);
        }
        Err(Error::Device(format!("camera \"{}\" gave no new frame; the arm is holding. Check its cable", open.name)))
    }
}
