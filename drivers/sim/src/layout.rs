//! Where everything starts, drawn from a seed.

use std::f64::consts::PI;
use std::ops::Range;

use chanter_runtime::kinematics::{Kinematics, Pose};
use chanter_runtime::{Envelope, JointState, Limits, seed};
use nalgebra::{Point3, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::objects::{BLOCK_SIZE, Object, in_sector};
use crate::posture::{bearing, tool_at};
use crate::pushing;
use crate::render::{Colour, Shape};
use crate::task::TaskKind;

/// The least distance between the tool's start and its goal, m.
const REACH_AT_LEAST: f64 = 0.16;
/// The gripper's opening at the start, m.
const START_OPENING: f64 = 0.06;
/// Room for the open gripper between an object and the way that the first block goes, m.
const CORRIDOR: f64 = 0.075;

const BLOCK_COLOURS: [Colour; 3] = [[205, 45, 40], [45, 160, 70], [45, 85, 200]];
const DISTRACTOR_COLOURS: [Colour; 6] =
    [[235, 200, 40], [150, 60, 180], [240, 130, 30], [40, 190, 200], [235, 235, 235], [35, 35, 40]];

#[derive(Clone, Debug)]
pub struct Layout {
    pub seed: u64,
    pub start: JointState,
    /// Where a reach ends, and where the arm is in every goal image.
    pub goal: JointState,
    /// Where the first block is to be put, on the table.
    pub pad: Point3<f64>,
    /// The red, green and blue blocks, then any distractors.
    pub objects: Vec<Object>,
}

impl Layout {
    /// Distractors are drawn last, so that a seed gives the same layout under every condition.
    pub fn draw(seed: u64, task: TaskKind, distractors: usize, kinematics: &Kinematics) -> Self {
        // Where any block may be named, all must be near enough to be gripped from straight above.
        let (series, furthest) = if task.names_a_block() { (task as u64, 0.41) } else { (0, 0.44) };
        let random = &mut Pcg64::seed_from_u64(seed::derive(seed, "layout", series));
        let envelope = Envelope { kinematics: kinematics.clone(), limits: Limits::default() };
        let (start, goal) = until(|| {
            let [from, to] = [(); 2].map(|()| in_sector(random, 0.24..0.42, 0.55, 0.09..0.25));
            let [start, goal] = [from, to].map(|position| tool_at(kinematics, &position, bearing(&position)));
            let (start, goal) = start.zip(goal).filter(|_| (to - from).norm() >= REACH_AT_LEAST)?;
            (envelope.contains(&start) && envelope.check_path(&start, &goal).is_ok()).then_some((start, goal))
        });
        let (first, pad) = until(|| {
            let [block, pad] = [(); 2].map(|()| in_sector(random, 0.24..0.36, 0.55, 0.0..0.0));
            (0.10..0.18).contains(&(pad - block).norm()).then_some((block, pad))
        });
        let [start, goal] = [start, goal].map(|joints| JointState { joints, gripper: START_OPENING });
        let (start, goal, first, pad) = match task {
            TaskKind::PushTo => until(|| pushing::draw(random, &envelope)),
            _ => (start, goal, first, pad),
        };
        let mut layout = Self { seed, start, goal, pad, objects: Vec::new() };

        let block = Shape::Box(Vector3::repeat(BLOCK_SIZE / 2.0));
        layout.put(random, block, BLOCK_COLOURS[0], first);
        for colour in &BLOCK_COLOURS[1..] {
            let spot = layout.free_spot(random, 0.2..furthest, 0.8);
            layout.put(random, block, *colour, spot);
        }
        for colour in DISTRACTOR_COLOURS.iter().cycle().take(distractors) {
            let half = Vector3::from_fn(|_, _| random.random_range(0.012..0.026));
            let shape = if random.random() {
                Shape::Box(half)
            } else {
                Shape::Cylinder { radius: half.x, half_height: half.z }
            };
            let spot = layout.free_spot(random, 0.16..0.56, 1.1);
            layout.put(random, shape, *colour, spot);
        }
        layout
    }

    fn put(&mut self, random: &mut Pcg64, shape: Shape, colour: Colour, spot: Point3<f64>) {
        let centre = spot.coords + Vector3::z() * shape.half_extents().z;
        let base_from_object = Pose::new(centre, Vector3::z() * random.random_range(-PI..PI));
        self.objects.push(Object { shape, colour, base_from_object });
    }

    /// Clear of the other objects, and of the line along which the first block is pushed.
    fn free_spot(&self, random: &mut Pcg64, radii: Range<f64>, spread: f64) -> Point3<f64> {
        let (block, pad) = (self.objects[0].position().xy(), self.pad.xy());
        let heading = (pad - block).normalize();
        until(|| {
            let spot = in_sector(random, radii.clone(), spread, 0.0..0.0);
            let along = (spot.xy() - block).dot(&heading).clamp(-0.05, (pad - block).norm());
            let clear = (spot.xy() - (block + heading * along)).norm() > CORRIDOR
                && self.objects.iter().all(|other| (other.position() - spot).xy().norm() > 0.075);
            clear.then_some(spot)
        })
    }
}

fn until<T>(attempt: impl FnMut() -> Option<T>) -> T {
    std::iter::repeat_with(attempt).flatten().next().expect("the attempts never end")
}
