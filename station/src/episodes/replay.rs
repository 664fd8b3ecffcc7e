//! Playing an episode's actions on the arm.

use std::path::Path;

use chanter_episodes::{EpisodeInfo, Reader};
use chanter_runtime::{Approach, Interventions, JointState, TICK_HZ, Verdict};
use chanter_sim::Scene;
use chanter_trials::Plan;
use serde::{Deserialize, Serialize};

use crate::attempt::idle_scene;
use crate::operator::Status;
use crate::session::SessionOptions;
use crate::{Error, Launch, Result, RunFolder, Session, Station};

/// An episode's commanded poses.
pub struct Replay {
    info: EpisodeInfo,
    /// There is at least one.
    poses: Vec<JointState>,
}

/// What a replay came to.
#[derive(Default, Serialize)]
pub struct ReplayResult {
    /// The episode's ticks.
    pub frames: usize,
    /// How many times as long it took, to keep within the speed limit.
    pub slowing: f64,
    /// The furthest that the guard kept any joint from the recording, rad.
    pub largest_error: f64,
    /// What the guard limited.
    pub interventions: Option<Interventions>,
    /// The simulator's judgement, if the episode was played in its own layout.
    pub verdict: Option<Verdict>,
    /// How long the motion lasted.
    #[serde(skip)]
    pub seconds: f64,
}

impl Replay {
    /// Reads an episode.
    pub fn read(episode: &Path) -> Result<Self> {
        let mut reader = Reader::open(episode)?;
        let mut poses = Vec::new();
        while let Some(tick) = reader.next_tick()? {
            poses.push(tick.state.executed);
        }
        let replay = Self { info: reader.info, poses };
        if replay.poses.is_empty() { Err(replay.refuse("it has no ticks")) } else { Ok(replay) }
    }

    /// The arm and the limits that a simulated episode was recorded with.
    pub fn recorded_launch(&self, overrides: &[String]) -> Result<Launch> {
        if !self.was_simulated() {
            return Err(self.refuse("it was not recorded in simulation. Name the launch file of the arm to play it on, or add --set arm.bus=sim to that"));
        }
        Ok(Launch::read_recorded_arm(&self.info, overrides)?)
    }

    /// Checks the whole path, moves to its start, and plays it.
    pub fn play(&self, station: &Station) -> Result<ReplayResult> {
        let launch = station.launch;
        let first = self.poses[0];
        let own_scene = self.recorded_scene(launch);
        let is_judged = own_scene.is_some();
        let scene = launch.is_simulated().then(|| {
            let mut scene = own_scene.unwrap_or_else(|| idle_scene(launch, &launch.conditions[0]));
            scene.layout.start = JointState { joints: scene.kinematics.clamp(&first.joints), ..first };
            scene
        });

        let mut result = ReplayResult { frames: self.poses.len(), ..ReplayResult::default() };
        let mut planned = None;
        let options =
            SessionOptions { scene, ..SessionOptions::for_moves(RunFolder::choose(None, "replay".as_ref())?) };
        let mut session = Session::open(station, options, |preflight| {
            let (path, slowing) =
                Approach::replaying(preflight.envelope, &self.poses).map_err(|(tick, obstacle)| {
                    self.refuse(&format!("at tick {tick} {obstacle}, so nothing was moved. Check [limits]"))
                })?;
            if slowing > 1.0 {
                tracing::warn!("it takes {slowing:.1} times as long as it did, to keep within limits.speed");
            }
            result.slowing = slowing;
            result.seconds = path.moving_ticks() as f64 / f64::from(TICK_HZ);
            planned = Some(path);
            let action = format!("play {:.0} s of \"{}\"", result.seconds, self.info.instruction.escape_debug());
            Ok(preflight.intend((!launch.is_simulated()).then_some(first), &action))
        })?;

        let path = planned.expect("the session planned it");
        let total = path.ticks();
        let played = session.follow_for(total, path, |tick, verdict| {
            result.verdict = verdict.filter(|_| is_judged);
            result.largest_error = result.largest_error.max(tick.executed.distance(&tick.requested));
            result.interventions = Some(tick.interventions);
            let message = "playing; any key holds the arm".into();
            station.operator.status(Status { done: tick.observation.tick, total: Some(total), message });
        });
        station.operator.clear_status();
        played.map(|()| result)
    }

    fn was_simulated(&self) -> bool {
        self.info.context.bus == "sim"
    }

    /// The scene that a simulated episode was recorded in, if it is to be played in simulation.
    fn recorded_scene(&self, launch: &Launch) -> Option<Scene> {
        let context = (self.was_simulated() && launch.is_simulated()).then_some(&self.info.context)?;
        let task = Deserialize::deserialize(&context.task.as_ref()?.settings).ok()?;
        let condition = Deserialize::deserialize(&context.condition.as_ref()?.settings).ok()?;
        let seed = Plan { seed: context.seed?, ..launch.plan }.layout_seed(context.layout?);
        Some(Scene::new(launch.nominal_envelope().kinematics, task, condition, seed))
    }

    fn refuse(&self, problem: &str) -> Error {
        Error::input(format!("{}: {problem}", self.info.path.display()))
    }
}
