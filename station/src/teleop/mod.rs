//! Steering the arm by hand, and recording demonstrations.

mod collection;
mod input;
mod keys;
mod map;
mod recorder;
mod shared_bus;
mod status;

use std::path::{Path, PathBuf};

use chanter_episodes::{Collection, WhenFull};
use chanter_runtime::{Motion, Summary, TICK_HZ};
use chanter_sim::Expert;
use serde::Serialize;

use crate::attempt::TrialSetup;
use crate::launch::{TeleopDevice, TeleopSetup, index_of};
use crate::rig::{LEADER_ADVICE, Pace};
use crate::session::{Driver, MotionOptions, SessionOptions, YES_ADVICE};
use crate::{Error, Launch, Publishers, Result, RunFolder, Session, Station, operator};
pub(crate) use input::TeleopInput;
pub use map::map_leader;
pub use recorder::Tally;
use recorder::{EpisodeRecorder, Rules};
pub(crate) use status::takeover_status;

/// A week.
const MAX_TICKS: u64 = 7 * 86_400 * TICK_HZ as u64;
/// LeRobot's default.
const EPISODE_TICKS: u64 = 60 * TICK_HZ as u64;

/// What to record.
#[derive(Default)]
pub struct TeleopOptions<'a> {
    /// The task's name. The default is the launch file's first.
    pub task: Option<&'a str>,
    /// Stop once the collection has this many; if it has already, after this many more.
    pub episodes: Option<usize>,
    /// The collection's folder, which is continued if it exists. The default is under `runs/`.
    pub out: Option<&'a Path>,
    /// Run the scripted expert at the real pace.
    pub real_time: bool,
}

impl TeleopOptions<'_> {
    /// How time will pass.
    pub fn pace(&self, launch: &Launch) -> Pace {
        let is_scripted = launch.teleop.as_ref().is_some_and(|setup| setup.device == TeleopDevice::Scripted);
        if is_scripted && !self.real_time { Pace::Virtual } else { Pace::Real }
    }
}

/// What a recording session came to.
#[derive(Serialize)]
pub struct TeleopReport {
    /// The episodes.
    #[serde(flatten)]
    pub tally: Tally,
    /// The collection's folder.
    pub out: PathBuf,
    /// Ticks whose whole period passed first.
    pub missed_ticks: u64,
    /// Whether the arm was stopped at the end, by a key, a signal or `chanter stop`.
    pub stopped: bool,
    /// The fault that ended it.
    pub fault: Option<String>,
}

/// What both ways of recording start from.
struct Job<'a> {
    station: &'a Station<'a>,
    setup: &'a TeleopSetup,
    trial: TrialSetup<'a>,
    rules: Rules,
    collection: Collection,
    folder: RunFolder,
    publishers: &'a Publishers,
}

/// A finished motion, and the recorder that cut it into episodes.
struct Recorded<'a> {
    recorder: EpisodeRecorder<'a>,
    summary: Summary,
    /// Whether the ticks before a fault were saved.
    fault_recording: Result<Option<String>>,
}

/// Records episodes. If the arm got as far as following, there is a report, and beside it the fault or the failed
/// write, if any.
pub fn record(station: &Station, options: &TeleopOptions) -> Result<(TeleopReport, Result<()>)> {
    let launch = station.launch;
    let setup = setup_of(launch)?;
    if launch.tasks.is_empty() {
        return Err(missing(launch, "task, which gives the instruction"));
    }
    let mut trial = TrialSetup::new(launch, index_of("task", options.task, &launch.tasks)?, 0, 0);
    let rules = rules(station, setup, &trial, options)?;
    let input = TeleopInput::open(station, setup, true)?;

    let stem = launch.path.file_stem().unwrap_or_default().display();
    let usual_folder = launch.results_folder().join(format!("{stem}-{}", trial.task_name));
    let folder = RunFolder::continuing(options.out.map_or(usual_folder, PathBuf::from));
    folder.make()?;
    let collection = Collection::open(folder.path())?;
    for repair in &collection.repairs {
        tracing::info!("{repair}");
    }
    trial.layout = collection.next_number() as usize;
    let pace = options.pace(launch);
    let publishers = &match pace {
        Pace::Virtual => Publishers::on_network_if_free(launch, &station.stop),
        Pace::Real => Publishers::on_network(launch, &station.stop)?.with_console(launch, Some(&station.stop))?,
    };
    publishers.show(keys::prompt());

    let job = Job { station, setup, trial, rules, collection, folder: folder.clone(), publishers };
    let Recorded { recorder, summary, fault_recording } = match setup.device {
        TeleopDevice::SharedBus => shared_bus::record(job)?,
        _ => steer(job, input.as_ref(), pace)?,
    };
    let (tally, saved) = recorder.finish(&summary);
    station.operator.clear_status();
    if setup.device == TeleopDevice::SharedBus {
        tracing::warn!("Chanter will not drive this arm until it has been reset. {LEADER_ADVICE}");
    }
    let saved = saved.and(fault_recording.map(drop));
    let report = TeleopReport {
        tally,
        out: folder.path().into(),
        missed_ticks: summary.missed_ticks,
        stopped: summary.stopped,
        fault: summary.fault.as_ref().map(ToString::to_string),
    };
    let ending = match (summary.fault, saved) {
        (Some(fault), Ok(())) => {
            Err(Error::Motion { fault, sequel: format!("The ticks that led to it are in {}", folder.path().display()) })
        }
        (Some(fault), Err(error)) => Err(Error::Motion { fault, sequel: format!("And {error}") }),
        (None, saved) => saved,
    };
    Ok((report, ending))
}

/// One unbroken motion, which the operator or the scripted expert steers.
fn steer<'a>(job: Job<'a>, input: Option<&TeleopInput>, pace: Pace) -> Result<Recorded<'a>> {
    let Job { station, setup, .. } = job;
    let scene = job.trial.scene()?;
    // A leader says where to be.
    let jogs = matches!(setup.device, TeleopDevice::Keyboard | TeleopDevice::Gamepad);
    let start = job.trial.way_to_start(scene.as_ref()).filter(|_| jogs);
    let action =
        if jogs { format!("follow the {}", setup.name) } else { "glide to the leader's pose, and follow it".into() };
    let options = SessionOptions { pace, scene, ..SessionOptions::for_episodes(job.folder.clone(), job.publishers) };
    let mut session = Session::open(station, options, |preflight| {
        collection::check_continues(&job.collection, &job.folder, preflight.header)?;
        Ok(preflight.intend(start, &action))
    })?;

    let driver = match session.rig.simulation().filter(|_| input.is_none()) {
        Some(simulation) => Driver::Script(Box::new(Expert::new(simulation.clone(), &station.launch.limits, 0.0))),
        None => Driver::Operator,
    };
    if pace == Pace::Real {
        keys::explain(station.operator, input);
    }
    if matches!(setup.device, TeleopDevice::Piper(_)) {
        station.operator.note("a PiPER leader is silent at rest, so move it a little to begin".into());
    }
    let (commands, keys) = keys::handler(input);
    let simulation = session.rig.judged_simulation().cloned();
    let mut recorder = EpisodeRecorder::new(job, session.header.clone(), simulation, commands, input);
    let motion = Motion { steering: input.map(|input| input.steering.clone()), ..Motion::lasting(MAX_TICKS) };
    let options = MotionOptions { keys: Some(keys), ..MotionOptions::new(motion, driver) };
    let result = session.run(options, |tick, _| recorder.take(tick))?;
    Ok(Recorded { recorder, summary: result.summary, fault_recording: result.episode })
}

fn setup_of(launch: &Launch) -> Result<&TeleopSetup> {
    launch.teleop.as_ref().ok_or_else(|| missing(launch, "[teleop] table"))
}

fn missing(launch: &Launch, what: &str) -> Error {
    Error::input(format!("{}: there is no {what}; teleop.toml from `chanter init` has one", launch.path.display()))
}

/// Also refuses what could not go on without someone at the keys, before any folder is made.
fn rules(station: &Station, setup: &TeleopSetup, trial: &TrialSetup, options: &TeleopOptions) -> Result<Rules> {
    let is_scripted = setup.device == TeleopDevice::Scripted;
    if is_scripted && !station.launch.is_simulated() {
        return Err(Error::input(
            "the scripted expert sees only the simulator, and this rig has a real part. Set another teleop.device",
        ));
    }
    if is_scripted && options.episodes.is_none() {
        return Err(Error::input(
            "the scripted expert would go on until the disk is full. Say how many to record, as in --episodes 100",
        ));
    }
    if !is_scripted && setup.device != TeleopDevice::Keyboard && setup.reset_ticks.is_none() {
        operator::require(station.operator, "Set teleop.reset_seconds, so that each episode starts by itself")?;
    }
    if setup.device != TeleopDevice::SharedBus {
        station.require_confirmer(YES_ADVICE)?;
    }
    Ok(Rules {
        wanted: options.episodes,
        episode_ticks: setup.episode_ticks.unwrap_or(if is_scripted { trial.task.ticks } else { EPISODE_TICKS }),
        reset_ticks: if is_scripted { Some(0) } else { setup.reset_ticks },
        is_scripted,
        when_full: if options.pace(station.launch) == Pace::Virtual { WhenFull::Block } else { WhenFull::Fail },
    })
}
