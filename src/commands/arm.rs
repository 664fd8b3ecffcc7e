//! `chanter arm`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chanter_runtime::JOINTS;
use chanter_station::arm::{self, ArmStatus, Criterion, Reset, Slip};
use chanter_station::rig::Pace;
use chanter_station::{Launch, Station};
use serde_json::json;

use crate::flags::{ArmArguments, moving_station};
use crate::output::{Output, table};
use crate::{signals, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the arm's pose, motors and faults. Moves nothing
    Status(ArmArguments),
    /// Fold the arm slowly, and then turn its motors off
    Park(MoveArguments),
    /// Open the gripper, with the arm holding where it is
    Open(MoveArguments),
    /// Clear faults and modes. The motors go off: THE ARM FALLS unless it is folded or supported
    Reset(ResetArguments),
    /// The arm's own emergency stop: THE ARM SINKS until it is reset. To hold it up, use `chanter stop`
    Estop(ArmArguments),
    /// Change the gripper range or the collision level that the arm stores
    Configure(ConfigureArguments),
    /// Measure the arm's lag, its hold, and what it does when commands stop, by small confirmed moves
    Commission(CommissionArguments),
}

#[derive(clap::Args)]
pub struct MoveArguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Move without asking first
    #[arg(long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct ResetArguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Reset a folded arm without asking first
    #[arg(long)]
    yes: bool,

    /// With --yes: the arm is not folded, but something is holding it up
    #[arg(long, requires = "yes")]
    supported: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("setting").required(true).multiple(true))]
pub struct ConfigureArguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// The gripper that is fitted: 70 or 100
    #[arg(long, group = "setting", value_parser = |text: &str| text.parse().ok().filter(|range| [70u8, 100].contains(range)).ok_or("use 70 or 100"))]
    gripper_range_mm: Option<u8>,

    /// For every joint: 0 is off, and 1 to 8 are rising thresholds. A collision may drop the arm
    #[arg(long, group = "setting", value_parser = clap::value_parser!(u8).range(0..=8))]
    collision_level: Option<u8>,
}

#[derive(clap::Args)]
pub struct CommissionArguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// A new folder for the report [default: runs/commission-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(command: &Command, output: Output) -> Result<()> {
    match command {
        Command::Status(arguments) => status(&arguments.read()?, output),
        Command::Park(arguments) => park(arguments, output),
        Command::Open(arguments) => open(arguments, output),
        Command::Reset(arguments) => reset(arguments, output),
        Command::Estop(arguments) => estop(arguments, output),
        Command::Configure(arguments) => configure(arguments, output),
        Command::Commission(arguments) => commission(arguments, output),
    }
}

/// The station for a job that moves nothing.
fn still_station(launch: &Launch) -> Result<Station<'_>> {
    Ok(Station::lock(launch, terminal::operator(), signals::end_soon()?)?)
}

fn status(launch: &Launch, output: Output) -> Result<()> {
    let is_shared = arm::is_in_use_beside(launch)?;
    let station = (!is_shared).then(|| still_station(launch)).transpose()?;
    let ArmStatus { health, firmware, problem } = arm::status(launch, station.as_ref())?;
    let pose = health.measured;

    let mut rows = vec![["joint", "degrees", "motor °C", "driver °C", "volts"].map(String::from)];
    for ((motor, angle), joint) in health.motors.iter().zip(pose.joints).zip(1..) {
        let degrees = format!("{:7.1}", angle.to_degrees());
        let volts = format!("{:.1}", f64::from(motor.voltage) / 10.0);
        rows.push([
            joint.to_string(),
            degrees,
            motor.motor_celsius.to_string(),
            motor.driver_celsius.to_string(),
            volts,
        ]);
    }
    let text = format!(
        "{}: firmware {}, {} mode, {} of {JOINTS} motors on, {}, gripper at {:.1} mm\n{}{}",
        launch.arm.bus,
        firmware.as_deref().unwrap_or("unknown"),
        health.control,
        health.motors_on(),
        if pose.is_folded() { "folded" } else { "not folded" },
        pose.gripper * 1000.0,
        table(&rows),
        if is_shared { "another Chanter is using it" } else { problem.as_deref().unwrap_or("no faults") },
    );
    let report = json!({
        "joints": pose.joints,
        "gripper": pose.gripper,
        "firmware": firmware,
        "control": health.control,
        "motors_on": health.motors_on(),
        "folded": pose.is_folded(),
        "problem": problem,
    });
    output.print(&report, text)
}

fn park(arguments: &MoveArguments, output: Output) -> Result<()> {
    let launch = arguments.arm.read()?;
    let moved = arm::park(&moving_station(&launch, Pace::Virtual, arguments.yes)?, arguments.arm.launch.is_some())?;
    let text =
        if moved { "the arm is folded, with its motors off" } else { "the arm is already folded, with its motors off" };
    output.print(&json!({"parked": true, "moved": moved}), text)
}

fn open(arguments: &MoveArguments, output: Output) -> Result<()> {
    let launch = arguments.arm.read()?;
    arm::open_gripper(&moving_station(&launch, Pace::Virtual, arguments.yes)?)?;
    output.print(&json!({"opened": true}), "the gripper is open, and the arm is holding")
}

fn reset(arguments: &ResetArguments, output: Output) -> Result<()> {
    let launch = arguments.arm.read()?;
    let Reset { slipped, had_leader } =
        arm::reset(&moving_station(&launch, Pace::Virtual, arguments.yes)?, arguments.supported)?;
    let mut text = "the arm is reset, with its motors off".to_owned();
    if had_leader {
        text += "\nChanter will drive it again, so the leader that was on this bus MUST STAY UNPLUGGED";
    }
    for Slip { joint, degrees } in &slipped {
        text += &format!(
            "\njoint {joint}'s reading changed by {degrees:.1} degrees. Unless it moved that far, its zero had slipped: \
             distrust what was recorded since its last overload, and run `chanter calibrate --check`"
        );
    }
    output.print(&json!({"reset": true, "slipped": slipped, "had_leader": had_leader}), text)
}

fn estop(arguments: &ArmArguments, output: Output) -> Result<()> {
    let send = || arm::emergency_stop(&arguments.read_bus()?);
    send().context("THE EMERGENCY STOP WAS NOT SENT; use the power switch")?;
    let next = "the emergency stop was sent, and the arm sinks. Support it, and then run `chanter arm reset`";
    output.print(&json!({"sent": true}), next)
}

fn configure(arguments: &ConfigureArguments, output: Output) -> Result<()> {
    let launch = arguments.arm.read()?;
    let stored = arm::configure(&still_station(&launch)?, arguments.gripper_range_mm, arguments.collision_level)?;
    output.print(&stored, &stored)
}

fn commission(arguments: &CommissionArguments, output: Output) -> Result<()> {
    let launch = arguments.arm.read()?;
    let stop = signals::hold_arm(&launch, Pace::Virtual)?;
    let report = arm::commission(launch, terminal::operator(), stop, arguments.out.as_deref())?;
    let mut rows = vec![["", "measured", "limit", "result"].map(String::from)];
    rows.extend(report.criteria.iter().map(criterion_row));
    let verdict = if report.passed { "PASS" } else { "FAIL" };
    let folder = report.folder.display();
    output.print(
        &report,
        format_args!("{}{verdict}; saved in {folder}. Park the arm before switching it off", table(&rows)),
    )?;
    if !report.passed {
        bail!("commissioning did not pass: {}", report.problems.join("; and "));
    }
    Ok(())
}

fn criterion_row(Criterion { name, measured, limit, unit, passed }: &Criterion) -> [String; 4] {
    let decimals = if *unit == "ms" { 0 } else { 2 };
    let amount = |value: f64| format!("{value:.decimals$} {unit}");
    let result = match (measured, passed) {
        (None, _) => "not measured",
        (_, true) => "pass",
        (_, false) => "FAIL",
    };
    [name.clone(), measured.map(amount).unwrap_or_default(), amount(*limit), result.into()]
}
