//! What the simulated cameras see.

use chanter_runtime::kinematics::{Mount, Pose};
use chanter_runtime::{Image, Pinhole, seed};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

use crate::appearance;
use crate::render::Renderer;
use crate::scene::{Scene, WorldState};

/// A D435's colour stream has a focal length of about 610 pixels at 480 rows: 55 by 43 degrees at 4:3.
const FOCAL_PER_ROW: f64 = 610.0 / 480.0;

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
pub(crate) struct View {
    mount: Mount,
    mount_from_camera: Pose,
    renderer: Renderer,
    grain: Pcg64,
}

impl View {
    pub fn new(camera: &CameraSpec, scene: &Scene) -> Self {
        let grain = Pcg64::seed_from_u64(seed::derive(scene.layout.seed, "noise", camera.mount as u64));
        Self {
            mount: camera.mount,
            mount_from_camera: scene.mount_from_camera(camera.mount),
            renderer: Renderer::new(camera.pinhole()),
            grain,
        }
    }

    pub fn draw(&mut self, scene: &Scene, world: &WorldState) -> Image {
        let base_from = |mount| scene.kinematics.base_from_mount(mount, &world.arm.joints);
        let placard =
            world.placard.as_ref().map(|held| (&*held.placard, base_from(held.mount) * held.mount_from_placard));
        let (solids, setting) = (appearance::solids(scene, world), appearance::setting(&scene.condition));
        let mut image =
            self.renderer.draw(&(base_from(self.mount) * self.mount_from_camera), &solids, placard, &setting);
        if scene.condition.noise > 0.0 {
            add_grain(&mut image, scene.condition.noise as f32, &mut self.grain);
        }
        image
    }
}

/// `deviation` is in grey levels.
pub fn add_noise(image: &mut Image, deviation: f64, seed: u64) {
    add_grain(image, deviation as f32, &mut Pcg64::seed_from_u64(seed));
}

fn add_grain(image: &mut Image, deviation: f32, random: &mut Pcg64) {
    // The sum of four random bytes is close to normal, with this mean and standard deviation.
    const SUM: [f32; 2] = [510.0, 147.8];
    for level in &mut image.rgb {
        let sum: u16 = random.random::<u32>().to_le_bytes().into_iter().map(u16::from).sum();
        *level = (f32::from(*level) + (f32::from(sum) - SUM[0]) * (deviation / SUM[1]) + 0.5) as u8;
    }
}
