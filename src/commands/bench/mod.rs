//! `chanter bench`

mod timers;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use chanter_policies::{Bundle, Shelf};
use chanter_runtime::{
    Assignment, Goal, Latencies, Pacing, Policy, Summary, TICK_HZ, TICK_PERIOD, Worker, priority, realtime,
};
use chanter_trials::Planned;
use serde_json::{Map, json};

use super::index_of;
use crate::attempt::Attempt;
use crate::launch::{BusAddress, Launch, LaunchArguments, PolicySetup};
use crate::monitor::Monitors;
use crate::output::{Output, table};
use crate::policy::{self, Loaded};
use crate::rig::{Pace, Rig};
use crate::terminal::{self, Progress};
use crate::{BadInput, memory};
use timers::{Stage, TimedArm, TimedPolicy};

const STAGES: [(Stage, &str, &str); 7] = [
    (Stage::Capture, "capture", "a frame's age at its tick"),
    (Stage::Preprocess, "preprocess", "frames to the model's input"),
    (Stage::Encode, "encode", "the encoder, or a VLA's prefix"),
    (Stage::Plan, "plan", "planning or denoising"),
    (Stage::Answer, "answer", "from request to chunk"),
    (Stage::Guard, "guard", "chunk to command, each servo step"),
    (Stage::Bus, "bus", "CAN frames in and out, to an emulated arm"),
];
/// It goes on until it has so many, however slow they are.
const LEAST_ANSWERS: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// A launch file, or a bundle to run with simulated 640x480 cameras. The arm is always emulated
    #[arg(value_name = "LAUNCH_OR_BUNDLE", default_value = "builtin:intact-reach")]
    subject: PathBuf,

    /// Override a key of the launch file. A bundle's policy is called bench, as in --set policies.bench.threads=2
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
}

impl Arguments {
    fn launch(&self) -> Result<Launch> {
        let mut launch = match self.subject.is_dir()
            || self.subject.to_string_lossy().starts_with(Bundle::BUILTIN_PREFIX)
        {
            true => {
                let bundle = Bundle::open(&self.subject.to_string_lossy(), Path::new(""))?;
                let camera = |(number, name): (usize, &str)| {
                    let mount = if number == 0 { "overhead" } else { "wrist" };
                    (name.to_owned(), json!({"source": "sim", "width": 640, "height": 480, "mount": mount}))
                };
                let cameras = Map::from_iter(bundle.manifest().cameras().into_iter().enumerate().map(camera));
                let tables = json!({"arm": {"bus": "sim"}, "cameras": cameras, "policies": {"bench": {"bundle": bundle.name()}}, "tasks": {"reach": {}}});
                Launch::of_text(Path::new("bench"), toml::to_string(&tables)?, &self.set)?
            }
            false => LaunchArguments { launch: self.subject.clone(), set: self.set.clone() }.read()?,
        };
        launch.require_work()?;
        launch.arm.bus = BusAddress::Sim;
        // A monitor does its work, but holds nothing.
        launch
            .policies
            .values_mut()
            .flat_map(|policy| &mut policy.novelty)
            .for_each(|novelty| novelty.hold_above = None);
        Ok(launch)
    }
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch()?;
    let chosen = index_of("policy", &arguments.policy, &launch.policies)?;
    let attempt = Attempt::new(launch, Planned { task: 0, condition: 0, policy: chosen, layout: 0 });
    let (name, setup) = attempt.policy;
    if setup.kind.method().is_none() {
        bail!(BadInput(format!("`{name}` is the scripted expert, which has no model. Choose a bundle with --policy")));
    }
    let mut rig = Rig::open(launch, attempt.stage.scene()?, Pace::Real, &terminal::stop_on_signals()?);
    let (laps, lapped) = crossbeam::channel::bounded(1 << 14);
    let (own, timer, world, limits) = (setup.clone(), laps.clone(), rig.simulation.clone(), launch.limits.clone());
    let (worker, description) = Worker::spawn(move || {
        let (loaded, description) = Loaded::load(&mut Shelf::default(), &own)?;
        anyhow::Ok((Box::new(TimedPolicy(loaded.into_policy(world, &limits), timer)) as Box<dyn Policy>, description))
    })?;
    description.announce(name);

    let monitors = Monitors::load(launch, chosen..chosen + 1)?;
    let mut watch = monitors.watch(chosen, 0.0, true);
    let (mut cameras, (arm, envelope)) = (rig.open_cameras_for(chosen..chosen + 1)?, rig.connect()?);
    // Any goal takes as long as any other, so one that the task lacks is what the cameras see.
    let seen =
        Goal { instruction: attempt.stage.instruction(), ..Goal::clone(&policy::probe(&rig, &mut cameras).goal) };
    let goal = attempt.assignment(&rig.simulation.scene()).map_or(seen.into(), |assignment| assignment.goal);
    let assignment = Assignment {
        goal,
        pacing: setup.pacing,
        delay: setup.delay,
        timeout: Duration::from_secs(600),
        ..Assignment::lasting(u32::MAX.into())
    };
    let mut station = rig.enable(TimedArm::new(arm, laps.clone()), envelope, cameras)?;

    let (mut times, mut answers, ticks) =
        (STAGES.map(|_| Latencies::default()), 0, arguments.seconds * u64::from(TICK_HZ));
    let (clock, mut progress) = (rig.real_clock().expect("the rig runs in real time"), Progress::new(Some(ticks)));
    let mut summary = realtime::run(&mut station, clock, Some(&worker), &assignment, |tick| {
        let ages = tick.observation.frames.iter().map(|frame| (Stage::Capture, tick.time.since(frame.captured)));
        lapped.try_iter().chain(ages).for_each(|(stage, took)| times[stage as usize].record(took));
        answers += usize::from(tick.landed.is_some());
        progress.show(tick.observation.tick.min(ticks), format!("{answers} answers"));
        let is_enough = tick.observation.tick + 1 >= ticks && answers >= LEAST_ANSWERS;
        watch.see(tick, |_| if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    drop(progress);
    watch.finish(&mut summary);
    if let Some(fault) = &summary.fault {
        bail!("the benchmark ended early: {fault}");
    } else if answers < LEAST_ANSWERS {
        bail!("stopped after {answers} answers, too few to report on");
    }

    let measured = Vec::from_iter(
        STAGES
            .iter()
            .zip(&times)
            .filter(|(_, times)| !times.is_empty())
            .map(|((_, name, meaning), times)| (*name, *meaning, times.percentiles())),
    );
    let (shortfall, peak_mb) =
        (shortfall(&summary, setup), memory::gigabytes(memory::PEAK).map(|size| (size * 1000.0).round()));
    let scheduling = if priority::check().is_ok() { "fifo" } else { "normal" };
    let result = json!({
        "policy": description,
        "provider": description.provider,
        "stages_ms": Map::from_iter(measured.iter().map(|(name, _, times)| (name.to_string(), json!(times)))),
        "answers": answers,
        "ticks": summary.ticks,
        "missed_ticks": summary.missed_ticks,
        "starved_ticks": summary.starved_ticks,
        "servo_lateness_ms": summary.servo_lateness.percentiles(),
        "scheduling": scheduling,
        "peak_memory_mb": peak_mb,
        "keeps_rate": shortfall.is_none(),
        "shortfall": shortfall,
    });
    let mut rows = vec![["stage, ms", "      p50", "      p99", "      max", ""].map(String::from)];
    rows.extend(measured.iter().map(|(name, meaning, times)| {
        let [p50, p99, max] = [times.p50, times.p99, times.max].map(|time| format!("{time:9.3}"));
        [name.to_string(), p50, p99, max, meaning.to_string()]
    }));
    let late = (summary.inference.percentiles().p50 / 1000.0 / TICK_PERIOD.as_secs_f64()) as u64;
    let verdict = match shortfall {
        Some(reason) => format!("It CANNOT keep {TICK_HZ} Hz here: {reason}. Try a GPU, a server, or more threads"),
        None if late > 0 => format!("It keeps {TICK_HZ} Hz here, acting on what it saw {} ticks before", late + 1),
        None => format!("It keeps {TICK_HZ} Hz here"),
    };
    let provider = description.provider.expect("a bundle has a provider");
    output.print(
        &result,
        format_args!(
            "{}{answers} answers on {provider}, with {scheduling} scheduling; peak memory {} MB\n{verdict}",
            table(&rows),
            peak_mb.unwrap_or(f64::NAN)
        ),
    )
}

fn shortfall(summary: &Summary, PolicySetup { timeout, pacing, .. }: &PolicySetup) -> Option<String> {
    let (slowest, Summary { ticks, missed_ticks, starved_ticks, .. }) = (summary.inference.percentiles().max, summary);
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
