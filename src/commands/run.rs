//! `chanter run`

use std::path::PathBuf;
use std::thread;

use anyhow::{Result, bail};
use chanter_drivers::sim::Judge;
use chanter_policies::Shelf;
use chanter_runtime::{Assignment, JointState, Summary, TICK_HZ, Worker};
use chanter_trials::Planned;
use serde_json::json;

use super::index_of;
use crate::attempt::Attempt;
use crate::claim::Claim;
use crate::launch::{BusAddress, CameraSetup, Launch, LaunchArguments};
use crate::output::{Output, RunFolder};
use crate::policy::Loaded;
use crate::rig::{Pace, Rig};
use crate::session::{self, Session};
use crate::sinks::{self, Sinks};
use crate::terminal::Progress;
use crate::{BadInput, keyboard};

/// A week, which keeps every tick's deadline far from overflowing.
const MAX_SECONDS: f64 = 604_800.0;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// Stop after this long [default: at a key or Ctrl-C]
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
    let scene = attempt.scene()?;
    let ticks = (arguments.seconds.unwrap_or(MAX_SECONDS) * f64::from(TICK_HZ)).round() as u64;
    let assignment = Assignment { ticks, ..attempt.assignment(&scene)? };
    let sees_simulation = launch.cameras.values().all(CameraSetup::is_simulated);
    // A real arm is wherever it was left, which the policy may never have seen.
    let start = if sees_simulation {
        Some(scene.layout.start).filter(|_| !launch.is_simulated())
    } else {
        attempt.task.1.start
    };
    let must_ask = launch.arm.bus != BusAddress::Sim && !arguments.yes;
    if must_ask {
        keyboard::require_operator("Pass --yes to move a real arm without being asked")?;
    }

    // Everything that can fail without the arm's motors does so before they are on.
    let claim = Claim::take(launch)?;
    let mut rig = Rig::open(launch, scene, Pace::Real, &claim.stop);
    let (name, setup, world, limits) =
        (attempt.policy.0.clone(), attempt.policy.1.clone(), rig.simulation.clone(), launch.limits.clone());
    let load = move || {
        Loaded::load(&mut Shelf::default(), &name, &setup)
            .map(|(loaded, about)| (loaded.into_policy(world, &limits), about))
    };
    // Opening the devices is mostly waiting, so the model loads meanwhile.
    let (loaded, opened) = thread::scope(|scope| {
        let loading = scope.spawn(|| Worker::spawn(load));
        let mut open = || anyhow::Ok((sinks::open_network(launch, &claim.stop)?, rig.open_cameras()?, rig.connect()?));
        let opened = open();
        (loading.join().expect("loading a policy does not panic"), opened)
    });
    let ((worker, description), (network, cameras, (mut arm, envelope))) = (loaded?, opened?);
    rig.check_calibration(&envelope, &cameras)?;
    let pose = session::survey(&rig, &mut arm, &envelope)?;
    start.map(|start| session::plan(&envelope, pose, start, "the start")).transpose()?;
    if must_ask {
        keyboard::confirm(&question(&attempt, &pose, start), &claim.stop)?;
    }
    folder.make()?;

    let mut header = sinks::header(launch, &cameras, &assignment, attempt.context(&description, "realtime"));
    header.context["firmware"] = json!(arm.identity().firmware.to_string());
    let mut session = Session::enable(&rig, (arm, envelope), cameras, network.as_ref(), &folder)?;
    header.context["scheduling"] = json!(session.scheduling);
    if let Some(start) = start {
        tracing::info!("moving to the start; any key holds the arm");
        session.go_to(start, "the start")?;
    }

    let mut sinks = Sinks::open(network.as_ref(), &folder, "episode.mcap", header, launch.recording)?;
    let (mut judge, mut progress) =
        (sees_simulation.then(Judge::default), Progress::new(arguments.seconds.map(|_| ticks)));
    let summary = session.run(&worker, &assignment, |tick| {
        judge.iter_mut().for_each(|judge| rig.simulation.show(judge));
        let done = tick.observation.tick + 1;
        progress.show(done, format!("tick {done}{}; any key holds the arm", distance_left(judge.as_ref())));
        sinks.take(tick)
    });
    drop(progress);

    let mut report = json!({
        "ticks": summary.ticks,
        "missed_ticks": summary.missed_ticks,
        "starved_ticks": summary.starved_ticks,
        "unrecorded_ticks": summary.unobserved_ticks,
        "provider": description.provider,
        "policy": description,
        "instruction": assignment.goal.instruction,
        "scheduling": session.scheduling,
        "tick_lateness_ms": summary.tick_lateness.percentiles(),
        "servo_lateness_ms": summary.servo_lateness.percentiles(),
        "inference_ms": summary.inference.percentiles(),
        "interventions": summary.interventions,
        "verdict": judge.as_ref().map(Judge::verdict),
        "stopped": summary.stopped,
        "fault": summary.fault.as_ref().map(ToString::to_string),
        "out": folder.path(),
    });
    let episode = sinks.finish(&report, summary.fault.is_some());
    report["episode"] = json!(episode.as_ref().ok());
    let saved = folder.write_json("run.json", &report);
    let ending = format!("ended{}; saved in {}", distance_left(judge.as_ref()), folder.path().display());
    output.print(&report, format_args!("{}{ending}", describe(&summary, session.scheduling)))?;
    session.conclude(&summary, episode).and(saved)?;
    if summary.unobserved_ticks > 0 {
        bail!(
            "the disk was too slow, and the recording lacks {} ticks. Record to a faster one with --out",
            summary.unobserved_ticks
        );
    }
    Ok(())
}

fn question(attempt: &Attempt, pose: &JointState, start: Option<JointState>) -> String {
    let launch = attempt.launch;
    let opening = |start: JointState| {
        format!("move to {} with its gripper {:.0} mm open, and ", session::in_degrees(&start), start.gripper * 1000.0)
    };
    let blind = launch.cameras.values().any(CameraSetup::is_simulated);
    format!(
        "The arm on {} says that it is at {}.\nIt will {}follow the policy `{}` at up to {:.0} degrees a second.{}\n\
         Is that pose right, and the workspace clear?",
        launch.arm.bus,
        session::in_degrees(pose),
        start.map(opening).unwrap_or_default(),
        attempt.policy.0,
        launch.limits.speed.to_degrees(),
        if blind { " Its cameras are simulated: it cannot see what is really there." } else { "" },
    )
}

fn distance_left(judge: Option<&Judge>) -> String {
    judge.map(|judge| format!(", {:.1} cm from the goal", judge.verdict().final_distance * 100.0)).unwrap_or_default()
}

impl Arguments {
    fn choose(&self, launch: &Launch) -> Result<Planned, BadInput> {
        launch.require_work()?;
        Ok(Planned {
            task: index_of("task", &self.task, &launch.tasks)?,
            condition: index_of("condition", &self.condition, &launch.conditions)?,
            policy: index_of("policy", &self.policy, &launch.policies)?,
            layout: self.layout,
            layout_seed: launch.plan.layout_seed(self.layout),
        })
    }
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
