//! Timing a policy on requests whose answers go nowhere.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chanter_runtime::{Frame, Goal, Image, JointState, Observation, Policy, PolicyError, Request, Time};

use crate::launch::Launch;
use crate::{Error, Result};

/// A usual pose for work on a table.
const OVER_TABLE: JointState = JointState { joints: [0.0, 1.5, -1.1, 0.0, 1.0, 0.0], gripper: 0.03 };
/// A D435's usual size.
const DEFAULT_SIZE: [u32; 2] = [640, 480];

/// A request with these frames as both the observation and the goal.
pub(crate) fn request_with(frames: Vec<Arc<Frame>>) -> Request {
    let images = frames.iter().map(|frame| Some(frame.image.clone())).collect();
    let observation = Observation { tick: 0, measured: OVER_TABLE, frames };
    Request::standalone(Arc::new(Goal { images, ..Goal::default() }), observation, vec![OVER_TABLE], 0)
}

/// A request with grey frames, for use before the cameras are open.
pub(super) fn blank_request(launch: &Launch) -> Request {
    let sizes = launch.cameras.values().map(|camera| camera.size().unwrap_or(DEFAULT_SIZE));
    request_with(sizes.map(|[width, height]| Arc::new(Frame::new(Image::grey(width, height), Time::ZERO))).collect())
}

/// Refuses a policy whose first answer would time out, and so fault an arm that had just been enabled.
pub(super) fn require_answer_within(
    timeout: Duration,
    name: &str,
    policy: &mut dyn Policy,
    request: &Request,
) -> Result<()> {
    /// One slow answer may be the machine's doing, but very slow ones are not waited for again.
    const TRIES: usize = 3;
    const TOTAL_LIMIT: Duration = Duration::from_secs(10);
    let began = Instant::now();
    let mut fastest = Duration::MAX;
    for _ in (0..TRIES).take_while(|_| began.elapsed() < TOTAL_LIMIT) {
        let took = answer_time(policy, request).map_err(Error::of_policy(name))?;
        if took <= timeout {
            return Ok(());
        }
        fastest = fastest.min(took);
    }
    Err(Error::Failed(format!(
        "the policy `{name}` needs {} ms for an answer, and its timeout_ms is {}, so the motors were not turned on. \
         Run it on a GPU or a server, give it more threads, or raise policies.{name}.timeout_ms",
        fastest.as_millis(),
        timeout.as_millis()
    )))
}

fn answer_time(policy: &mut dyn Policy, request: &Request) -> Result<Duration, PolicyError> {
    let asked = Instant::now();
    policy.act(request).map(|_| asked.elapsed())
}

/// The median of five answers.
pub(crate) fn median_answer_time(policy: &mut dyn Policy, request: &Request) -> Result<Duration, PolicyError> {
    let mut times = (0..5).map(|_| answer_time(policy, request)).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[2])
}
