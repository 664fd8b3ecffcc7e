//! `chanter arm open`

use anyhow::Result;
use chanter_runtime::JointState;
use serde_json::json;

use super::MoveArguments;
use crate::audience::NOBODY;
use crate::keyboard;
use crate::output::{Output, RunFolder};
use crate::session::{self, Session};

pub fn run(arguments: &MoveArguments, output: Output) -> Result<()> {
    let launch = &arguments.arm.read()?;
    let must_ask = super::must_ask(launch, arguments.yes, "Pass --yes to open the gripper without being asked")?;
    let mut rig = super::claimed_rig(launch)?;
    let (mut arm, envelope) = rig.connect()?;
    session::survey(&rig, &mut arm, &envelope)?;
    if must_ask {
        keyboard::confirm(
            "The arm will hold where it is, and its gripper will let go. Are you ready to take what it holds?",
            &rig.stop,
        )?;
    }
    let folder = RunFolder::choose(None, "open".as_ref())?;
    let mut session = Session::enable(&rig, (arm, envelope), Vec::new(), &NOBODY, &folder)?;
    session.go_to(JointState { gripper: launch.limits.gripper_range, ..session.station.held() }, "an open gripper")?;
    output.print(&json!({"opened": true}), "the gripper is open, and the arm is holding")
}
