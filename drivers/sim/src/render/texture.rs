//! Table tops, computed on first use.

use std::sync::OnceLock;

use chanter_runtime::seed;
use serde::{Deserialize, Serialize};

use super::Colour;

/// The table's corners in the base frame, m.
pub const TABLE_MIN: [f64; 2] = [-0.45, -0.7];
pub const TABLE_MAX: [f64; 2] = [0.95, 0.7];
/// Texels along each side.
pub const SIZE: usize = 512;
/// The shade after the last is the floor.
const SHADES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Surface {
    Wood,
    Walnut,
    Marble,
    Checker,
}

pub struct Texture {
    /// Row by row, and then one more for everything off the table.
    pub shades: Vec<u8>,
    pub palette: [Colour; SHADES],
}

/// The index into [`Texture::shades`] of the texel at (u / w, v / w).
#[inline]
pub fn index(u: f32, v: f32, w: f32) -> i32 {
    let (size, scale) = (SIZE as f32, w.recip());
    let (u, v) = (u * scale, v * scale);
    let on_table = (w > 0.0) & (u >= 0.0) & (u < size) & (v >= 0.0) & (v < size);
    let (u, v) = if on_table { (u, v) } else { (size, 0.0) };
    // SAFETY: both are between 0 and SIZE; a NaN fails the comparisons. `as` would not vectorise.
    unsafe { u.to_int_unchecked::<i32>() * SIZE as i32 + v.to_int_unchecked::<i32>() }
}

impl Surface {
    pub(crate) fn texture(self) -> &'static Texture {
        static TEXTURES: [OnceLock<Texture>; 4] = [const { OnceLock::new() }; 4];
        TEXTURES[self as usize].get_or_init(|| {
            let (dark, light): (Colour, Colour) = match self {
                Self::Wood => ([168, 130, 88], [204, 170, 122]),
                Self::Walnut => ([78, 52, 36], [128, 90, 60]),
                Self::Marble => ([120, 124, 132], [226, 226, 222]),
                Self::Checker => ([60, 90, 140], [215, 215, 210]),
            };
            let blend = |shade: usize, channel: usize| {
                (usize::from(dark[channel]) * (SHADES - shade) + usize::from(light[channel]) * shade) / SHADES
            };
            let texels = (0..SIZE * SIZE).map(|index| self.lightness((index / SIZE) as f32, (index % SIZE) as f32));
            Texture {
                shades: texels.map(|lightness| (lightness * (SHADES - 1) as f32) as u8).chain([SHADES as u8]).collect(),
                palette: std::array::from_fn(|shade| std::array::from_fn(|channel| blend(shade, channel) as u8)),
            }
        })
    }

    /// From 0 to 1.
    fn lightness(self, u: f32, v: f32) -> f32 {
        match self {
            Self::Wood | Self::Walnut => 0.6 * noise(u / 14.0, v / 150.0) + 0.4 * noise(u / 3.0, v / 40.0),
            Self::Marble => ((u + v) / 22.0 + 7.0 * noise(u / 45.0, v / 45.0)).sin().abs().sqrt(),
            Self::Checker => ((u as u32 / 18 + v as u32 / 18) % 2) as f32,
        }
    }
}

/// Smooth value noise from 0 to 1.
fn noise(x: f32, y: f32) -> f32 {
    let corner =
        |right: u64, down: u64| (seed::derive(x as u64 + right, "", y as u64 + down) >> 40) as f32 / 16_777_216.0;
    let blend = |from: f32, to: f32, at: f32| {
        let along = at - at as u32 as f32;
        from + (to - from) * along * along * (3.0 - 2.0 * along)
    };
    blend(blend(corner(0, 0), corner(1, 0), x), blend(corner(0, 1), corner(1, 1), x), y)
}
