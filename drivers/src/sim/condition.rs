//! The ways in which a scene can leave the training distribution.

use serde::{Deserialize, Serialize};

use super::render::Surface;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalImages {
    #[default]
    Own,
    /// A control: a policy that still succeeds is not using its goal.
    AnotherLayout,
}

/// The default is the standard condition. Goal images are taken under the same condition as the trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// Extra objects, in shapes and colours that the standard scene lacks.
    pub distractors: usize,
    pub table: Surface,
    /// Scales all light.
    pub brightness: f64,
    /// Scales red, green and blue.
    pub light_colour: [f64; 3],
    /// Swings the lamp, and so the shadows, about the vertical.
    pub light_turn_deg: f64,
    /// Moves the overhead camera by this many metres, in a direction drawn for each layout.
    pub camera_shift: f64,
    /// Turns the overhead camera about an axis drawn for each layout.
    pub camera_turn_deg: f64,
    pub wrist_camera_turn_deg: f64,
    /// The standard deviation of the noise in each channel of each pixel, in grey levels.
    pub noise: f64,
    pub goal_images: GoalImages,
    /// The instruction is one of the task's rephrasings.
    pub rephrased: bool,
}

impl Condition {
    /// More would not always fit on the table.
    pub const MAX_DISTRACTORS: usize = 12;
}

impl Default for Condition {
    fn default() -> Self {
        Self {
            distractors: 0,
            table: Surface::Wood,
            brightness: 1.0,
            light_colour: [1.0; 3],
            light_turn_deg: 0.0,
            camera_shift: 0.0,
            camera_turn_deg: 0.0,
            wrist_camera_turn_deg: 0.0,
            noise: 0.0,
            goal_images: GoalImages::Own,
            rephrased: false,
        }
    }
}
