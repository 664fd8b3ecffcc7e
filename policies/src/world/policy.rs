//! Planning on a moving arm. It sees the images and what it has executed, and nothing else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chanter_runtime::{Diagnostics, Goal, JointState, MAX_ROWS, Policy, PolicyError, Request, Rows};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reach::Clipper;
use super::subgoals::Route;
use super::{Question, Reach, Switching, WorldModel};
use crate::RobotConvention;
use crate::planners::{Planner, Search};

/// The actor's mean blurs open and closed, so the gripper ignores changes smaller than this, m.
const GRIPPER_DEADBAND: f64 = 0.003;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalSetup {
    pub search: Search,
    /// For an answer. A virtual clock has none, so that a seed decides the result.
    pub deadline: Option<Duration>,
    pub switching: Switching,
    pub reach: Reach,
}

pub struct GoalPolicy {
    model: WorldModel,
    setup: GoalSetup,
    robot: RobotConvention,
    /// For each of the model's cameras, its index among the station's.
    cameras: Vec<usize>,
    /// The goal images are encoded once. Holding on to them keeps their address from being used again.
    route: Option<(Arc<Goal>, Route)>,
    last: Option<Diagnostics>,
}

impl GoalPolicy {
    pub fn new(model: WorldModel, setup: GoalSetup, robot: RobotConvention, cameras: Vec<usize>) -> Self {
        Self { model, setup, robot, cameras, route: None, last: None }
    }

    fn route_to(&mut self, goal: &Goal) -> Result<Route, PolicyError> {
        let latents = goal.subgoals.iter().chain([&goal.images]).map(|views| {
            let images: Option<Vec<_>> = self.cameras.iter().map(|camera| views.get(*camera)?.as_ref()).collect();
            self.model.encode(images.ok_or("the task has no goal image")?)
        });
        Ok(Route::new(latents.collect::<Result<_, _>>()?))
    }

    /// Adds a plan's poses to `rows`, as far as they fit.
    fn play(&self, actions: &[f32], mut pose: JointState, rows: &mut Rows) {
        for action in actions.chunks(self.robot.order.len()).take(rows.remaining_capacity()) {
            let next = self.robot.apply(&pose, action);
            let still = (next.gripper - pose.gripper).abs() < GRIPPER_DEADBAND;
            pose = JointState { gripper: if still { pose.gripper } else { next.gripper }, ..next };
            rows.push(pose);
        }
    }
}

impl Policy for GoalPolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let deadline = self.setup.deadline.map(|allowed| Instant::now() + allowed);
        let known = self.route.take().filter(|(goal, _)| Arc::ptr_eq(goal, &request.goal));
        let mut route = known.map_or_else(|| self.route_to(&request.goal), |(_, route)| Ok(route))?;
        let now = self.model.encode(self.cameras.iter().map(|camera| &*request.observation.frames[*camera]))?;
        let layout = self.model.manifest().layout;

        // The arm goes on while this runs. Keep the rows that it will have played, in whole blocks, and plan from
        // the latent that they are predicted to lead to.
        let kept = request.delay_ticks.min(MAX_ROWS / 2).next_multiple_of(layout.block);
        let resting = request.committed.last().copied().unwrap_or(request.commanded());
        let ahead = request.committed.iter().copied().chain(std::iter::repeat(resting));
        // Before its first tick, the arm was standing still.
        let mut poses = [&vec![request.executed[0]; layout.block], &request.executed[..]].concat();
        let (present, start) = (poses.len() - 1, poses.len() - 1 + kept);
        poses.extend(ahead.take(kept + layout.horizon * layout.block));

        let question = Question {
            latent: &self.model.roll(&now, &self.robot.actions_along(&poses[present..=start]))?,
            goal: route.aim(&now, request.observation.tick, self.setup.switching),
            previous: &self.robot.actions_along(&poses[start - layout.block..=start]),
            intended: &self.robot.actions_along(&poses[start..]),
            seed: request.seed,
            deadline,
            abandoned: request.abandoned.clone(),
        };
        let from = [&poses[start - 1], &poses[start]];
        let clipper = Clipper::new(&self.model.manifest().action, &self.robot, &self.setup.reach, from);
        let plan = self.model.plan_within(&question, &clipper)?;
        let mut rows = Rows::from_iter(poses[present + 1..=start].iter().copied());
        self.play(&plan.actions, poses[start], &mut rows);

        self.last = (self.setup.search.planner != Planner::Direct || route.has_subgoals()).then(|| {
            let mut told = json!(plan);
            told["subgoal"] = json!(route.has_subgoals().then_some(route.current));
            Arc::new(told)
        });
        self.route = Some((request.goal.clone(), route));
        Ok(rows)
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.last.clone()
    }
}
