//! `chanter teleop`

mod keys;
mod listen;
mod map;
mod routine;
mod screen;

use std::path::PathBuf;

use anyhow::{Result, bail};
use chanter_drivers::sim::Expert;
use chanter_episodes::{Collection, Patience};
use chanter_runtime::{Assignment, Policy, Summary, TICK_HZ, Worker, lockstep};
use serde_json::json;

use super::index_of;
use crate::attempt::Stage;
use crate::audience::Audience;
use crate::claim::Claim;
use crate::desk::Desk;
use crate::keyboard::{self, StopKey};
use crate::launch::{BusAddress, Launch, LaunchArguments, TeleopDevice, TeleopSetup};
use crate::output::{Output, RunFolder};
use crate::rig::{OpenCamera, Pace, Rig};
use crate::session::{self, Session};
use crate::{BadInput, sinks};
use routine::{Routine, Rules};

/// A week.
const MAX_TICKS: u64 = 7 * 86_400 * TICK_HZ as u64;
/// LeRobot's default.
const EPISODE_TICKS: u64 = 60 * TICK_HZ as u64;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// Stop once the collection has this many; if it has already, after this many more [default: at q or Esc]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    episodes: Option<u32>,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,

    /// The collection's folder, which is continued if it exists [default: runs/<launch>-<task>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Find out which of a leader's servos is which joint, and save that. Moves nothing
    #[arg(long, conflicts_with_all = ["episodes", "task", "out"])]
    map: bool,

    /// Run the scripted expert at the real pace, and not as fast as the CPU allows
    #[arg(long)]
    real_time: bool,

    /// Move a real arm without asking first
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read_offline()?;
    let missing = |what: &str| {
        BadInput(format!("{}: there is no {what}; teleop.toml from `chanter init` has one", launch.path.display()))
    };
    let setup = launch.teleop.as_ref().ok_or_else(|| missing("[teleop] table"))?;
    if arguments.map {
        return map::run(setup, output);
    } else if launch.tasks.is_empty() {
        bail!(missing("task, which gives the instruction"));
    }
    let task = index_of("task", &arguments.task, &launch.tasks)?;
    let (stage, is_scripted) = (Stage::new(launch, task, 0, 0), setup.device == TeleopDevice::Scripted);
    let rules = arguments.rules(launch, setup, &stage)?;
    let desk = Desk::open(launch, setup, true)?;

    let stem = launch.path.file_stem().unwrap_or_default().to_string_lossy();
    let folder =
        RunFolder::continuing(arguments.out.clone().unwrap_or_else(|| format!("runs/{stem}-{}", stage.task.0).into()));
    let claim = Claim::take(launch)?;
    let collection = folder.make().and_then(|()| Ok(Collection::open(folder.path())?))?;
    let stage = Stage::new(launch, task, 0, collection.next_number() as usize);
    let mut rig = Rig::open(
        launch,
        stage.scene()?,
        if rules.patience == Patience::Wait { Pace::Virtual } else { Pace::Real },
        &claim.stop,
    );
    let audience = &match rules.patience {
        Patience::Wait => Audience::on_network_if_free(launch, &claim.stop),
        Patience::GiveUp => Audience::on_network(launch, &claim.stop)?.with_console(launch, Some(&claim.stop))?,
    };
    audience.show(keys::prompt());
    let cameras = rig.open_cameras()?;
    let header = sinks::header(launch, &cameras, &Assignment::lasting(0), json!({"teleop": setup.name}));
    let (commands, on_key) = keys::handler(desk.as_ref());
    let simulation = launch.sees_simulation().then(|| rig.simulation.clone());
    let mut routine = Routine::new(rules, stage, simulation, collection, header, commands, (audience, &folder))?;
    routine.watch_for(desk.as_ref().map(|desk| desk.reader.problems.clone()));

    let summary = if setup.device == TeleopDevice::SharedBus {
        let bus = rig.open_bus()?;
        keys::explain(None);
        let _keys = StopKey::arm(&claim.stop, Some(on_key));
        listen::run(&rig, bus, cameras, |tick| routine.take(tick))?
    } else {
        let mut session = arguments.enable(&mut rig, (setup, &stage), cameras, audience, &folder)?;
        let assignment =
            Assignment { operator: desk.as_ref().map(|desk| desk.operator.clone()), ..Assignment::lasting(MAX_TICKS) };
        let (simulation, limits) = (session.rig.simulation.clone(), launch.limits.clone());
        let expert = move || Expert::new(simulation, &limits, 0.0);
        if session.rig.real_clock().is_none() {
            let _keys = StopKey::arm(&claim.stop, Some(on_key));
            lockstep::run(&mut session.station, session.rig.clock(), &mut expert(), &assignment, |tick| {
                routine.take(tick)
            })
        } else {
            let worker = is_scripted
                .then(|| Worker::spawn(|| anyhow::Ok((Box::new(expert()) as Box<dyn Policy>, ()))))
                .transpose()?;
            keys::explain(desk.as_ref());
            session
                .run(worker.as_ref().map(|(worker, ())| worker), &assignment, Some(on_key), |tick| routine.take(tick))
        }
    };
    conclude(routine, &summary, &folder, output)
}

fn conclude(routine: Routine, summary: &Summary, folder: &RunFolder, output: Output) -> Result<()> {
    let (tally, saved) = routine.finish(summary);
    let mut report = json!(tally);
    report["out"] = json!(folder.path());
    report["missed_ticks"] = json!(summary.missed_ticks);
    report["stopped"] = json!(summary.stopped);
    report["fault"] = json!(summary.fault.as_ref().map(ToString::to_string));
    let place = folder.path().display();
    let text = format!(
        "recorded {}; {place} has {}. Next: chanter episodes list {place}",
        tally.recorded.len(),
        tally.episodes
    );
    output.print(&report, text)?;
    match (&summary.fault, saved) {
        (Some(fault), Ok(())) => bail!("motion stopped: {fault}\nThe ticks that led to it are in {place}"),
        (Some(fault), Err(error)) => bail!("motion stopped: {fault}\nAnd {error:#}"),
        (None, saved) => saved,
    }
}

impl Arguments {
    /// Also refuses what could not go on without someone at the keys.
    fn rules(&self, launch: &Launch, setup: &TeleopSetup, stage: &Stage) -> Result<Rules, BadInput> {
        let is_scripted = setup.device == TeleopDevice::Scripted;
        if is_scripted && !launch.is_simulated() {
            return Err(BadInput(
                "the scripted expert sees only the simulator, and this rig has a real part. Set another teleop.device"
                    .into(),
            ));
        } else if is_scripted && self.episodes.is_none() {
            return Err(BadInput(
                "the scripted expert would go on until the disk is full. Say how many to record, as in --episodes 100"
                    .into(),
            ));
        } else if !is_scripted && setup.device != TeleopDevice::Keyboard && setup.reset_ticks.is_none() {
            keyboard::require_operator("Set teleop.reset_seconds, so that each episode starts by itself")?;
        }
        if self.must_ask(launch) && setup.device != TeleopDevice::SharedBus {
            keyboard::require_operator("Pass --yes to move a real arm without being asked")?;
        }
        Ok(Rules {
            wanted: self.episodes.map(|count| count as usize),
            episode_ticks: setup.episode_ticks.unwrap_or(if is_scripted { stage.task.1.ticks } else { EPISODE_TICKS }),
            reset_ticks: if is_scripted { Some(0) } else { setup.reset_ticks },
            is_scripted,
            patience: if is_scripted && !self.real_time { Patience::Wait } else { Patience::GiveUp },
        })
    }

    fn must_ask(&self, launch: &Launch) -> bool {
        launch.arm.bus != BusAddress::Sim && !self.yes
    }

    fn enable<'a>(
        &self,
        rig: &'a mut Rig<'a>,
        (setup, stage): (&TeleopSetup, &Stage),
        cameras: Vec<OpenCamera>,
        audience: &'a Audience,
        folder: &'a RunFolder,
    ) -> Result<Session<'a>> {
        let (mut arm, envelope) = rig.connect()?;
        rig.check_calibration(&envelope, &cameras)?;
        // A leader says where to be.
        let jogs = matches!(setup.device, TeleopDevice::Keyboard | TeleopDevice::Gamepad);
        let start = stage.way_to_start(&rig.simulation.scene()).filter(|_| jogs);
        let then = if jogs {
            format!("follow the {}", setup.name)
        } else {
            "glide to the leader's pose, and follow it".into()
        };
        session::clear_to_move(rig, (&mut arm, &envelope), start, self.must_ask(rig.launch).then_some(&then))?;
        let mut session = Session::enable(rig, (arm, envelope), cameras, audience, folder)?;
        session.go_to_start(start)?;
        Ok(session)
    }
}
