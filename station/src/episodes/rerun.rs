//! Putting an episode's observations through a policy. Nothing moves, and its answers change nothing that it sees.

use std::path::Path;
use std::sync::Arc;

use chanter_episodes::Reader;
use chanter_policies::ModelCache;
use chanter_runtime::{Frame, Goal, HISTORY_TICKS, JOINTS, JointState, Observation, Request, Time, seed};

use crate::launch::{PolicyKind, index_of};
use crate::operator::Status;
use crate::policy::{Description, LoadedPolicy};
use crate::rig::Pace;
use crate::{Error, Launch, Operator, Result};

/// What a policy would have done, beside what was done.
pub struct Rerun {
    /// The policy and its settings.
    pub policy: Description,
    /// The pose that was commanded at each tick.
    pub recorded: Vec<JointState>,
    /// Each answer's rows, with the tick of the first.
    pub chunks: Vec<(usize, Vec<JointState>)>,
}

impl Rerun {
    /// The mean distance of the rows from the recording, for each joint and the gripper.
    pub fn mean_errors(&self) -> [f64; JOINTS + 1] {
        let pairs = || self.chunks.iter().flat_map(|(first, rows)| rows.iter().zip(&self.recorded[*first..]));
        std::array::from_fn(|axis| {
            pairs().map(|(ours, theirs)| (ours.axes()[axis] - theirs.axes()[axis]).abs()).sum::<f64>()
                / pairs().count() as f64
        })
    }
}

/// Asks the launch file's policy with this name at every so many ticks, and keeps that many of its rows.
pub fn rerun(launch: &Launch, name: &str, episode: &Path, every: usize, operator: &dyn Operator) -> Result<Rerun> {
    let mut setup = launch.policies[index_of("policy", Some(name), &launch.policies)?].clone();
    let mut reader = Reader::open(episode)?;
    let mut recorded = Vec::new();
    let mut last_images = Vec::new();
    while let Some(tick) = reader.next_tick()? {
        recorded.push(tick.state.executed);
        last_images = tick.images;
    }
    // The policy is given the episode's cameras in place of the rig's.
    if let PolicyKind::Learned(learned) = &mut setup.kind {
        let names = Vec::from_iter(launch.cameras.keys());
        learned.setup.cameras =
            reader.info.camera_indices(learned.setup.cameras.iter().map(|camera| names[*camera]))?;
        learned.setup.instructions = [reader.info.instruction.clone()].into();
    }
    if recorded.len() < 2 {
        return Err(Error::input(format!("{} has no motion to compare with", episode.display())));
    }
    // Without goal images of its own, the episode's goal is where it ends.
    let goals =
        reader.goals.iter().zip(&last_images).map(|(goal, last)| goal.as_ref().unwrap_or(last).decode().map(Some));
    let goal = Arc::new(Goal {
        images: goals.collect::<Result<_, _>>()?,
        instruction: reader.info.instruction,
        subgoals: Vec::new(),
    });
    let (LoadedPolicy::Ready(mut policy), description) =
        LoadedPolicy::load(&mut ModelCache::default(), &setup, Pace::Virtual)?
    else {
        return Err(Error::input(format!(
            "`{name}` is the scripted expert, which needs the simulator. Choose a bundle with --policy"
        )));
    };
    description.announce(name);

    let mut reader = Reader::open(episode)?;
    let mut chunks = Vec::new();
    for tick in 0..recorded.len() - 1 {
        let Some(seen) = reader.next_tick()?.filter(|_| tick % every == 0) else { continue };
        let frames = seen
            .images
            .iter()
            .map(|jpeg| Ok(Arc::new(Frame::new(jpeg.decode()?, Time::ZERO))))
            .collect::<Result<_>>()?;
        let observation = Observation { tick: tick as u64, measured: seen.state.measured, frames };
        let executed = recorded[tick.saturating_sub(HISTORY_TICKS - 1)..=tick].into();
        let request = Request::standalone(
            goal.clone(),
            observation,
            executed,
            seed::derive(launch.plan.seed, "rerun", tick as u64),
        );
        let rows = policy
            .act(&request)
            .map_err(|cause| Error::Model { model: format!("at tick {tick} the policy"), cause })?;
        chunks.push((tick + 1, Vec::from_iter(rows.into_iter().take(every.min(recorded.len() - tick - 1)))));
        let message = format!("tick {tick} of {}", recorded.len());
        operator.status(Status { done: tick as u64, total: Some(recorded.len() as u64), message });
    }
    operator.clear_status();
    Ok(Rerun { policy: description, recorded, chunks })
}
