//! Where the simulated cameras are, and what they see.

use chanter_runtime::kinematics::Pose;
use chanter_runtime::{Image, Pinhole, seed};
use nalgebra::{Point3, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::appearance;
use super::render::Renderer;
use super::scene::{Scene, WorldState};

/// A D435's colour stream has a focal length of about 610 pixels at 480 rows: 55 by 43 degrees at 4:3.
const FOCAL_PER_ROW: f64 = 610.0 / 480.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    /// Fixed above the far side of the table, looking back at the arm.
    Overhead,
    /// On the flange, looking past the fingertips.
    Wrist,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CameraSpec {
    pub mount: Mount,
    pub width: u32,
    pub height: u32,
}

impl CameraSpec {
    pub fn pinhole(&self) -> Pinhole {
        let (width, height) = (self.width, self.height);
        let focal = FOCAL_PER_ROW * f64::from(height);
        let [cx, cy] = [width, height].map(|size| f64::from(size - 1) / 2.0);
        Pinhole { width, height, fx: focal, fy: focal, cx, cy }
    }
}

/// One camera in one scene.
pub(super) struct View {
    mount: Mount,
    /// The mount is the base for the overhead camera and the flange for the wrist camera.
    mount_from_camera: Pose,
    renderer: Renderer,
}

impl View {
    pub fn new(camera: &CameraSpec, scene: &Scene) -> Self {
        let mount_from_camera = match camera.mount {
            Mount::Overhead => {
                Pose::face_towards(&Point3::new(0.78, 0.0, 0.76), &Point3::new(0.25, 0.0, 0.17), &-Vector3::z())
                    * bump(scene)
            }
            Mount::Wrist => flange_from_wrist_camera(),
        };
        Self { mount: camera.mount, mount_from_camera, renderer: Renderer::new(camera.pinhole()) }
    }

    pub fn draw(&mut self, scene: &Scene, world: &WorldState) -> Image {
        let base_from_camera = match self.mount {
            Mount::Overhead => self.mount_from_camera,
            Mount::Wrist => scene.kinematics.base_from_flange(&world.arm.joints) * self.mount_from_camera,
        };
        self.renderer.draw(&base_from_camera, &appearance::solids(scene, world), &appearance::setting(&scene.condition))
    }
}

pub(super) fn flange_from_wrist_camera() -> Pose {
    Pose::face_towards(&Point3::new(-0.06, 0.0, 0.05), &Point3::new(0.0, 0.0, 0.2), &Vector3::x())
}

/// The condition's shift and turn of the overhead camera.
fn bump(scene: &Scene) -> Pose {
    let mut random = Pcg64::seed_from_u64(seed::derive(scene.layout.seed, "camera", 0));
    let [shift, axis] = [(); 2].map(|()| {
        let (z, around): (f64, f64) = (random.random_range(-1.0..1.0), random.random_range(0.0..std::f64::consts::TAU));
        let across = (1.0 - z * z).sqrt();
        Vector3::new(across * around.cos(), across * around.sin(), z)
    });
    Pose::new(shift * scene.condition.camera_shift, axis * scene.condition.camera_turn_deg.to_radians())
}
