//! `chanter arm reset`

use anyhow::{Result, bail};
use serde_json::json;

use crate::launch::ArmArguments;
use crate::output::Output;
use crate::{BadInput, keyboard};

/// How far a reading may change across a reset by settling alone, in degrees, if the arm is folded and if it is not.
const SETTLING_DEG: [f64; 2] = [3.0, 8.0];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Reset a folded arm without asking first
    #[arg(long)]
    yes: bool,

    /// With --yes: the arm is not folded, but something is holding it up
    #[arg(long, requires = "yes")]
    supported: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.arm.read()?;
    let must_ask = super::must_ask(launch, arguments.yes, "Pass --yes to reset without being asked")?;
    let mut rig = super::claimed_rig(launch)?;
    let mut connection = rig.listen()?;
    let is_folded = connection.health(rig.clock())?.measured.is_folded();
    match (must_ask, is_folded) {
        (true, true) => {
            keyboard::confirm("A reset turns the motors off. The arm says that it is folded; is it?", &rig.stop)?
        }
        (true, false) => {
            keyboard::confirm("The arm is NOT folded, and a reset makes it FALL. Is someone holding it up?", &rig.stop)?
        }
        (false, false) if !arguments.supported => {
            bail!(BadInput("the arm is not folded, and a reset would drop it. Park it first; or hold it up and pass --yes --supported".into()))
        }
        (false, _) => {}
    }

    let [before, after] = connection.reset(rig.clock())?;
    let changes =
        (1..).zip(before.joints.iter().zip(after.joints).map(|(before, after)| (after - before).to_degrees()));
    let slipped: Vec<(usize, f64)> =
        changes.filter(|(_, change)| change.abs() > SETTLING_DEG[usize::from(!is_folded)]).collect();
    let mut text = "the arm is reset, with its motors off".to_owned();
    for (joint, change) in &slipped {
        text += &format!(
            "\njoint {joint}'s reading changed by {change:.1} degrees. Unless it moved that far, its zero had slipped: \
             distrust what was recorded since its last overload, and run `chanter calibrate --check`"
        );
    }
    let slipped: Vec<_> = slipped.iter().map(|(joint, degrees)| json!({"joint": joint, "degrees": degrees})).collect();
    output.print(&json!({"reset": true, "slipped": slipped}), text)
}
