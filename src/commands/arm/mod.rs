//! `chanter arm`

mod commission;
mod configure;
mod estop;
mod open;
mod park;
mod reset;
mod status;

use anyhow::Result;

use crate::claim::Claim;
use crate::launch::{ArmArguments, BusAddress, Launch};
use crate::output::Output;
use crate::rig::{Pace, Rig};
use crate::{BadInput, keyboard};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the arm's pose, motors and faults. Moves nothing
    Status(ArmArguments),
    /// Fold the arm slowly, and then turn its motors off
    Park(MoveArguments),
    /// Open the gripper, with the arm holding where it is
    Open(MoveArguments),
    /// Clear faults and modes. The motors go off: THE ARM FALLS unless it is folded or supported
    Reset(reset::Arguments),
    /// The arm's own emergency stop: THE ARM SINKS until it is reset. To hold it up, use `chanter stop`
    Estop(ArmArguments),
    /// Change the gripper range or the collision level that the arm stores
    Configure(configure::Arguments),
    /// Measure the arm's lag, its hold, and what it does when commands stop, by small confirmed moves
    Commission(commission::Arguments),
}

#[derive(clap::Args)]
pub struct MoveArguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Move without asking first
    #[arg(long)]
    yes: bool,
}

pub fn run(command: &Command, output: Output) -> Result<()> {
    match command {
        Command::Status(arguments) => status::run(&arguments.read()?, output),
        Command::Park(arguments) => park::run(arguments, output),
        Command::Open(arguments) => open::run(arguments, output),
        Command::Reset(arguments) => reset::run(arguments, output),
        Command::Estop(arguments) => estop::run(arguments, output),
        Command::Configure(arguments) => configure::run(arguments, output),
        Command::Commission(arguments) => commission::run(arguments, output),
    }
}

/// The rig, with its bus claimed.
fn claimed_rig(launch: &Launch) -> Result<Rig<'_>> {
    let pace = if launch.is_simulated() { Pace::Virtual } else { Pace::Real };
    Ok(Rig::idle(launch, pace, &Claim::take(launch)?.stop))
}

/// Whether the operator is to be asked. Refuses if so and there is none.
fn must_ask(launch: &Launch, yes: bool, otherwise: &str) -> Result<bool, BadInput> {
    let must = launch.arm.bus != BusAddress::Sim && !yes;
    if must { keyboard::require_operator(otherwise).map(|()| true) } else { Ok(false) }
}
