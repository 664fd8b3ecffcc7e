//! Hand-eye calibration: finding where the cameras are, and checking that they have not moved.

mod check;
mod collect;
mod observer;
mod solve;
mod sweep;
mod views;
pub(crate) mod zeros;

use std::path::Path;

pub use chanter_calibration::Finding;
use chanter_runtime::kinematics::Mount;
use chanter_sim::Scene;

use crate::attempt::idle_scene;
use crate::launch::index_of;
use crate::{Error, Launch, Result, RunFolder, Station, operator};
pub use check::{CameraError, CheckResult, check};
use observer::Placing;
pub use solve::{CalibrationResult, IntrinsicsOrigin, SolvedCamera, TrueMount};
use views::Views;

/// How the views are taken.
pub struct CalibrationOptions<'a> {
    /// The operator moves the arm, in teach mode, and Chanter only listens.
    pub manual: bool,
    /// Only the camera with this name. The others are kept from the stored calibration.
    pub camera: Option<&'a str>,
    /// How many views each camera gets.
    pub poses: usize,
    /// The simulated condition. The default is the launch file's first.
    pub condition: Option<&'a str>,
    /// A new folder for the calibration, its images and its pictures. The default is under `runs/`.
    pub out: Option<&'a Path>,
}

impl CalibrationOptions<'_> {
    fn folder(&self, launch: &Launch) -> Result<RunFolder> {
        Ok(RunFolder::choose_under(launch.results_folder(), self.out, "calibration".as_ref())?)
    }

    /// Refuses what cannot work, and returns the scene for any simulated part of the rig.
    fn scene(&self, station: &Station) -> Result<Option<Scene>> {
        let launch = station.launch;
        if launch.cameras.is_empty() || (self.manual && launch.arm.bus.is_in_process()) {
            return Err(Error::input(
                "calibrating needs a camera, and --manual needs a real arm. Check the launch file",
            ));
        }
        if self.manual {
            operator::require(station.operator, "Run it at the arm, in a terminal")?;
        }
        let condition = &launch.conditions[index_of("condition", self.condition, &launch.conditions)?];
        Ok(launch.uses_simulator().then(|| idle_scene(launch, condition)))
    }
}

/// The launch file's board, as a PDF to print at its actual size.
pub fn board_pdf(launch: &Launch) -> Vec<u8> {
    launch.board.pdf()
}

/// Takes views of the board, solves each camera, and writes the calibration.
pub fn calibrate(station: &Station, options: &CalibrationOptions) -> Result<CalibrationResult> {
    let launch = station.launch;
    let folder = options.folder(launch)?;
    let named = index_of("camera", options.camera, &launch.cameras)?;
    let scene = options.scene(station)?;
    let is_chosen = |camera: usize| options.camera.is_none() || camera == named;
    let placings = [Mount::Base, Mount::Flange].map(|board_mount| {
        let sees_it_move = |camera: &usize| is_chosen(*camera) && launch.cameras[*camera].mount != board_mount;
        Placing {
            board_mount,
            cameras: (0..launch.cameras.len()).filter(sees_it_move).collect(),
            views: options.poses,
            spread: 1.0,
        }
    });
    let placings = Vec::from_iter(placings.into_iter().filter(|placing| !placing.cameras.is_empty()));
    let mut views = collect::collect(station, scene.clone(), &placings, options.manual, false, &folder)?;
    views.cameras.retain(|name, _| options.camera.is_none_or(|chosen| chosen == name));
    solve::solve_all(launch, &views, scene.as_ref().filter(|_| launch.is_simulated()), &folder)
}

/// Solves again from the images that an earlier calibration saved in `earlier`.
pub fn solve_again(launch: &Launch, earlier: &Path, options: &CalibrationOptions) -> Result<CalibrationResult> {
    let folder = options.folder(launch)?;
    let mut views = Views::load(earlier)?;
    if !launch.sees_simulation() && views.cameras.values().any(|camera| camera.source == "sim") {
        return Err(Error::input(format!(
            "the views in {} are simulated, and {} has real cameras. Name the folder of a real calibration",
            earlier.display(),
            launch.path.display()
        )));
    }
    index_of("camera", options.camera, &views.cameras)?;
    views.cameras.retain(|name, _| options.camera.is_none_or(|chosen| chosen == name));
    solve::solve_all(launch, &views, None, &folder)
}
