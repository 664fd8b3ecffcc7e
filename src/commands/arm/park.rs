//! `chanter arm park`

use anyhow::Result;
use chanter_runtime::JointState;
use serde_json::json;

use crate::keyboard;
use crate::launch::ArmArguments;
use crate::output::{Output, RunFolder};
use crate::session::{self, Session};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Move without asking first
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    const PLACE: &str = "the folded pose";
    let launch = &arguments.arm.read()?;
    let must_ask = super::must_ask(launch, arguments.yes, "Pass --yes to park without being asked")?;
    let mut rig = super::claimed_rig(launch)?;
    let (mut arm, envelope) = rig.connect()?;
    let health = arm.connection().health(rig.clock())?;
    if health.measured.is_folded() && health.motors_on() == 0 {
        return output
            .print(&json!({"parked": true, "moved": false}), "the arm is already folded, with its motors off");
    }

    let pose = session::survey(&rig, &mut arm, &envelope)?;
    let folded = |gripper| JointState { joints: envelope.kinematics.clamp(&Default::default()), gripper };
    session::plan(&envelope, pose, folded(pose.gripper), PLACE)?;
    if must_ask {
        let now = session::in_degrees(&pose);
        let plan = "It will fold slowly, and then its motors will go off and its gripper may let go";
        keyboard::confirm(
            &format!("The arm says that it is at {now}.\n{plan}.\nIs that pose right, and its way clear?"),
            &rig.stop,
        )?;
    }
    let folder = RunFolder::choose(None, "park".as_ref())?;
    let mut session = Session::enable(&rig, (arm, envelope.clone()), Vec::new(), None, &folder)?;
    // The opening that is being commanded, which keeps a grip.
    session.go_to(folded(session.station.held().gripper), PLACE)?;
    session.station.release(rig.clock())?;
    output.print(&json!({"parked": true, "moved": true}), "the arm is folded, with its motors off")
}
