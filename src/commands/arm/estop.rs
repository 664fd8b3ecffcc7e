//! `chanter arm estop`

use anyhow::{Context, Result};
use chanter_drivers::piper::emergency_stop;
use chanter_runtime::Stop;
use serde_json::json;

use crate::claim;
use crate::launch::{ArmArguments, BusAddress};
use crate::output::Output;
use crate::rig::{Pace, Rig};

pub fn run(arguments: &ArmArguments, output: Output) -> Result<()> {
    send(arguments).context("THE EMERGENCY STOP WAS NOT SENT; use the power switch")?;
    let next = "the emergency stop was sent, and the arm sinks. Support it, and then run `chanter arm reset`";
    output.print(&json!({"sent": true}), next)
}

/// Asks nothing, and waits for nothing that it can do without.
fn send(arguments: &ArmArguments) -> Result<()> {
    let launch = &arguments.read_bus()?;
    // A serial port has to be given up first, by a Chanter that meanwhile holds the arm.
    if matches!(launch.arm.bus, BusAddress::Slcan(_)) {
        claim::stop_holders(Some(launch))?;
    }
    let mut rig = Rig::idle(launch, Pace::Real, &Stop::default());
    Ok(emergency_stop(rig.open_bus()?.as_mut(), rig.clock())?)
}
