//! One policy on one task, in real time.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use chanter_policies::engine::Provider;
use chanter_runtime::{Interventions, Motion, Percentiles, TICK_HZ, TickRecord, Verdict};
use chanter_trials::{Novelty, Planned};
use serde::Serialize;

use crate::attempt::Attempt;
use crate::launch::{CameraSetup, index_of};
use crate::operator::{Prompt, Status};
use crate::policy::Description;
use crate::session::{
    Driver, EpisodeOptions, MotionOptions, MotionResult, Policies, Preflight, Scoring, SessionOptions,
};
use crate::teleop::{TeleopInput, takeover_status};
use crate::{Publishers, Result, RunFolder, Session, Station};

/// A week, which keeps every tick's deadline far from overflowing.
pub const MAX_SECONDS: f64 = 604_800.0;

/// What to run. A name that is left out means the launch file's first.
#[derive(Default)]
pub struct RunOptions<'a> {
    /// The policy's name.
    pub policy: Option<&'a str>,
    /// The task's name.
    pub task: Option<&'a str>,
    /// The condition's name.
    pub condition: Option<&'a str>,
    /// Which of the study's layouts, from 0.
    pub layout: usize,
    /// Without a limit, the run goes on until it is stopped.
    pub seconds: Option<f64>,
    /// A new folder for the results. The default is under `runs/`.
    pub out: Option<&'a Path>,
}

/// What a run came to, as `run.json` has it.
#[derive(Serialize)]
pub struct RunReport {
    /// The ticks that ran.
    pub ticks: u64,
    /// Ticks whose whole period passed first.
    pub missed_ticks: u64,
    /// Ticks with no row to play.
    pub starved_ticks: u64,
    /// Ticks that ran, and did not reach the recorder.
    pub unrecorded_ticks: u64,
    /// What ran the graphs.
    pub provider: Option<Provider>,
    /// The policy and its settings.
    pub policy: Description,
    /// What it was told.
    pub instruction: String,
    /// "fifo" or "normal".
    pub scheduling: String,
    /// How late the tick woke.
    pub tick_lateness_ms: Percentiles,
    /// How late the servo woke.
    pub servo_lateness_ms: Percentiles,
    /// How long the answers took.
    pub inference_ms: Percentiles,
    /// What the guard limited.
    pub interventions: Interventions,
    /// What the novelty monitor read.
    pub novelty: Option<Novelty>,
    /// The simulator's judgement, unless a camera is real.
    pub verdict: Option<Verdict>,
    /// Whether a stop ended it.
    pub stopped: bool,
    /// The fault that ended it.
    pub fault: Option<String>,
    /// Its folder.
    pub out: PathBuf,
    /// The recording's name within that.
    pub episode: Option<String>,
}

/// Runs a policy. If it got as far as moving, there is a report, and beside it the fault or the failed write, if any.
pub fn run(station: &Station, options: &RunOptions) -> Result<(RunReport, Result<()>)> {
    let launch = station.launch;
    launch.require_work()?;
    let planned = Planned {
        task: index_of("task", options.task, &launch.tasks)?,
        condition: index_of("condition", options.condition, &launch.conditions)?,
        policy: index_of("policy", options.policy, &launch.policies)?,
        layout: options.layout,
    };
    let attempt = Attempt::new(launch, planned);
    let folder = RunFolder::choose_under(launch.results_folder(), options.out, &launch.path)?;
    let scene = attempt.setup.scene()?;
    let start = attempt.setup.way_to_start(scene.as_ref());
    let takeover = TeleopInput::for_takeover(station)?;
    let motion = Motion {
        ticks: (options.seconds.unwrap_or(MAX_SECONDS).min(MAX_SECONDS) * f64::from(TICK_HZ)).round() as u64,
        steering: takeover.as_ref().map(|input| input.steering.clone()),
        ..attempt.motion(scene.as_ref())?
    };
    let instruction = motion.goal.instruction.clone();

    let publishers = Publishers::on_network(launch, &station.stop)?.with_console(launch, Some(&station.stop))?;
    let policies = Policies::Load(planned.policy..planned.policy + 1);
    let session_options = SessionOptions { scene, policies, ..SessionOptions::for_episodes(folder, &publishers) };
    let intend = |preflight: &Preflight| {
        let has_simulated_camera = launch.cameras.values().any(CameraSetup::is_simulated);
        let warning = if has_simulated_camera {
            ", whose cameras are simulated and cannot see what is really there,"
        } else {
            ""
        };
        Ok(preflight.intend(start, &format!("follow the policy `{}`{warning}", attempt.policy_name)))
    };
    let (mut session, ()) = Session::open_and_prepare(station, session_options, intend, |_| {
        let heading = format!("Running {}", attempt.policy_name);
        let lines = vec![format!("“{instruction}”")];
        publishers.show(Prompt { heading, lines, is_moving: true, ..Prompt::default() });
        Ok(())
    })?;
    if let Some(input) = &takeover {
        station.operator.note(format!("t takes over and hands back. Meanwhile: {}", input.help()));
    }

    let total = options.seconds.map(|_| motion.ticks);
    let episode = EpisodeOptions { name: "episode.mcap".into(), scoring: Scoring::Unscored, setup: attempt.setup };
    let keys = takeover.as_ref().map(TeleopInput::takeover_keys);
    let options = MotionOptions { motion, driver: Driver::Policy(planned.policy), keys, episode: Some(episode) };
    let result = session.run(options, |tick, verdict| {
        station.operator.status(status(tick, verdict, total));
        ControlFlow::Continue(())
    })?;

    let report = report(&session, &result, planned.policy, instruction);
    let saved = session.folder.write_json("run.json", &report);
    station.operator.clear_status();
    Ok((report, result.check(&session.folder).and(saved).map(drop)))
}

fn status(tick: &TickRecord, verdict: Option<Verdict>, total: Option<u64>) -> Status {
    let done = tick.observation.tick + 1;
    Status { done, total, message: format!("tick {done}{}; {}", distance_left(verdict), takeover_status(tick)) }
}

/// How far the simulator sees the task from done, as a clause to add to a sentence.
pub fn distance_left(verdict: Option<Verdict>) -> String {
    verdict.map(|verdict| format!(", {:.1} cm from the goal", verdict.final_distance * 100.0)).unwrap_or_default()
}

fn report(session: &Session, result: &MotionResult, policy: usize, instruction: String) -> RunReport {
    let summary = &result.summary;
    let policy = session.pool().description(policy).clone();
    RunReport {
        ticks: summary.ticks,
        missed_ticks: summary.missed_ticks,
        starved_ticks: summary.starved_ticks,
        unrecorded_ticks: summary.unobserved_ticks,
        provider: policy.provider,
        policy,
        instruction,
        scheduling: session.header.context.scheduling.clone().unwrap_or_default(),
        tick_lateness_ms: summary.tick_lateness.percentiles(),
        servo_lateness_ms: summary.servo_lateness.percentiles(),
        inference_ms: summary.inference.percentiles(),
        interventions: summary.interventions,
        novelty: result.novelty,
        verdict: result.verdict,
        stopped: summary.stopped,
        fault: summary.fault.as_ref().map(ToString::to_string),
        out: session.folder.path().into(),
        episode: result.episode.as_ref().ok().cloned().flatten(),
    }
}
