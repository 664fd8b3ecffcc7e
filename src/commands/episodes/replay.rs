//! `chanter episodes replay`

use std::path::PathBuf;

use anyhow::{Result, bail};
use chanter_drivers::sim::{Judge, Scene};
use chanter_episodes::{About, Reader};
use chanter_runtime::{Approach, JointState, TICK_HZ};
use chanter_trials::Plan;
use serde::Deserialize;
use serde_json::json;

use crate::attempt::{idle_scene, simulated_kinematics};
use crate::audience::NOBODY;
use crate::claim::Claim;
use crate::launch::{ArmArguments, Launch};
use crate::output::{Output, RunFolder};
use crate::rig::{Pace, Rig};
use crate::session::{self, Session};
use crate::{BadInput, keyboard};

#[derive(clap::Args)]
#[command(mut_arg("launch", |launch| launch.help("The launch file with the arm and its limits [default: a simulated episode's own]")))]
pub struct Arguments {
    /// An episode's .mcap file
    pub episode: PathBuf,

    #[command(flatten)]
    arm: ArmArguments,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

/// The scene that a simulated episode was recorded in.
fn recorded_scene(about: &About, launch: &Launch) -> Option<Scene> {
    let context = Some(&about.context).filter(|context| context["bus"] == "sim")?;
    let (task, condition) = (
        Deserialize::deserialize(&context["task"]["settings"]).ok()?,
        Deserialize::deserialize(&context["condition"]["settings"]).ok()?,
    );
    let seed =
        Plan { seed: context["seed"].as_u64()?, ..launch.plan }.layout_seed(context["layout"].as_u64()? as usize);
    Some(Scene::new(simulated_kinematics(launch), task, condition, seed))
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let refuse = |problem: &str| BadInput(format!("{}: {problem}", arguments.episode.display()));
    let (mut reader, mut poses) = (Reader::open(&arguments.episode)?, Vec::<JointState>::new());
    while let Some(tick) = reader.next_tick()? {
        poses.push(tick.state.executed);
    }
    let (about, first) = (&reader.about, *poses.first().ok_or_else(|| refuse("it has no ticks"))?);
    let launch = &match about.context["bus"] == "sim" {
        _ if arguments.arm.has_file() => arguments.arm.read()?,
        true => arguments
            .arm
            .read_recorded(&about.launch, Deserialize::deserialize(&about.context["overrides"]).unwrap_or_default())?,
        false => bail!(refuse("it was recorded on a real arm. Name the launch file of the arm to play it on")),
    };
    let is_real = !launch.is_simulated();
    if is_real && !arguments.yes {
        keyboard::require_operator("Pass --yes to move a real arm without being asked")?;
    }

    let recorded = recorded_scene(about, launch).filter(|_| !is_real);
    let mut judge = recorded.is_some().then(Judge::default);
    let mut scene = recorded.unwrap_or_else(|| idle_scene(launch, &launch.conditions[0]));
    scene.layout.start = JointState { joints: scene.kinematics.clamp(&first.joints), ..first };
    let claim = Claim::take(launch)?;
    let mut rig = Rig::open(launch, scene, if is_real { Pace::Real } else { Pace::Virtual }, &claim.stop);
    let (mut arm, envelope) = rig.connect()?;
    let (replay, slowing) = Approach::replaying(&envelope, &poses)
        .map_err(|obstacle| refuse(&format!("{obstacle}, so nothing was moved. Check [limits]")))?;
    let seconds = replay.moving_ticks() as f64 / f64::from(TICK_HZ);
    let (then, start) =
        (format!("play {seconds:.0} s of \"{}\"", about.instruction.escape_debug()), is_real.then_some(first));
    if slowing > 1.0 {
        tracing::warn!("it takes {slowing:.1} times as long as it did, to keep within limits.speed");
    }
    session::clear_to_move(&rig, (&mut arm, &envelope), start, (is_real && !arguments.yes).then_some(&then))?;

    let folder = RunFolder::choose(None, "replay".as_ref())?;
    let mut session = Session::enable(&rig, (arm, envelope), Vec::new(), &NOBODY, &folder)?;
    session.go_to_start(start)?;
    let (mut furthest, mut interventions) = (0.0, None);
    session.follow_for(replay.ticks(), replay, |tick| {
        judge.iter_mut().for_each(|judge| rig.simulation.show(judge));
        (furthest, interventions) = (tick.executed.distance(&tick.requested).max(furthest), Some(tick.interventions));
    })?;

    let verdict = judge.map(|judge| judge.verdict());
    let judged = verdict.map(|verdict| if verdict.success { "; the task succeeded" } else { "; the task failed" });
    let text = format!(
        "played {seconds:.1} s on {}, within {:.1} degrees of the recording{}",
        launch.arm.bus,
        furthest.to_degrees(),
        judged.unwrap_or_default()
    );
    output.print(&json!({"frames": poses.len(), "slowing": slowing, "largest_error": furthest, "interventions": interventions, "verdict": verdict}), text)
}
