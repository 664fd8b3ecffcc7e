//! Times each stage of a policy, in real time, on an emulated arm.

mod timers;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chanter_policies::Bundle;
use chanter_policies::engine::Provider;
use chanter_runtime::{Image, Latencies, Motion, Pacing, Percentiles, Stop, Summary, TICK_HZ, TICK_PERIOD};
use chanter_trials::Planned;
use serde::Serialize;
use serde_json::{Map, json};

use crate::attempt::Attempt;
use crate::launch::{BusAddress, Extensions, PolicySetup, index_of};
use crate::operator::Status;
use crate::policy::Description;
use crate::session::{Driver, MotionOptions, Policies, SessionOptions};
use crate::{Error, Launch, Operator, Publishers, Result, RunFolder, Session, Station, memory};
pub use timers::Stage;
use timers::{Laps, ServoTimer, TimedPolicy};

/// The benchmark goes on until it has so many, however slow they are.
const LEAST_ANSWERS: usize = 3;
/// A slow policy is timed, and not refused.
const TIMEOUT: Duration = Duration::from_secs(600);
const LAP_BACKLOG: usize = 1 << 14;

/// What was measured.
#[derive(Serialize)]
pub struct Benchmark {
    /// The policy and its settings.
    pub policy: Description,
    /// What ran its graphs.
    pub provider: Option<Provider>,
    /// The time in each stage that could be seen.
    pub stages_ms: BTreeMap<Stage, Percentiles>,
    /// How often the policy answered.
    pub answers: usize,
    /// The ticks that ran.
    pub ticks: u64,
    /// Ticks whose whole period passed first.
    pub missed_ticks: u64,
    /// Ticks with no row to play.
    pub starved_ticks: u64,
    /// How late the servo woke.
    pub servo_lateness_ms: Percentiles,
    /// "fifo" or "normal".
    pub scheduling: String,
    /// This process's, without a GPU's.
    pub peak_memory_mb: Option<f64>,
    /// Whether there was no shortfall.
    pub keeps_rate: bool,
    /// Why the policy cannot keep the rate here.
    pub shortfall: Option<String>,
    /// The whole ticks that pass during a usual answer.
    #[serde(skip)]
    pub delay_ticks: u64,
}

/// A launch file for a bundle alone, with simulated 640x480 cameras. Its policy is called `bench`.
pub fn launch_for(bundle: &str, overrides: &[String]) -> Result<Launch> {
    let bundle = Bundle::open(bundle, Path::new(""))?;
    let camera = |(number, name): (usize, &str)| {
        let mount = if number == 0 { "overhead" } else { "wrist" };
        (name.to_owned(), json!({"source": "sim", "width": 640, "height": 480, "mount": mount}))
    };
    let cameras = Map::from_iter(bundle.model().cameras().into_iter().enumerate().map(camera));
    let tables = json!({"arm": {"bus": "sim"}, "cameras": cameras, "policies": {"bench": {"bundle": bundle.name()}}, "tasks": {"reach": {}}});
    let text = toml::to_string(&tables).expect("these are plain tables");
    Ok(Launch::from_text(Path::new("bench"), &text, overrides, &Extensions::default())?)
}

/// Runs the named policy, or the first, for so many seconds. The launch file's own arm is never touched.
pub fn run(
    mut launch: Launch,
    operator: &dyn Operator,
    stop: Stop,
    policy: Option<&str>,
    seconds: u64,
) -> Result<Benchmark> {
    launch.require_work()?;
    let index = index_of("policy", policy, &launch.policies)?;
    let configured = launch.policies[index].clone();
    launch.arm.bus = BusAddress::Sim;
    launch.calibration = None;
    launch.policies[index].timeout = TIMEOUT;
    // A monitor does its work, but holds nothing.
    if let Some(novelty) = &mut launch.policies[index].novelty {
        novelty.hold_above = None;
    }
    let attempt = Attempt::new(&launch, Planned { task: 0, condition: 0, policy: index, layout: 0 });
    if configured.learned().is_none() {
        return Err(Error::input(format!(
            "`{}` is the scripted expert, which has no model. Choose a bundle with --policy",
            attempt.policy_name
        )));
    }

    let station = Station::lock(&launch, operator, stop)?;
    let scene = attempt.setup.scene()?;
    let mut goal = attempt.setup.goal(scene.as_ref());
    let policy_laps = Laps::new(LAP_BACKLOG);
    let servo_laps = Laps::new(LAP_BACKLOG);
    let laps = policy_laps.clone();
    let options = SessionOptions {
        makes_folder: false,
        scene,
        policies: Policies::Load(index..index + 1),
        policy_wrapper: Some(Box::new(|policy| Box::new(TimedPolicy { policy, laps }))),
        arm_probe: Some(Box::new(ServoTimer::new(servo_laps.clone()))),
        ..SessionOptions::for_episodes(RunFolder::choose(None, "bench".as_ref())?, Publishers::none())
    };
    let mut session = Session::open(&station, options, |preflight| Ok(preflight.intend(None, "follow the policy")))?;
    // Any goal takes as long as any other, so one that the task lacks is grey.
    for views in goal.subgoals.iter_mut().chain([&mut goal.images]) {
        for (view, (_, lens)) in views.iter_mut().zip(&session.header.cameras) {
            view.get_or_insert_with(|| Image::grey(lens.width, lens.height));
        }
    }
    let motion = Motion {
        goal: Arc::new(goal),
        pacing: configured.pacing,
        delay: configured.delay,
        timeout: TIMEOUT,
        ..Motion::lasting(u32::MAX.into())
    };

    let ticks = seconds * u64::from(TICK_HZ);
    let mut times = BTreeMap::<Stage, Latencies>::new();
    let mut answers = 0;
    let result = session.run(MotionOptions::new(motion, Driver::Policy(index)), |tick, _| {
        let ages = tick.observation.frames.iter().map(|frame| (Stage::Capture, tick.time.since(frame.captured)));
        for (stage, took) in std::iter::from_fn(|| policy_laps.pop().or_else(|| servo_laps.pop())).chain(ages) {
            times.entry(stage).or_default().record(took);
        }
        answers += usize::from(tick.landed.is_some());
        let done = tick.observation.tick + 1;
        operator.status(Status { done: done.min(ticks), total: Some(ticks), message: format!("{answers} answers") });
        if done >= ticks && answers >= LEAST_ANSWERS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    operator.clear_status();
    let summary = result.check(&session.folder)?;
    if answers < LEAST_ANSWERS {
        return Err(Error::Failed(format!("stopped after {answers} answers, too few to report on")));
    }

    let policy = session.pool().description(index).clone();
    let shortfall = shortfall(&summary, &configured);
    Ok(Benchmark {
        provider: policy.provider,
        policy,
        stages_ms: times.into_iter().map(|(stage, times)| (stage, times.percentiles())).collect(),
        answers,
        ticks: summary.ticks,
        missed_ticks: summary.missed_ticks,
        starved_ticks: summary.starved_ticks,
        servo_lateness_ms: summary.servo_lateness.percentiles(),
        scheduling: session.header.context.scheduling.clone().unwrap_or_default(),
        peak_memory_mb: memory::gigabytes(memory::PEAK).map(|size| (size * 1000.0).round()),
        keeps_rate: shortfall.is_none(),
        shortfall,
        delay_ticks: (summary.inference.percentiles().p50 / 1000.0 / TICK_PERIOD.as_secs_f64()) as u64,
    })
}

fn shortfall(summary: &Summary, PolicySetup { timeout, pacing, .. }: &PolicySetup) -> Option<String> {
    let Summary { ticks, missed_ticks, starved_ticks, .. } = summary;
    let slowest = summary.inference.percentiles().max;
    if slowest > timeout.as_secs_f64() * 1000.0 {
        Some(format!("an answer took {slowest:.0} ms, and its timeout_ms is {}", timeout.as_millis()))
    } else if matches!(pacing, Pacing::PauseAfter(_)) && slowest > TICK_PERIOD.as_secs_f64() * 1000.0 {
        Some(format!("with pause_after, the arm stood for up to {slowest:.0} ms before each chunk"))
    } else if *starved_ticks > 0 {
        Some(format!("the arm had nothing to play at {starved_ticks} of {ticks} ticks"))
    } else {
        (*missed_ticks > 0).then(|| format!("{missed_ticks} of {ticks} ticks were missed"))
    }
}
