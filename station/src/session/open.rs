//! Opening a session.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use chanter_drivers::piper::{Health, Piper};
use chanter_episodes::Header;
use chanter_runtime::{Controller, Envelope, Guard, JointState, MonotonicClock, priority};
use chanter_sim::Scene;

use super::listening::listen_while;
use super::{Confirmation, PauseDetector, Session, cautions, header, plan};
use crate::calibrate::zeros;
use crate::policy::{PolicyPool, PolicyWrapper, ThreadedPool};
use crate::rig::{ArmProbe, OpenCamera, Pace, Rig};
use crate::{Publishers, Result, RunFolder, Station};

pub(crate) const YES_ADVICE: &str = "Pass --yes to move a real arm without being asked";

/// The policies that a session may run.
pub(crate) enum Policies {
    None,
    /// The launch file's at these indices.
    Load(Range<usize>),
    /// Those that an earlier session on a virtual clock has loaded.
    Reuse(Box<PolicyPool>),
}

/// What a session needs beside the arm.
pub struct SessionOptions<'a> {
    /// Where its recordings go.
    pub folder: RunFolder,
    /// How time passes, if the whole rig is simulated.
    pub pace: Pace,
    /// Where its ticks are published.
    pub publishers: &'a Publishers,
    /// Whether each tick reads the launch file's cameras.
    pub uses_cameras: bool,
    /// Without this the gripper is neither commanded nor checked.
    pub uses_gripper: bool,
    /// Whether the folder is made before the motors go on. Otherwise it is made when it is first needed.
    pub makes_folder: bool,
    /// Sees the traffic between the servo and the driver.
    pub arm_probe: Option<Box<dyn ArmProbe>>,
    pub(crate) scene: Option<Scene>,
    /// The stored calibration's joint offsets do not hold back the sweep that is to test or replace them.
    pub(crate) is_calibrating: bool,
    pub(crate) policies: Policies,
    pub(crate) policy_wrapper: Option<PolicyWrapper>,
    pub(crate) confirmation: Confirmation,
}

impl<'a> SessionOptions<'a> {
    /// For planned moves, without cameras or policies. A simulated arm moves as fast as the CPU allows.
    pub fn for_moves(folder: RunFolder) -> Self {
        Self {
            folder,
            pace: Pace::Virtual,
            publishers: Publishers::none(),
            uses_cameras: false,
            uses_gripper: true,
            makes_folder: false,
            arm_probe: None,
            scene: None,
            is_calibrating: false,
            policies: Policies::None,
            policy_wrapper: None,
            confirmation: Confirmation::Question(YES_ADVICE),
        }
    }

    /// For motions that see the cameras, and are published and recorded, in real time.
    pub fn for_episodes(folder: RunFolder, publishers: &'a Publishers) -> Self {
        Self { pace: Pace::Real, publishers, uses_cameras: true, makes_folder: true, ..Self::for_moves(folder) }
    }
}

/// What is known of the arm once it has been checked, while its motors are still as they were found.
pub struct Preflight<'a, 'b> {
    /// The poses that the guard will allow.
    pub envelope: &'b Envelope,
    /// The pose that the arm will hold.
    pub pose: JointState,
    /// The pose that it reports, which may be outside its limits.
    pub measured: JointState,
    pub(crate) rig: &'b Rig<'a>,
    pub(crate) header: &'b Header,
}

/// What the arm is about to do.
pub struct Intent {
    /// A pose to go to as soon as the motors are on. The whole way there is checked first.
    pub start: Option<JointState>,
    /// What the operator has to confirm.
    pub question: String,
}

impl Preflight<'_, '_> {
    /// The usual question. `action` completes the sentence "It will ...".
    pub fn intend(&self, start: Option<JointState>, action: &str) -> Intent {
        let launch = self.rig.launch;
        let first = start.map(|start| {
            format!("move to {} with its gripper {:.0} mm open, and ", in_degrees(&start), start.gripper * 1000.0)
        });
        let question = format!(
            "The arm on {} says that it is at {}.\nIt will {}{action} at up to {:.0} degrees a second.\n\
             Is that pose right, and the workspace clear?",
            launch.arm.bus,
            in_degrees(&self.measured),
            first.unwrap_or_default(),
            launch.limits.speed.to_degrees(),
        );
        Intent { start, question }
    }
}

struct Devices {
    cameras: Vec<OpenCamera>,
    arm: Piper,
    envelope: Envelope,
}

impl<'a> Session<'a> {
    /// Loads, connects, checks, confirms and enables, in that order, on a bus that `station` has locked. So everything
    /// that can fail without the motors does so before they are on. `intend` makes the job's own checks.
    pub fn open(
        station: &'a Station<'a>,
        options: SessionOptions<'a>,
        intend: impl FnOnce(&Preflight) -> Result<Intent>,
    ) -> Result<Self> {
        Ok(Self::open_and_prepare(station, options, intend, |_| Ok(()))?.0)
    }

    /// `prepare` is called once the operator has confirmed, and before the motors go on.
    pub(crate) fn open_and_prepare<T>(
        station: &'a Station<'a>,
        options: SessionOptions<'a>,
        intend: impl FnOnce(&Preflight) -> Result<Intent>,
        prepare: impl FnOnce(Option<&PolicyPool>) -> Result<T>,
    ) -> Result<(Self, T)> {
        let SessionOptions { folder, publishers, confirmation, uses_cameras, uses_gripper, .. } = options;
        if let Confirmation::Question(otherwise) = confirmation {
            station.require_confirmer(otherwise)?;
        }
        if !options.is_calibrating {
            zeros::refuse_slip(station.launch)?;
        }
        let rig = Rig::open(station.launch, options.scene, options.pace, &station.stop);
        let pauses = rig.real_clock().map(PauseDetector::start);

        let (policies, Devices { mut cameras, mut arm, envelope }) =
            load_while(&rig, options.policies, options.policy_wrapper, |policies| {
                let cameras = if uses_cameras { rig.open_cameras(policies)? } else { Vec::new() };
                let (arm, mut envelope) = rig.connect(uses_gripper)?;
                if !options.is_calibrating {
                    envelope.limits.table_height += zeros::table_allowance(station.launch, &envelope);
                }
                Ok(Devices { cameras, arm, envelope })
            })?;

        if uses_cameras {
            rig.check_calibration(&envelope, &cameras)?;
            rig.check_goals(&cameras)?;
        }
        let (health, pose) = check_pose(&rig, &mut arm, &envelope)?;
        let mut header = header(station.launch, &cameras, rig.kind_of(&arm));
        header.context.firmware = Some(arm.identity().firmware.to_string());
        let table_allowance = envelope.limits.table_height - station.launch.limits.table_height;
        header.context.table_allowance = Some(table_allowance).filter(|allowance| *allowance > 0.0);
        let preflight = Preflight { envelope: &envelope, pose, measured: health.measured, rig: &rig, header: &header };
        let Intent { start, question } = intend(&preflight)?;
        if let Some(start) = start {
            plan(&envelope, pose, start, "the start")?;
        }

        let mut cautions = cautions::before_enabling(station.launch, &health, &pose);
        // A simulated study opens a session for each trial, and its report says how often the guard limited the arm.
        cautions.extend(cautions::raised_table(table_allowance).filter(|_| rig.real_clock().is_some()));
        if matches!(confirmation, Confirmation::Question(_)) && !station.must_confirm() {
            for caution in &cautions {
                tracing::warn!("{caution}");
            }
        }
        let question = [cautions, vec![question]].concat().join("\n");

        let is_real_time = rig.real_clock().is_some();
        let (scheduling, executor) =
            if is_real_time { (claim_real_time(), "realtime") } else { ("virtual", "lockstep") };
        header.context.scheduling = Some(scheduling.into());
        header.context.executor = Some(executor.into());

        // From here on nothing is logged, since a stuck terminal would put the first move off to a later moment.
        let obtain = || confirmation.obtain(station, publishers, &rig, &mut cameras, pose, question);
        let stop_keys = listen_while(&rig, |clock| arm.connection().hear(clock), obtain)?;
        if let Some(pauses) = &pauses {
            confirmation.check_pauses(station, pauses)?;
        }
        if options.makes_folder {
            folder.make()?;
        }
        let prepared = prepare(policies.as_ref())?;

        let arm = rig.with_probes(arm, options.arm_probe);
        let cameras = cameras.into_iter().map(|open| (Arc::from(open.name), open.camera)).collect();
        let controller = Controller::enable(arm, envelope, cameras, station.stop.clone(), rig.clock())
            .map_err(|fault| rig.arm_error(fault))?;

        let mut session = Self {
            station,
            controller,
            rig: Rc::new(rig),
            policies,
            publishers,
            folder,
            header,
            pauses,
            go: None,
            stop_keys,
        };
        if let Some(start) = start {
            station.operator.note("moving to the start; any key holds the arm".into());
            session.go_to(start, "the start")?;
        }
        Ok((session, prepared))
    }
}

/// Opening the devices is mostly waiting, so in real time the policies load meanwhile.
fn load_while(
    rig: &Rig,
    policies: Policies,
    wrapper: Option<PolicyWrapper>,
    open_devices: impl FnOnce(Range<usize>) -> Result<Devices>,
) -> Result<(Option<PolicyPool>, Devices)> {
    let launch = rig.launch;
    let pool = match policies {
        Policies::None => None,
        Policies::Reuse(pool) => Some(*pool),
        Policies::Load(indices) if rig.real_clock().is_none() => Some(PolicyPool::load_here(launch, indices)?),
        Policies::Load(indices) => {
            return thread::scope(|scope| {
                let wanted = indices.clone();
                let loading = scope.spawn(move || ThreadedPool::load(launch, wanted, wrapper));
                let mut devices = open_devices(indices);
                let listen = |clock: &MonotonicClock| {
                    if let Ok(devices) = &mut devices {
                        devices.arm.connection().hear(clock);
                    }
                };
                let pool = listen_while(rig, listen, || loading.join()).expect("loading a policy does not panic")?;
                Ok((Some(pool.into()), devices?))
            });
        }
    };
    Ok((pool, open_devices(0..0)?))
}

/// The arm's health, and the pose that enabling would hold. Says what is wrong now, before the operator is asked.
fn check_pose(rig: &Rig, arm: &mut Piper, envelope: &Envelope) -> Result<(Health, JointState)> {
    let health = match rig.real_clock() {
        Some(clock) => arm.connection().health(&clock)?,
        // Virtual time has stood still since connecting. Listening would advance it, and change stored studies' trials.
        None => arm.connection().last_health()?,
    };
    rig.mirror(health.measured);
    let held = health.problem.clone().map_or_else(|| Guard::first_command(envelope, &health.measured), Err);
    Ok((health, *held.map_err(|fault| rig.arm_error(fault))?.target()))
}

/// For the operator to compare with the arm: some have been seen to read wrong angles after power-up.
pub(crate) fn in_degrees(pose: &JointState) -> String {
    // Adding zero turns -0 into 0.
    format!("{} degrees", pose.joints.map(|angle| format!("{:.0}", angle.to_degrees().round() + 0.0)).join(", "))
}

/// Says which scheduling the loop will get.
fn claim_real_time() -> &'static str {
    let advice = "`chanter deploy` writes the limits that allow it";
    if let Err(error) = priority::check() {
        tracing::warn!("no SCHED_FIFO ({error}), so a busy machine can delay ticks. {advice}");
        return "normal";
    }
    if let Err(error) = priority::lock_memory() {
        tracing::warn!("memory is not locked ({error}), so swapping can delay ticks. {advice}");
    }
    "fifo"
}
