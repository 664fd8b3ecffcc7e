//! Direct planning on a moving arm. It sees the images and what it has executed, and nothing else.

use std::sync::Arc;

use chanter_runtime::{Goal, JointState, MAX_ROWS, Policy, PolicyError, Request, Rows};

use super::{Latent, WorldModel};
use crate::RobotConvention;

/// The actor's mean blurs open and closed, so the gripper ignores changes smaller than this, m.
const GRIPPER_DEADBAND: f64 = 0.003;

pub struct DirectPolicy {
    model: WorldModel,
    robot: RobotConvention,
    /// For each of the model's cameras, its index among the station's.
    cameras: Vec<usize>,
    /// The goal images are encoded once. Holding on to them keeps their address from being used again.
    goal: Option<(Arc<Goal>, Latent)>,
}

impl DirectPolicy {
    pub fn new(model: WorldModel, robot: RobotConvention, cameras: Vec<usize>) -> Self {
        Self { model, robot, cameras, goal: None }
    }

    fn goal_latent(&mut self, request: &Request) -> Result<Latent, PolicyError> {
        if let Some((_, latent)) = self.goal.as_ref().filter(|(goal, _)| Arc::ptr_eq(goal, &request.goal)) {
            return Ok(latent.clone());
        }
        let images: Option<Vec<_>> =
            self.cameras.iter().map(|camera| request.goal.images.get(*camera)?.as_ref()).collect();
        let latent = self.model.encode(images.ok_or("the task has no goal image")?)?;
        self.goal = Some((request.goal.clone(), latent.clone()));
        Ok(latent)
    }
}

impl Policy for DirectPolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let goal = self.goal_latent(request)?;
        let now = self.model.encode(self.cameras.iter().map(|camera| &request.observation.frames[*camera].image))?;
        let (block, action_size) = (self.model.manifest().layout.block, self.model.manifest().action_size());

        // The arm goes on while this runs. Keep the rows that it will have played, in whole blocks, and plan from
        // the latent that they are predicted to lead to.
        let kept = request.delay_ticks.min(MAX_ROWS / 2).next_multiple_of(block);
        let resting = request.committed.last().copied().unwrap_or(request.commanded());
        let mut rows: Rows = request.committed.iter().copied().chain(std::iter::repeat(resting)).take(kept).collect();
        // Before its first tick, the arm was standing still.
        let poses = [&vec![request.executed[0]; block], &request.executed[..], &rows].concat();
        let latent = self.model.roll(&now, &self.robot.actions_along(&poses[poses.len() - kept - 1..]))?;
        let plan = self.model.plan(&latent, &goal, &self.robot.actions_along(&poses[poses.len() - block - 1..]))?;

        let mut pose = poses[poses.len() - 1];
        for action in plan.chunks(action_size).take(rows.remaining_capacity()) {
            let next = self.robot.apply(&pose, action);
            let still = (next.gripper - pose.gripper).abs() < GRIPPER_DEADBAND;
            pose = JointState { gripper: if still { pose.gripper } else { next.gripper }, ..next };
            rows.push(pose);
        }
        Ok(rows)
    }
}
