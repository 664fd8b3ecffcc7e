//! The launch file, parsed once into a setup that cannot be invalid. `docs/launch.md` lists the keys.

mod arm_only;
mod calibration;
mod camera;
mod condition;
mod extensions;
mod hardware;
mod novelty;
mod policy;
mod rehearsal;
mod robot;
mod settings;
mod task;
mod teleop;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chanter_calibration::Board;
use chanter_input::{BadInput, Parsed, Section, Source};
use chanter_runtime::{Envelope, Limits};
use chanter_sim::Condition;
use chanter_trials::{Judging, Plan, Stopping};
use indexmap::IndexMap;
use toml::de::DeTable;

use crate::RunFolder;
pub(crate) use calibration::StoredCalibration;
pub(crate) use camera::{CameraSetup, CameraSource};
pub use extensions::{CameraDriver, Extensions};
pub use hardware::{ArmSetup, BusAddress};
pub(crate) use novelty::NoveltySetup;
pub use policy::PROVIDERS;
pub(crate) use policy::{LearnedPolicy, PolicyKind, PolicySetup};
use policy::{ServerAnswer, UnknownPolicy};
pub(crate) use task::TaskSetup;
pub(crate) use teleop::{TeleopDevice, TeleopSetup};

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

/// A launch file with its overrides, checked whole. Reading one opens no device and contacts no server.
pub struct Launch {
    /// Where the file is.
    pub path: PathBuf,
    /// Each `key=value` that was laid over it.
    pub overrides: Vec<String>,
    /// The station's name, in zenoh's keys.
    pub name: String,
    /// The arm and its bus.
    pub arm: ArmSetup,
    pub(crate) text: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) cameras: IndexMap<String, CameraSetup>,
    pub(crate) calibration: Option<StoredCalibration>,
    /// In a rehearsal, the real cameras' calibration, which the simulated ones do not fit.
    pub(crate) real_calibration: Option<StoredCalibration>,
    pub(crate) board: Board,
    /// The zenoh endpoint, unless the network is off.
    pub(crate) listen: Option<String>,
    /// Without it, only the ticks before a fault are kept.
    pub(crate) recording: bool,
    pub(crate) jpeg_quality: u8,
    pub(crate) policies: IndexMap<String, PolicySetup>,
    pub(crate) tasks: IndexMap<String, TaskSetup>,
    pub(crate) conditions: IndexMap<String, Condition>,
    pub(crate) plan: Plan,
    pub(crate) judging: Judging,
    /// The keys that were typed and that bear on a study's results.
    pub(crate) typed_settings: IndexMap<String, serde_json::Value>,
    /// `None` if the console is off. 0 takes any port that is free.
    pub(crate) console_port: Option<u16>,
    pub(crate) teleop: Option<TeleopSetup>,
    /// Whether the file names no real camera. Its tasks and conditions are then the simulator's.
    sees_simulation: bool,
    is_rehearsal: bool,
    /// The policies that name only a server. They are missing from `policies` until [`Self::ask_servers`].
    unknown_policies: Vec<UnknownPolicy>,
    extensions: Extensions,
}

impl Launch {
    /// Reads a launch file. Each override is `key=value`, as for `--set`.
    pub fn read(path: &Path, overrides: &[String], extensions: &Extensions) -> Parsed<Self> {
        Self::parse(&Source::read(path, overrides)?, extensions, &[])
    }

    /// Reads the text of a launch file. Messages call it `path`, and relative paths start from there.
    pub fn from_text(path: &Path, text: &str, overrides: &[String], extensions: &Extensions) -> Parsed<Self> {
        Self::parse(&Source::new(path, text.into(), overrides)?, extensions, &[])
    }

    /// Completes the policies that name a server and no bundle, by asking each server what it holds.
    pub fn ask_servers(self) -> Parsed<Self> {
        if self.unknown_policies.is_empty() {
            return Ok(self);
        }
        let answers = Vec::from_iter(self.unknown_policies.into_iter().map(UnknownPolicy::ask));
        Self::parse(&Source::new(&self.path, self.text.to_string(), &self.overrides)?, &self.extensions, &answers)
    }

    fn parse(source: &Source, extensions: &Extensions, answers: &[ServerAnswer]) -> Parsed<Self> {
        Self::resolve(source, &source.parse()?, extensions, answers)
    }

    fn resolve<'a>(
        source: &'a Source,
        table: &'a DeTable<'a>,
        extensions: &Extensions,
        answers: &[ServerAnswer],
    ) -> Parsed<Self> {
        let root = Section::root(source, table, KEYS)?;
        let limits = hardware::limits(&root)?;
        let arm = hardware::arm(&root, &limits)?;
        let envelope = nominal_envelope(&arm, &limits);
        let cameras = camera::cameras(&root, extensions)?;
        let sees_simulation = !cameras.values().any(CameraSetup::is_real);
        let conditions = condition::conditions(&root, sees_simulation)?;
        let tasks = task::tasks(&root, &cameras, &conditions, &envelope)?;
        let instructions =
            tasks.values().flat_map(|task| conditions.values().flat_map(|condition| task.instructions(condition)));
        let context = policy::PolicyContext {
            cameras: &cameras,
            envelope: &envelope,
            has_subgoals: tasks.values().any(|task| !task.subgoals.is_empty()),
            instructions: BTreeSet::from_iter(instructions).into_iter().collect(),
            extensions,
            answers,
        };
        let (policies, unknown_policies) = policy::policies(&root, &context)?;
        let is_simulated = arm.bus == BusAddress::Sim && sees_simulation;
        let (plan, judging) =
            trials(&root, [tasks.len(), conditions.len(), policies.len() + unknown_policies.len()], is_simulated)?;

        let recording = root.section("recording", &["enabled", "jpeg_quality"])?;
        let mut launch = Self {
            path: source.path.clone(),
            text: source.text.as_str().into(),
            overrides: source.overrides().map(String::from).collect(),
            name: root.name("name")?.unwrap_or("station").into(),
            calibration: calibration::stored(&root)?,
            real_calibration: None,
            board: calibration::board(&root)?,
            listen: listen(&root)?,
            recording: recording.flag("enabled")?.unwrap_or(true),
            jpeg_quality: recording.whole("jpeg_quality", 30..=100)?.unwrap_or(90) as u8,
            teleop: teleop::teleop(&root, &arm.bus)?,
            arm,
            limits,
            cameras,
            policies,
            tasks,
            conditions,
            plan,
            judging,
            typed_settings: settings::typed(table, ""),
            console_port: console_port(&root)?,
            sees_simulation,
            is_rehearsal: false,
            unknown_policies,
            extensions: extensions.clone(),
        };
        if !launch.uses_simulator() {
            // On a real table, a kind gives only the default instruction and time limit.
            for task in launch.tasks.values_mut() {
                task.forget_simulated_task();
            }
        }
        Ok(launch)
    }

    /// Refuses a file that has no policy or no task.
    pub(crate) fn require_work(&self) -> Parsed<()> {
        let problem = if let Some(policy) = self.unknown_policies.first() {
            format!("only its server can describe the policy `{}`. Call `ask_servers` first", policy.name)
        } else if self.policies.is_empty() {
            "there is no policy. Add a table such as [policies.intact] with bundle = \"builtin:intact-reach\"".into()
        } else if self.tasks.is_empty() {
            "there is no task. Add a table such as [tasks.reach]".into()
        } else {
            return Ok(());
        };
        Err(BadInput(format!("{}: {problem}", self.path.display())))
    }

    /// The name of the policy that is asked for, or else of the first. Refuses a file with no policy or no task.
    pub fn policy_name(&self, asked: Option<&str>) -> Parsed<&str> {
        self.require_work()?;
        let index = index_of("policy", asked, &self.policies)?;
        let (name, _) = self.policies.get_index(index).expect("there is a policy");
        Ok(name)
    }

    /// Whether nothing in the rig is real.
    pub fn is_simulated(&self) -> bool {
        self.arm.bus == BusAddress::Sim && self.sees_simulation()
    }

    /// Whether an operator scores the trials, and not the simulator.
    pub fn has_operator_judge(&self) -> bool {
        self.judging == Judging::Operator
    }

    /// Whether [`Self::rehearse`] has replaced the real devices.
    pub fn is_rehearsal(&self) -> bool {
        self.is_rehearsal
    }

    /// The folder under which results go, unless another is asked for.
    pub(crate) fn results_folder(&self) -> &'static Path {
        Path::new(if self.is_rehearsal { "rehearsals" } else { RunFolder::USUAL_PARENT })
    }

    /// Whether the file names no real camera. A rehearsal does not change that.
    pub(crate) fn sees_simulation(&self) -> bool {
        self.sees_simulation
    }

    /// Whether anything needs a simulated world: the arm, a camera, a task's layout or the scripted expert.
    pub(crate) fn uses_simulator(&self) -> bool {
        self.arm.bus.is_in_process()
            || self.cameras.values().any(CameraSetup::is_simulated)
            || (self.sees_simulation() && !self.tasks.is_empty())
            || self.policies.values().any(|policy| matches!(policy.kind, PolicyKind::Expert { .. }))
    }

    /// The configured model and limits, before the arm itself has been asked.
    pub(crate) fn nominal_envelope(&self) -> Envelope {
        nominal_envelope(&self.arm, &self.limits)
    }
}

fn nominal_envelope(arm: &ArmSetup, limits: &Limits) -> Envelope {
    Envelope { kinematics: arm.nominal_kinematics(), limits: limits.clone() }
}

/// Where the entry with a name is in one of the launch file's lists. Without a name, it is the first.
pub(crate) fn index_of<T>(kind: &str, name: Option<&str>, listed: &IndexMap<String, T>) -> Parsed<usize> {
    let Some(name) = name else { return Ok(0) };
    let problem =
        || format!("there is no {kind} `{name}`. {}", chanter_input::suggest(name, &Vec::from_iter(listed.keys())));
    listed.get_index_of(name).ok_or_else(|| BadInput(problem()))
}

fn trials(root: &Section, [tasks, conditions, policies]: [usize; 3], is_simulated: bool) -> Parsed<(Plan, Judging)> {
    let trials = root.section("trials", &["layouts", "seed", "batch", "stopping", "judge"])?;
    let default_judging = if is_simulated { Judging::Simulator } else { Judging::Operator };
    let judging = trials.choice("judge", &[Judging::Simulator, Judging::Operator])?.unwrap_or(default_judging);
    if judging == Judging::Simulator && !is_simulated {
        return Err(trials.error_at("judge", "the simulator cannot judge a rig with a real part. Remove this"));
    }
    let default_batch = if judging == Judging::Operator { 10 } else { 1 };
    let seed = trials.whole("seed", 0..=i64::MAX as u64)?.unwrap_or(1);
    let plan = Plan {
        tasks,
        conditions,
        policies,
        layouts: trials.whole("layouts", 1..=100_000)?.unwrap_or(25) as usize,
        seed,
        order_seed: seed,
        batch: trials.whole("batch", 1..=100_000)?.unwrap_or(default_batch) as usize,
        stopping: trials.choice("stopping", &[Stopping::Fixed, Stopping::Anytime])?.unwrap_or_default(),
    };
    if plan.stopping == Stopping::Anytime && plan.policies == 1 {
        return Err(trials.error_at("stopping", "early stopping compares policies, and there is only one. Remove it"));
    }
    if plan.count() > Plan::MAX_TRIALS {
        let problem =
            format!("that makes {} trials, and the limit is {}. Use fewer layouts", plan.count(), Plan::MAX_TRIALS);
        return Err(trials.error(&problem));
    }
    Ok((plan, judging))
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
