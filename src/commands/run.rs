//! `chanter run`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use chanter_drivers::can::Bus;
use chanter_drivers::sim::{Judge, LiveSimulation, Mirrored, Simulation};
use chanter_runtime::{
    Approach, Assignment, JointState, MonotonicClock, Policy, Slot, Station, Summary, TICK_HZ, Worker, priority,
    realtime,
};
use chanter_trials::Planned;
use indexmap::IndexMap;
use serde_json::json;

use crate::BadInput;
use crate::launch::{BusAddress, Launch, LaunchArguments, suggest};
use crate::output::{Output, RunFolder};
use crate::policy::Loaded;
use crate::rig::{self, Attempt};
use crate::sinks::{self, Sinks};
use crate::terminal::{self, Progress};

/// A week, which keeps every tick's deadline far from overflowing.
const MAX_SECONDS: f64 = 604_800.0;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_parser = seconds)]
    seconds: Option<f64>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    condition: Option<String>,

    /// Which of the study's layouts, counting from 0
    #[arg(long, default_value_t = 0, value_name = "N")]
    layout: usize,

    /// A new folder for the summary and the recording [default: runs/<launch>-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

fn seconds(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|seconds| (0.1..=MAX_SECONDS).contains(seconds))
        .ok_or(format!("give a number from 0.1 to {MAX_SECONDS}"))
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read()?;
    let attempt = Attempt::new(launch, arguments.choose(launch)?);
    let folder = RunFolder::choose(arguments.out.as_deref(), &launch.path)?;
    let must_ask = launch.arm.bus != BusAddress::Sim && !arguments.yes;
    if must_ask {
        terminal::require_operator()?;
    }

    // Everything that can fail without the arm's motors does so before they are on.
    let (clock, poses) = (MonotonicClock::start(), Slot::default());
    let (simulation, bus): (_, Box<dyn Bus>) = match rig::open_bus(&launch.arm.bus)? {
        Some(bus) => (Simulation::mirroring(attempt.scene(), poses.clone()), bus),
        None => {
            let (simulation, wire) = Simulation::emulated(attempt.scene(), &launch.arm.emulator);
            (simulation, Box::new(wire))
        }
    };
    let (name, setup, world, limits) =
        (attempt.policy.0.clone(), attempt.policy.1.clone(), simulation.clone(), launch.limits.clone());
    let (worker, description) = Worker::spawn(move || {
        Loaded::load(&name, &setup).map(|(loaded, about)| (loaded.into_policy(world, &limits), about))
    })?;
    let network = sinks::open_network(launch)?;
    let mut live = LiveSimulation::start(simulation.clone(), clock);
    let cameras = rig::cameras(launch, |spec| live.stream(spec));
    let ticks = (arguments.seconds.unwrap_or(MAX_SECONDS) * f64::from(TICK_HZ)).round() as u64;
    let assignment = Assignment { ticks, ..attempt.assignment(simulation.scene()) };
    let (arm, envelope) = rig::connect(launch, bus, &clock)?;
    let scheduling = claim_real_time();

    if must_ask {
        let (bus, firmware, speed) = (&launch.arm.bus, arm.identity().firmware, launch.limits.speed.to_degrees());
        terminal::confirm(&format!(
            "The arm on {bus} ({firmware}) will be enabled, move to the layout's start and follow the policy `{}`, \
             at up to {speed:.0} degrees a second.\nIts cameras are simulated: it cannot see what is really there. \
             Is the workspace clear?",
            attempt.policy.0
        ))?;
    }
    let mut context = attempt.context(&description, "realtime");
    context["scheduling"] = json!(scheduling);
    let sinks = Sinks::open(launch, network.as_ref(), &folder, "episode.mcap", &assignment, context)?;
    let mut station =
        Station::enable(Box::new(Mirrored { arm, poses }), envelope, cameras, terminal::stop_on_signals()?, &clock)?;
    if launch.arm.bus != BusAddress::Sim {
        go_to(&mut station, clock, simulation.scene().layout.start, &assignment)?;
    }

    let (mut judge, mut progress) = (Judge::default(), Progress::new(arguments.seconds.map(|_| ticks)));
    let summary = realtime::run(&mut station, clock, &worker, &assignment, |tick| {
        simulation.show(&mut judge);
        let (done, distance) = (tick.observation.tick + 1, judge.verdict().final_distance * 100.0);
        progress.show(done, format!("tick {done}, {distance:.1} cm from the goal (Ctrl-C holds the arm)"));
        sinks.take(tick)
    })?;
    drop(progress);

    let mut report = json!({
        "ticks": summary.ticks,
        "missed_ticks": summary.missed_ticks,
        "starved_ticks": summary.starved_ticks,
        "unrecorded_ticks": summary.unobserved_ticks,
        "provider": description.provider,
        "scheduling": scheduling,
        "tick_lateness_ms": summary.tick_lateness.percentiles(),
        "servo_lateness_ms": summary.servo_lateness.percentiles(),
        "inference_ms": summary.inference.percentiles(),
        "interventions": summary.interventions,
        "verdict": judge.verdict(),
        "stopped": summary.stopped,
        "fault": summary.fault.as_ref().map(ToString::to_string),
        "out": folder.path(),
    });
    report["episode"] = json!(sinks.finish(&report)?);
    folder.write_json("run.json", &report)?;
    let (distance, place) = (judge.verdict().final_distance * 100.0, folder.path().display());
    output.print(
        &report,
        format_args!("{}ended {distance:.1} cm from the goal; saved in {place}", describe(&summary, scheduling)),
    )?;
    conclude(&summary)
}

impl Arguments {
    fn choose(&self, launch: &Launch) -> Result<Planned, BadInput> {
        fn index<T>(kind: &str, asked: &Option<String>, listed: &IndexMap<String, T>) -> Result<usize, BadInput> {
            let Some(name) = asked else { return Ok(0) };
            let names: Vec<_> = listed.keys().collect();
            listed
                .get_index_of(name)
                .ok_or_else(|| BadInput(format!("there is no {kind} `{name}`. {}", suggest(name, &names))))
        }
        launch.require_work()?;
        Ok(Planned {
            task: index("task", &self.task, &launch.tasks)?,
            condition: index("condition", &self.condition, &launch.conditions)?,
            policy: index("policy", &self.policy, &launch.policies)?,
            layout: self.layout,
            layout_seed: launch.plan.layout_seed(self.layout),
        })
    }
}

/// Says which scheduling the loop will get.
fn claim_real_time() -> &'static str {
    if let Err(error) = priority::check() {
        tracing::warn!(
            "no SCHED_FIFO ({error}), so a busy machine can delay ticks. Raise `ulimit -r` to 80; see docs/safety.md"
        );
        return "normal";
    }
    if let Err(error) = priority::lock_memory() {
        tracing::warn!("memory is not locked ({error}), so swapping can delay ticks. Raise `ulimit -l`");
    }
    "fifo"
}

/// A real arm is wherever it was left, which the policy may never have seen.
fn go_to(station: &mut Station, clock: MonotonicClock, pose: JointState, like: &Assignment) -> Result<()> {
    let approach = Approach::plan(station.envelope(), station.held(), pose).map_err(|obstacle| {
        anyhow!("on the way to the start {obstacle}, so the arm is holding where it was. Check [limits], or choose another --layout")
    })?;
    tracing::info!("moving to the start");
    let assignment = Assignment { ticks: approach.ticks(), delay: Duration::ZERO, ..like.clone() };
    let (worker, ()) = Worker::spawn(|| anyhow::Ok((Box::new(approach) as Box<dyn Policy>, ())))?;
    conclude(&realtime::run(station, clock, &worker, &assignment, |_| ControlFlow::Continue(()))?)
}

fn describe(summary: &Summary, scheduling: &str) -> String {
    let Summary { ticks, missed_ticks, starved_ticks, .. } = summary;
    let mut text =
        format!("{ticks} ticks, {missed_ticks} missed, {starved_ticks} starved, with {scheduling} scheduling\n");
    let timings = [
        ("tick lateness", &summary.tick_lateness),
        ("servo lateness", &summary.servo_lateness),
        ("inference", &summary.inference),
    ];
    for (name, latencies) in timings {
        let at = latencies.percentiles();
        text += &format!("{name:14}  p50 {:.3}  p99 {:.3}  max {:.3} ms\n", at.p50, at.p99, at.max);
    }
    text
}

fn conclude(summary: &Summary) -> Result<()> {
    match (&summary.fault, summary.unobserved_ticks) {
        (Some(fault), _) => bail!("motion stopped: {fault}"),
        (None, 0) => Ok(()),
        (None, lost) => {
            bail!("the disk was too slow, and the recording lacks {lost} ticks. Record to a faster one with --out")
        }
    }
}
