//! A scripted policy that reads the simulation's state. It makes demonstrations, and shows what the rig can do.

use std::f64::consts::{FRAC_PI_2, PI};

use chanter_runtime::{JOINTS, JointState, Limits, Policy, PolicyError, Request, Rows, TICK_HZ, smoothstep};
use nalgebra::{Point3, Vector3, Vector6};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::expert_push::Push;
use crate::objects::{BLOCK_SIZE, HOVER_HEIGHT};
use crate::posture::{bearing, tool_at};
use crate::simulation::Simulation;
use crate::task::TaskKind;

/// The rows in each answer: enough to ride out a delay of two seconds.
const HORIZON: usize = 40;
/// The share of the remaining way that a reach covers in a tick, once it is near.
const REACH_GAIN: f64 = 0.3;
/// A pick starts down once no joint is further than this from its place over the block, rad.
const OVER_BLOCK: f64 = 0.02;
/// Of the fingertips, m.
const WORK_HEIGHT: f64 = 0.009;
/// Openings, m. Fingers held a little apart touch a block at two points, which keeps it from turning away.
const OPEN: f64 = 0.068;
const PUSHING: f64 = 0.012;

pub struct Expert {
    simulation: Simulation,
    /// The furthest that a joint goes in a tick, rad.
    stride: f64,
    noise: f64,
    drift: Vector6<f64>,
    /// The pose for each tick of a task that moves a block, planned at the first.
    script: Vec<JointState>,
    /// The epoch and the layout that the script is for, and its first tick.
    planned: Option<((u64, u64), u64)>,
}

impl Expert {
    /// `noise`, from 0 to 1, makes a reach or a `push_to` wander, so that its demonstrations show how to recover.
    pub fn new(simulation: Simulation, limits: &Limits, noise: f64) -> Self {
        let stride = 0.9 * limits.speed / f64::from(TICK_HZ);
        Self { simulation, stride, noise, drift: Vector6::zeros(), script: Vec::new(), planned: None }
    }

    /// Goes on by `step` from where the arm will be, wandering as it does.
    fn steer(&mut self, request: &Request, mut step: impl FnMut(&Self, &Vector6<f64>) -> Vector6<f64>) -> Rows {
        let mut random = Pcg64::seed_from_u64(request.seed);
        self.drift = 0.7 * self.drift + Vector6::from_fn(|_, _| random.random_range(-1.0..1.0));
        let goal = self.simulation.scene().layout.goal;
        let mut rows: Rows = request.committed.iter().take(request.delay_ticks).copied().collect();
        let mut joints = Vector6::from(rows.last().unwrap_or(&request.commanded()).joints);
        let mut drift = self.drift * self.noise * self.stride;
        while rows.len() < HORIZON {
            joints += step(self, &joints) + drift;
            drift *= 0.7;
            rows.push(JointState { joints: joints.into(), ..goal });
        }
        rows
    }

    fn push_to(&mut self, request: &Request) -> Rows {
        let (scene, world) = (self.simulation.scene(), self.simulation.state());
        let mut push = Push::new(&scene, &world);
        self.steer(request, |expert, joints| expert.within_stride(push.step(joints)))
    }

    fn step_to_goal(&self, joints: &Vector6<f64>) -> Vector6<f64> {
        self.within_stride((Vector6::from(self.simulation.scene().layout.goal.joints) - joints) * REACH_GAIN)
    }

    fn within_stride(&self, step: Vector6<f64>) -> Vector6<f64> {
        step * (self.stride / step.amax()).min(1.0)
    }

    fn plan(&self, start: JointState) -> Option<Vec<JointState>> {
        let scene = self.simulation.scene();
        let block = self.simulation.state().objects[scene.block as usize];
        let (from, to) = (Point3::from(block.translation.vector), scene.layout.pad);
        let mut script = Script { expert: self, poses: vec![start], at: from, yaw: 0.0 };
        if scene.task.kind == TaskKind::Pick {
            // It sets out as a reach does, and leaves the fingers to square the block up.
            while script.last().distance(&scene.layout.goal) > OVER_BLOCK {
                let joints = Vector6::from(script.last().joints);
                script.poses.push(JointState { joints: (joints + self.step_to_goal(&joints)).into(), gripper: OPEN });
            }
            (script.at.z, script.yaw) = (HOVER_HEIGHT, bearing(&from));
            script.lift()?;
            return Some(script.poses);
        } else if scene.task.kind == TaskKind::Push {
            let heading = (to - from).xy().normalize().push(0.0);
            let yaw = nearest(heading.y.atan2(heading.x), PI, bearing(&from));
            script.swing_over(from - heading * (BLOCK_SIZE + 0.008), yaw, PUSHING)?;
            script.line_to(script.at, WORK_HEIGHT)?;
            script.line_to(to - heading * (BLOCK_SIZE / 2.0 + crate::physics::FINGER.x), WORK_HEIGHT)?;
            script.line_to(script.at - heading * 0.015, WORK_HEIGHT)?;
        } else {
            let face = block * Vector3::x();
            script.swing_over(from, nearest(face.y.atan2(face.x), FRAC_PI_2, bearing(&from)), OPEN)?;
            script.lift()?;
            script.line_to(to, HOVER_HEIGHT)?;
            script.line_to(to, WORK_HEIGHT + 0.001)?;
            script.grip(OPEN);
        }
        script.line_to(script.at, HOVER_HEIGHT)?;
        script.swing(scene.layout.goal);
        Some(script.poses)
    }
}

impl Policy for Expert {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        match self.simulation.scene().task.kind {
            TaskKind::Reach | TaskKind::GoTo => return Ok(self.steer(request, Self::step_to_goal)),
            TaskKind::PushTo => return Ok(self.push_to(request)),
            TaskKind::Push | TaskKind::PickPlace | TaskKind::Pick => {}
        }
        let (now, occasion) = (request.observation.tick, (request.epoch, self.simulation.scene().layout.seed));
        if self.planned.take_if(|(planned_for, _)| *planned_for != occasion).is_some() || self.script.is_empty() {
            self.script = self.plan(request.commanded()).ok_or("the block is out of the expert's reach")?;
        }
        let (_, began) = *self.planned.get_or_insert((occasion, now));
        let (next, last) = ((now - began) as usize + 1, self.script.len() - 1);
        Ok((next..next + HORIZON).map(|tick| self.script[tick.min(last)]).collect())
    }
}

/// The angle nearest to `near` that differs from `angle` by whole `period`s.
fn nearest(angle: f64, period: f64, near: f64) -> f64 {
    angle - ((angle - near) / period).round() * period
}

/// A motion being written down, tick by tick.
struct Script<'a> {
    expert: &'a Expert,
    poses: Vec<JointState>,
    /// Where the fingertips are by now, and their heading.
    at: Point3<f64>,
    yaw: f64,
}

impl Script<'_> {
    fn last(&self) -> JointState {
        self.poses[self.poses.len() - 1]
    }

    fn solve(&self, position: &Point3<f64>) -> Option<[f64; JOINTS]> {
        tool_at(&self.expert.simulation.scene().kinematics, position, self.yaw)
    }

    /// The progress at each tick of a smooth move in which no joint goes further than `distance`.
    fn progress(&self, distance: f64) -> impl Iterator<Item = f64> + use<> {
        let ticks = (1.5 * distance / self.expert.stride).ceil().max(4.0);
        (1..=ticks as u32).map(move |tick| f64::from(tick) / ticks).map(smoothstep)
    }

    fn swing(&mut self, to: JointState) {
        let from = self.last();
        self.poses.extend(self.progress(from.distance(&to)).map(|progress| from.toward(&to, progress)));
    }

    fn swing_over(&mut self, spot: Point3<f64>, yaw: f64, gripper: f64) -> Option<()> {
        (self.at, self.yaw) = (Point3::new(spot.x, spot.y, HOVER_HEIGHT), yaw);
        self.swing(JointState { joints: self.solve(&self.at)?, gripper });
        Some(())
    }

    fn line_to(&mut self, spot: Point3<f64>, height: f64) -> Option<()> {
        let (from, to, last) = (self.at, Point3::new(spot.x, spot.y, height), self.last());
        let distance = last.distance(&JointState { joints: self.solve(&to)?, ..last });
        for progress in self.progress(distance * 1.2) {
            self.poses.push(JointState { joints: self.solve(&from.lerp(&to, progress))?, ..last });
        }
        self.at = to;
        Some(())
    }

    /// Goes down, grips what is there and comes back up.
    fn lift(&mut self) -> Option<()> {
        self.line_to(self.at, WORK_HEIGHT)?;
        self.grip(0.0);
        self.line_to(self.at, HOVER_HEIGHT)
    }

    /// Waits for the arm to arrive, then for the fingers.
    fn grip(&mut self, gripper: f64) {
        let last = self.last();
        self.poses.extend([last; 2].into_iter().chain([JointState { gripper, ..last }; 6]));
    }
}
