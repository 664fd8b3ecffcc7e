//! A VLA on a moving arm. It sees the images, the measured pose and the instruction.

use std::sync::Arc;

use chanter_runtime::{Diagnostics, MAX_ROWS, Policy, PolicyError, Request, Rows};

use super::{Chunk, Committed, Query, RTC_HORIZON, Vla};
use crate::{RobotConvention, View};

pub struct VlaPolicy {
    model: Vla,
    robot: RobotConvention,
    /// For each of the model's cameras, its index among the station's.
    cameras: Vec<usize>,
    real_time_chunking: bool,
    last: Option<Chunk>,
}

impl VlaPolicy {
    pub fn new(model: Vla, robot: RobotConvention, cameras: Vec<usize>, real_time_chunking: bool) -> Self {
        Self { model, robot, cameras, real_time_chunking, last: None }
    }

    fn committed(&self, request: &Request) -> Committed {
        let poses = [&[request.commanded()], &request.committed[..]].concat();
        // The row that the arm is on its way to when the chunk lands is committed too.
        let delay = request.delay_ticks + 1;
        // After a long delay there must still be rows left to fade out over.
        Committed { actions: self.robot.actions_along(&poses), delay, horizon: RTC_HORIZON.max(2 * delay) }
    }
}

impl Policy for VlaPolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let query = Query {
            views: self.cameras.iter().map(|camera| View::from(&*request.observation.frames[*camera])).collect(),
            state: &self.robot.state_at(&request.observation.measured),
            instruction: &request.goal.instruction,
            noise: self.model.noise(request.seed),
            committed: if self.real_time_chunking { self.committed(request) } else { Committed::default() },
        };
        self.last = None;
        let chunk = self.last.insert(self.model.infer(query)?);
        Ok(self.robot.poses_along(request.commanded(), &chunk.actions).take(MAX_ROWS).collect())
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.last.as_ref().map(|chunk| Arc::new(serde_json::json!(chunk)))
    }
}
