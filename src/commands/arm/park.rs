//! `chanter arm park`

use anyhow::Result;
use chanter_drivers::piper::Piper;
use chanter_runtime::JointState;
use serde_json::json;

use super::MoveArguments;
use crate::audience::NOBODY;
use crate::keyboard;
use crate::output::{Output, RunFolder};
use crate::session::{self, Session};

pub fn run(arguments: &MoveArguments, output: Output) -> Result<()> {
    const PLACE: &str = "the folded pose";
    let launch = &arguments.arm.read()?;
    let must_ask = super::must_ask(launch, arguments.yes, "Pass --yes to park without being asked")?;
    let mut rig = super::claimed_rig(launch)?;
    // Otherwise a faulty gripper would leave only ways that drop the arm.
    let (mut arm, envelope) = rig.connect_as(Piper::leave_gripper_alone)?;
    let health = arm.connection().health(rig.clock())?;
    if health.measured.is_folded() && health.motors_on() == 0 {
        return output
            .print(&json!({"parked": true, "moved": false}), "the arm is already folded, with its motors off");
    }

    let pose = session::survey(&rig, &mut arm, &envelope)?;
    let folded = JointState { joints: envelope.kinematics.clamp(&Default::default()), ..pose };
    session::plan(&envelope, pose, folded, PLACE)?;
    if must_ask {
        let limits = if arguments.arm.has_file() {
            ""
        } else {
            " With no launch file, it takes the table to be level with its base."
        };
        let question = format!(
            "The arm says that it is at {}.\nIt will fold slowly, and then its motors will go off.{limits}\n\
             Is that pose right, its way clear, and its gripper empty (`chanter arm open`)?",
            session::in_degrees(&pose)
        );
        keyboard::confirm(&question, &rig.stop)?;
    }
    let folder = RunFolder::choose(None, "park".as_ref())?;
    let mut session = Session::enable(&rig, (arm, envelope), Vec::new(), &NOBODY, &folder)?;
    session.go_to(folded, PLACE)?;
    session.station.release(rig.clock())?;
    output.print(&json!({"parked": true, "moved": true}), "the arm is folded, with its motors off")
}
