//! `chanter run`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::thread;

use anyhow::{Result, bail};
use chanter_console::Prompt;
use chanter_drivers::sim::Judge;
use chanter_episodes::Patience;
use chanter_runtime::{Assignment, Control, Summary, TICK_HZ};
use chanter_trials::{Novelty, Planned};
use serde_json::json;

use super::index_of;
use crate::attempt::Attempt;
use crate::audience::Audience;
use crate::claim::Claim;
use crate::desk::Desk;
use crate::launch::{BusAddress, CameraSetup, Launch, LaunchArguments};
use crate::monitor::Monitors;
use crate::output::{Output, RunFolder};
use crate::panel::Panel;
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
    let chosen = arguments.choose(launch)?;
    let attempt = Attempt::new(launch, chosen);
    let folder = RunFolder::choose(arguments.out.as_deref(), &launch.path)?;
    let scene = attempt.stage.scene()?;
    let ticks = (arguments.seconds.unwrap_or(MAX_SECONDS) * f64::from(TICK_HZ)).round() as u64;
    // Without a terminal there is no key to take over with.
    let teleop = launch.teleop.as_ref().filter(|_| io::stdin().is_terminal());
    let desk = teleop.map(|setup| Desk::open(launch, setup, false)).transpose()?.flatten();
    let operator = desk.as_ref().map(|desk| desk.operator.clone());
    let (assignment, start) =
        (Assignment { ticks, operator, ..attempt.assignment(&scene)? }, attempt.stage.way_to_start(&scene));
    let must_ask = launch.arm.bus != BusAddress::Sim && !arguments.yes;
    if must_ask {
        keyboard::require_operator("Pass --yes to move a real arm without being asked")?;
    }

    // Everything that can fail without the arm's motors does so before they are on.
    let claim = Claim::take(launch)?;
    let mut rig = Rig::open(launch, scene, Pace::Real, &claim.stop);
    let (world, policies) = (rig.simulation.clone(), chosen.policy..chosen.policy + 1);
    // Opening the devices is mostly waiting, so the model loads meanwhile.
    let (loaded, opened) = thread::scope(|scope| {
        let loading = scope.spawn(|| Panel::load(launch, policies.clone(), world, None));
        let mut open = || {
            anyhow::Ok((
                Audience::on_network(launch, &claim.stop)?,
                rig.open_cameras_for(policies.clone())?,
                rig.connect()?,
            ))
        };
        let opened = open();
        (loading.join().expect("loading a policy does not panic"), opened)
    });
    let (panel, (audience, cameras, (mut arm, envelope))) = (loaded?, opened?);
    let (audience, description) = (audience.with_console(launch, Some(&claim.stop))?, &panel.descriptions[0]);
    let (monitors, noise) = (Monitors::load(launch, policies)?, attempt.stage.condition.1.noise);
    let mut watch = monitors.watch(chosen.policy, noise, true);
    panel.choices.put((0, noise));
    rig.check_calibration(&envelope, &cameras)?;
    let blind = launch.cameras.values().any(CameraSetup::is_simulated);
    let warning = if blind { ", whose cameras are simulated and cannot see what is really there," } else { "" };
    let then = format!("follow the policy `{}`{warning}", attempt.policy.0);
    session::clear_to_move(&rig, (&mut arm, &envelope), start, must_ask.then_some(&then))?;
    folder.make()?;

    let mut header = sinks::header(launch, &cameras, &assignment, json!({}));
    attempt.describe(&mut header.context, description, "realtime");
    header.context["firmware"] = json!(arm.identity().firmware.to_string());
    let mut session = Session::enable(&rig, (arm, envelope), cameras, &audience, &folder)?;
    header.context["scheduling"] = json!(session.scheduling);
    let lines = vec![format!("“{}”", assignment.goal.instruction)];
    audience.show(Prompt {
        heading: format!("Running {}", attempt.policy.0),
        lines,
        is_moving: true,
        ..Prompt::default()
    });
    session.go_to_start(start)?;
    desk.iter().for_each(|desk| tracing::info!("t takes over and hands back. Meanwhile: {}", desk.help()));

    let mut sinks =
        Sinks::open(&audience, &folder, "episode.mcap", header, launch.recording.then_some(Patience::GiveUp))?;
    let (mut judge, mut progress) =
        (launch.sees_simulation().then(Judge::default), Progress::new(arguments.seconds.map(|_| ticks)));
    let mut summary = session.run(Some(&panel.worker), &assignment, desk.as_ref().map(Desk::takeover_keys), |tick| {
        judge.iter_mut().for_each(|judge| rig.simulation.show(judge));
        let done = tick.observation.tick + 1;
        let keys = match tick.control {
            Control::Policy => "any key holds the arm".into(),
            Control::Gliding => format!("bring the leader to the arm: {}", crate::desk::gap(&tick)),
            _ => "YOU HAVE THE ARM; t hands back".into(),
        };
        progress.show(done, format!("tick {done}{}; {keys}", distance_left(judge.as_ref())));
        watch.see(tick, |tick| sinks.take(tick))
    });
    drop(progress);
    attempt.policy.1.assign_blame(&mut summary);
    let novelty = watch.finish(&mut summary);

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
        "novelty": novelty,
        "verdict": judge.as_ref().map(Judge::verdict),
        "stopped": summary.stopped,
        "fault": summary.fault.as_ref().map(ToString::to_string),
        "out": folder.path(),
    });
    let episode = sinks.finish(&report, summary.fault.is_some());
    report["episode"] = json!(episode.as_ref().ok());
    let saved = folder.write_json("run.json", &report);
    let novelty = novelty.map(|Novelty { start, mean, max, .. }| {
        format!("novelty         start {start:.2}  mean {mean:.2}  max {max:.2}\n")
    });
    let ending = format!(
        "{}ended{}; saved in {}",
        novelty.unwrap_or_default(),
        distance_left(judge.as_ref()),
        folder.path().display()
    );
    output.print(&report, format_args!("{}{ending}", describe(&summary, session.scheduling)))?;
    session.conclude(&summary, episode).and(saved)?;
    if summary.unobserved_ticks > 0 {
        bail!(
            "the terminal or the network was too slow, and the recording lacks {} ticks. Run it again",
            summary.unobserved_ticks
        );
    }
    Ok(())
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
