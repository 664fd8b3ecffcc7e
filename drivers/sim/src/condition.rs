//! The ways in which a scene can leave the training distribution.

use chanter_runtime::{Envelope, JointState, seed};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::render::Surface;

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
    /// Which of those, from 1. With 0, each layout draws one.
    pub rephrasing: usize,
    /// Turns each joint at the start by up to this much, drawn for each layout.
    pub start_shift_deg: f64,
    /// What an operator is to do.
    pub setup: Option<String>,
}

/// LIBERO-Plus's seven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Factor {
    Camera,
    RobotStart,
    Language,
    Light,
    Background,
    Noise,
    Layout,
}

impl Factor {
    pub const ALL: [Self; 7] =
        [Self::Camera, Self::RobotStart, Self::Language, Self::Light, Self::Background, Self::Noise, Self::Layout];
    pub const LEVELS: u64 = 3;
}

impl Condition {
    /// More would not always fit on the table.
    pub const MAX_DISTRACTORS: usize = 12;

    /// With one factor at a level from 1 to 3.
    pub fn with(mut self, factor: Factor, level: usize) -> Self {
        let at = level - 1;
        match factor {
            Factor::Camera => (self.camera_shift, self.camera_turn_deg) = [(0.03, 2.0), (0.06, 5.0), (0.12, 10.0)][at],
            Factor::RobotStart => self.start_shift_deg = [5.0, 10.0, 20.0][at],
            Factor::Language => (self.rephrased, self.rephrasing) = (true, level),
            Factor::Light => {
                (self.brightness, self.light_colour, self.light_turn_deg) =
                    [(0.9, [1.0, 0.97, 0.92], 40.0), (0.7, [1.0, 0.9, 0.75], 120.0), (0.45, [0.75, 0.85, 1.0], 180.0)]
                        [at];
            }
            Factor::Background => self.table = [Surface::Walnut, Surface::Marble, Surface::Checker][at],
            Factor::Noise => self.noise = [5.0, 15.0, 40.0][at],
            Factor::Layout => self.distractors = [2, 4, 8][at],
        }
        self
    }

    /// A start near `usual` that the arm can reach from there, with the tool clear of what is on the table.
    pub fn shift_start(&self, usual: JointState, layout_seed: u64, envelope: &Envelope) -> JointState {
        /// Above the table, m.
        const CLEAR: f64 = 0.06;
        let (mut random, most) =
            (Pcg64::seed_from_u64(seed::derive(layout_seed, "start", 0)), self.start_shift_deg.to_radians());
        let height = |joints| envelope.kinematics.base_from_tool(&joints).translation.z;
        let least = height(usual.joints).min(envelope.limits.table_height + CLEAR);
        let mut draws = (0..1000).map(|_| usual.joints.map(|angle| angle + random.random_range(-most..=most)));
        let joints =
            draws.find(|joints| height(*joints) >= least && envelope.check_path(&usual.joints, joints).is_ok());
        JointState { joints: joints.unwrap_or(usual.joints), ..usual }
    }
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
            rephrasing: 0,
            start_shift_deg: 0.0,
            setup: None,
        }
    }
}
