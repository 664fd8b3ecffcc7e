//! `chanter arm configure`

use anyhow::{Result, bail};
use serde_json::json;

use crate::launch::ArmArguments;
use crate::output::Output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("setting").required(true).multiple(true))]
pub struct Arguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// The gripper that is fitted: 70 or 100
    #[arg(long, group = "setting", value_parser = |text: &str| text.parse().ok().filter(|range| [70u8, 100].contains(range)).ok_or("use 70 or 100"))]
    gripper_range_mm: Option<u8>,

    /// For every joint: 0 is off, and 1 to 8 are rising thresholds. A collision may drop the arm
    #[arg(long, group = "setting", value_parser = clap::value_parser!(u8).range(0..=8))]
    collision_level: Option<u8>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.arm.read()?;
    let mut rig = super::claimed_rig(launch)?;
    let mut connection = rig.listen()?;
    connection.configure(rig.clock(), arguments.gripper_range_mm, arguments.collision_level)?;

    let identity = connection.identify(rig.clock())?;
    let (range, levels) = (identity.gripper.range_mm, identity.collision_levels);
    let now = format!("the gripper range is {range} mm, and the collision levels are {levels:?}");
    if arguments.gripper_range_mm.is_some_and(|asked| asked != range)
        || arguments.collision_level.is_some_and(|asked| levels != [asked; 6])
    {
        bail!("the arm did not take the setting: {now}. Park it, power-cycle it, and try again");
    }
    output.print(&json!({"gripper_range_mm": range, "collision_levels": levels}), now)
}
