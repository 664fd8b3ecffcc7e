//! The launch file, parsed once into a setup that cannot be invalid. `docs/launch.md` lists the keys.

mod arm_only;
mod calibration;
mod camera;
mod condition;
mod hardware;
mod novelty;
mod planner;
mod policy;
mod section;
mod settings;
mod source;
mod task;
mod teleop;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chanter_calibration::Board;
use chanter_drivers::sim::Condition;
use chanter_runtime::Limits;
use chanter_runtime::kinematics::{JointZero, Kinematics};
use chanter_trials::{Judging, Plan, Stopping};
use indexmap::IndexMap;

pub use arm_only::ArmArguments;
pub use calibration::StoredCalibration;
pub use camera::{CameraSetup, CameraSource};
pub use hardware::{ArmSetup, BusAddress, MODELS};
pub use novelty::NoveltySetup;
pub use policy::{PROVIDERS, PolicyKind, PolicySetup};
use section::{Parsed, Section};
pub use section::{called, spellings, suggest};
use source::Source;
pub use task::TaskSetup;
pub use teleop::{TeleopDevice, TeleopSetup};

use crate::BadInput;

const KEYS: &[&str] = &[
    "name",
    "calibration",
    "board",
    "arm",
    "limits",
    "sim",
    "cameras",
    "network",
    "console",
    "recording",
    "policies",
    "tasks",
    "conditions",
    "trials",
    "teleop",
];
/// Forty times the largest study planned for.
const MAX_TRIALS: usize = 1_000_000;

#[derive(clap::Args)]
pub struct LaunchArguments {
    /// The launch file; `chanter init` writes examples
    pub launch: PathBuf,

    /// Override a key of the launch file, as in --set trials.layouts=100
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

pub struct Launch {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub overrides: Vec<String>,
    pub name: String,
    pub arm: ArmSetup,
    pub limits: Limits,
    pub cameras: IndexMap<String, CameraSetup>,
    pub calibration: Option<StoredCalibration>,
    pub board: Board,
    /// The zenoh endpoint, unless the network is off.
    pub listen: Option<String>,
    /// Without it, only the ticks before a fault are kept.
    pub recording: bool,
    pub jpeg_quality: u8,
    pub policies: IndexMap<String, PolicySetup>,
    pub tasks: IndexMap<String, TaskSetup>,
    pub conditions: IndexMap<String, Condition>,
    pub plan: Plan,
    pub judging: Judging,
    /// What a study freezes.
    pub settings: IndexMap<String, serde_json::Value>,
    /// Unless the console is off. 0 takes any that is free.
    pub console_port: Option<u16>,
    pub teleop: Option<TeleopSetup>,
}

impl LaunchArguments {
    pub fn read(&self) -> Parsed<Launch> {
        Launch::parse(&Source::read(&self.launch, &self.set)?)
    }

    /// For a command that runs no policy, and so works while a policy's server is down.
    pub fn read_offline(&self) -> Parsed<Launch> {
        let source = Source::read(&self.launch, &self.set)?;
        Launch::resolve(&source, &source.parse()?, false)
    }
}

impl Launch {
    /// For a command that makes up its own.
    pub fn of_text(name: &Path, text: String, overrides: &[String]) -> Parsed<Self> {
        Self::parse(&Source::new(name, text, overrides)?)
    }

    fn parse(source: &Source) -> Parsed<Self> {
        Self::resolve(source, &source.parse()?, true)
    }

    fn resolve<'a>(source: &'a Source, table: &'a toml::de::DeTable<'a>, asks_servers: bool) -> Parsed<Self> {
        let root = Section::root(source, table, KEYS)?;

        let limits = hardware::limits(&root)?;
        let arm = hardware::arm(&root, &limits)?;
        let cameras = camera::cameras(&root)?;
        let sees_simulation = cameras.values().all(CameraSetup::is_simulated);
        let conditions = condition::conditions(&root, sees_simulation)?;
        let tasks = task::tasks(&root, &cameras, &conditions)?;
        let told =
            tasks.values().flat_map(|task| conditions.values().flat_map(|condition| task.instructions(condition)));
        let surroundings = policy::Surroundings {
            cameras: &cameras,
            arm: Kinematics::new(arm.model, JointZero::Current),
            limits: &limits,
            has_subgoals: tasks.values().any(|task| !task.subgoals.is_empty()),
            asks_servers,
            instructions: told.collect::<BTreeSet<_>>().into_iter().collect(),
        };
        let policies = policy::policies(&root, &surroundings)?;

        let trials = root.section("trials", &["layouts", "seed", "batch", "stopping", "judge"])?;
        let judging = match (
            trials.choice("judge", &[Judging::Simulator, Judging::Operator])?,
            arm.bus == BusAddress::Sim && sees_simulation,
        ) {
            (Some(Judging::Simulator), false) => {
                return Err(trials.error_at("judge", "the simulator cannot judge a rig with a real part. Remove this"));
            }
            (None, true) | (Some(Judging::Simulator), _) => Judging::Simulator,
            _ => Judging::Operator,
        };
        let plan = Plan {
            tasks: tasks.len(),
            conditions: conditions.len(),
            policies: policies.len(),
            layouts: trials.whole("layouts", 1..=100_000)?.unwrap_or(25) as usize,
            seed: trials.whole("seed", 0..=i64::MAX as u64)?.unwrap_or(1),
            batch: trials.whole("batch", 1..=100_000)?.unwrap_or(if judging == Judging::Operator { 10 } else { 1 })
                as usize,
            stopping: trials.choice("stopping", &[Stopping::Fixed, Stopping::Anytime])?.unwrap_or_default(),
        };
        if plan.stopping == Stopping::Anytime && plan.policies == 1 {
            return Err(
                trials.error_at("stopping", "early stopping compares policies, and there is only one. Remove it")
            );
        }
        if plan.count() > MAX_TRIALS {
            return Err(trials.error(&format!(
                "that makes {} trials, and the limit is {MAX_TRIALS}. Use fewer layouts",
                plan.count()
            )));
        }

        let recording = root.section("recording", &["enabled", "jpeg_quality"])?;
        let jpeg_quality = recording.whole("jpeg_quality", 30..=100)?.unwrap_or(90) as u8;
        Ok(Self {
            path: source.path.clone(),
            text: source.text.as_str().into(),
            overrides: source.overrides().map(String::from).collect(),
            name: root.name("name")?.unwrap_or("station").into(),
            calibration: calibration::stored(&root)?,
            board: calibration::board(&root)?,
            listen: listen(&root)?,
            recording: recording.flag("enabled")?.unwrap_or(true),
            jpeg_quality,
            teleop: teleop::teleop(&root, &arm.bus)?,
            arm,
            limits,
            cameras,
            policies,
            tasks,
            conditions,
            plan,
            judging,
            settings: settings::flatten(table, ""),
            console_port: console_port(&root)?,
        })
    }

    /// Refuses a file that has no policy or no task.
    pub fn require_work(&self) -> Parsed<()> {
        let missing = match (self.policies.is_empty(), self.tasks.is_empty()) {
            (true, _) => "policy. Add a table such as [policies.intact] with bundle = \"builtin:intact-reach\"",
            (_, true) => "task. Add a table such as [tasks.reach]",
            _ => return Ok(()),
        };
        Err(BadInput(format!("{}: there is no {missing}", self.path.display())))
    }

    /// Whether nothing in the rig is real.
    pub fn is_simulated(&self) -> bool {
        self.arm.bus == BusAddress::Sim && self.sees_simulation()
    }

    /// Whether no camera is real.
    pub fn sees_simulation(&self) -> bool {
        self.cameras.values().all(CameraSetup::is_simulated)
    }
}

fn console_port(root: &Section) -> Parsed<Option<u16>> {
    let console = root.section("console", &["enabled", "port"])?;
    let port = console.whole("port", 0..=u16::MAX.into())?.unwrap_or(0) as u16;
    Ok(console.flag("enabled")?.unwrap_or(true).then_some(port))
}

fn listen(root: &Section) -> Parsed<Option<String>> {
    let network = root.section("network", &["listen"])?;
    match network.text("listen")?.unwrap_or("tcp/127.0.0.1:7447") {
        off if off.eq_ignore_ascii_case("off") => Ok(None),
        endpoint if chanter_network::is_endpoint(endpoint) => Ok(Some(endpoint.into())),
        _ => Err(network.error_at("listen", "network.listen must look like \"tcp/127.0.0.1:7447\", or be \"off\"")),
    }
}

#[cfg(test)]
mod tests;
