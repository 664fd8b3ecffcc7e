//! A small CPU renderer: flat-shaded solids, their shadows, and a textured table.

mod mesh;
mod placard;
mod raster;
mod texture;

use chanter_runtime::kinematics::Pose;
use chanter_runtime::{Image, Pinhole};
use nalgebra::{Point3, Vector3};

pub use mesh::Shape;
pub use placard::Placard;
use raster::Raster;
pub use texture::Surface;
use texture::{TABLE_MAX, TABLE_MIN};

pub type Colour = [u8; 3];

/// The share of the light that reaches everything, and the share that comes from the lamp.
const AMBIENT: f32 = 0.55;
const DIRECT: f32 = 0.5;
const FLOOR: Colour = [70, 72, 78];

pub struct Solid {
    pub shape: Shape,
    pub base_from_solid: Pose,
    pub colour: Colour,
}

pub struct Setting {
    pub table: Surface,
    /// A unit vector.
    pub to_lamp: Vector3<f64>,
    /// Scales red, green and blue.
    pub light: [f32; 3],
}

impl Setting {
    /// `facing` is the cosine between the surface's normal and the lamp.
    fn shade(&self, colour: Colour, facing: f64) -> Colour {
        let level = AMBIENT + DIRECT * facing.max(0.0) as f32;
        std::array::from_fn(|channel| (f32::from(colour[channel]) * level * self.light[channel]) as u8)
    }
}

pub struct Renderer {
    pinhole: Pinhole,
    raster: Raster,
    /// One over the depth of the nearest solid at each pixel; `LIT` or `SHADOWED` where the table shows.
    nearness: Vec<f32>,
}

const LIT: f32 = 0.0;
const SHADOWED: f32 = -1.0;

impl Renderer {
    pub fn new(pinhole: Pinhole) -> Self {
        let nearness = vec![LIT; (pinhole.width * pinhole.height) as usize];
        Self { pinhole, raster: Raster::new(pinhole), nearness }
    }

    pub fn draw(
        &mut self,
        base_from_camera: &Pose,
        solids: &[Solid],
        placard: Option<(&Placard, Pose)>,
        setting: &Setting,
    ) -> Image {
        let mut pixels = vec![[0; 3]; self.nearness.len()];
        let camera_from_base = base_from_camera.inverse();
        self.nearness.fill(LIT);
        for solid in solids {
            solid.shape.for_each_face(&solid.base_from_solid, |corners, normal| {
                if normal.dot(&setting.to_lamp) > 0.0 {
                    self.cast_shadow(&camera_from_base, corners, &setting.to_lamp);
                }
            });
        }
        for solid in solids {
            solid.shape.for_each_face(&(camera_from_base * solid.base_from_solid), |corners, normal| {
                let colour = setting.shade(solid.colour, (base_from_camera * normal).dot(&setting.to_lamp));
                self.fill_face(&mut pixels, corners, normal, colour);
            });
        }
        if let Some((placard, base_from_placard)) = placard {
            let facing = (base_from_placard * -Vector3::z()).dot(&setting.to_lamp);
            let shades = placard::INKS.map(|ink| setting.shade(ink, facing));
            self.fill_placard(&mut pixels, placard, &(camera_from_base * base_from_placard), shades);
        }
        self.fill_table(&mut pixels, base_from_camera, setting);
        Image { width: self.pinhole.width, height: self.pinhole.height, rgb: pixels.into_flattened() }
    }

    fn cast_shadow(&mut self, camera_from_base: &Pose, corners: &[Point3<f64>], to_lamp: &Vector3<f64>) {
        let on_table = corners.iter().map(|corner| camera_from_base * (corner - to_lamp * (corner.z / to_lamp.z)));
        self.raster.scan(on_table, |_, _, span| self.nearness[span].fill(SHADOWED));
    }

    /// `corners` and `normal` are in the camera's frame.
    fn fill_face(&mut self, pixels: &mut [Colour], corners: &[Point3<f64>], normal: Vector3<f64>, colour: Colour) {
        let offset = normal.dot(&corners[0].coords);
        if offset >= 0.0 {
            return;
        }
        // Over a plane, one over the depth is linear in the pixel's position.
        let [per_column, per_row, at_origin] = self.per_pixel(&(normal / offset));
        self.raster.scan(corners.iter().copied(), |row, column, span| {
            let first = at_origin + per_row * row as f32 + per_column * column as f32;
            for (index, (pixel, nearest)) in pixels[span.clone()].iter_mut().zip(&mut self.nearness[span]).enumerate() {
                let nearness = first + per_column * index as f32;
                if nearness > *nearest {
                    (*pixel, *nearest) = (colour, nearness);
                }
            }
        });
    }

    fn fill_table(&self, pixels: &mut [Colour], base_from_camera: &Pose, setting: &Setting) {
        let texture = setting.table.texture();
        // Each shade of the texture, lit and in shadow, then the floor.
        let palette = |facing| {
            let mut colours = [setting.shade(FLOOR, facing); 256];
            colours.iter_mut().zip(&texture.palette).for_each(|(lit, colour)| *lit = setting.shade(*colour, facing));
            colours
        };
        let (lit, shadowed) = (palette(setting.to_lamp.z), palette(0.0));

        // A pixel's ray meets the table at texel (u / w, v / w), with u, v and w linear in its position.
        let eye = base_from_camera.translation.vector;
        let axis = |direction: Vector3<f64>| base_from_camera.rotation.inverse() * direction;
        let down = axis(-Vector3::z());
        let texels = |index: usize, direction| {
            let scale = texture::SIZE as f64 / (TABLE_MAX[index] - TABLE_MIN[index]);
            self.per_pixel(&((down * (eye[index] - TABLE_MIN[index]) + axis(direction) * eye.z) * scale))
        };
        let (u, v, w) = (texels(0, Vector3::x()), texels(1, Vector3::y()), self.per_pixel(&down));

        let width = self.pinhole.width as usize;
        let mut indices = vec![0; width];
        for (row, (pixels, nearness)) in pixels.chunks_mut(width).zip(self.nearness.chunks(width)).enumerate() {
            let [u, v, w] =
                [u, v, w].map(|[per_column, per_row, at_origin]| (per_column, at_origin + per_row * row as f32));
            // Apart from the look-ups below, so that it vectorises.
            for (column, index) in (0..width as i32).zip(&mut indices) {
                let [u, v, w] = [u, v, w].map(|(per_column, first)| first + per_column * column as f32);
                *index = texture::index(u, v, w);
            }
            for ((pixel, nearness), index) in pixels.iter_mut().zip(nearness).zip(&indices) {
                if *nearness <= LIT {
                    *pixel =
                        if *nearness == LIT { &lit } else { &shadowed }[usize::from(texture.shades[*index as usize])];
                }
            }
        }
    }

    /// `direction · ray` for a ray of depth one, as its change per column and per row and its value at pixel (0, 0).
    fn per_pixel(&self, direction: &Vector3<f64>) -> [f32; 3] {
        let (per_column, per_row) = (direction.x / self.pinhole.fx, direction.y / self.pinhole.fy);
        [per_column, per_row, direction.z - per_column * self.pinhole.cx - per_row * self.pinhole.cy]
            .map(|part| part as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_solid_appears_where_the_pinhole_model_projects_it() {
        let pinhole = Pinhole { width: 640, height: 480, fx: 610.0, fy: 605.0, cx: 324.0, cy: 233.0 };
        let base_from_camera =
            Pose::face_towards(&Point3::new(0.7, 0.1, 0.6), &Point3::new(0.3, 0.0, 0.0), &-Vector3::z());
        let setting = Setting { table: Surface::Wood, to_lamp: Vector3::z(), light: [1.0; 3] };
        for centre in [Point3::new(0.3, 0.15, 0.1), Point3::new(0.45, -0.1, 0.05), Point3::new(0.2, -0.2, 0.2)] {
            let shape = Shape::Box(Vector3::repeat(0.01));
            let solid = Solid { shape, base_from_solid: centre.into(), colour: [0, 0, 255] };
            let image = Renderer::new(pinhole).draw(&base_from_camera, &[solid], None, &setting);
            let blue: Vec<_> =
                (0..).zip(image.rgb.chunks(3)).filter(|(_, pixel)| pixel[0] == 0).map(|(at, _)| at).collect();
            let sum: nalgebra::Vector2<f64> =
                blue.iter().map(|at| nalgebra::Vector2::new(at % 640, at / 640).cast()).sum();
            let expected = pinhole.project(&(base_from_camera.inverse() * centre));
            assert!((sum / blue.len() as f64 - expected.coords).norm() < 0.3, "{centre}");
        }
    }
}
