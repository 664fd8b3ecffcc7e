//! Parking the arm, and opening its gripper.

use chanter_runtime::JointState;

use crate::rig::{Pace, Rig};
use crate::session::{Confirmation, Intent, SessionOptions, in_degrees, plan};
use crate::{Result, RunFolder, Session, Station};

/// Folds the arm, and turns its motors off. Returns false if it was parked already. `knows_table` says whether the
/// limits came from a launch file.
pub fn park(station: &Station, knows_table: bool) -> Result<bool> {
    const PLACE: &str = "the folded pose";
    const ADVICE: &str = "Pass --yes to park without being asked";
    station.require_confirmer(ADVICE)?;
    if is_parked(station)? {
        return Ok(false);
    }
    let options = SessionOptions {
        // Otherwise a faulty gripper would leave only ways that drop the arm.
        uses_gripper: false,
        confirmation: Confirmation::Question(ADVICE),
        ..SessionOptions::for_moves(RunFolder::choose(None, "park".as_ref())?)
    };
    let mut folded = JointState::default();
    let mut session = Session::open(station, options, |preflight| {
        folded = JointState { joints: preflight.envelope.kinematics.clamp(&folded.joints), ..preflight.pose };
        plan(preflight.envelope, preflight.pose, folded, PLACE)?;
        let table =
            if knows_table { "" } else { " With no launch file, it takes the table to be level with its base." };
        let question = format!(
            "The arm says that it is at {}.\nIt will fold slowly, and then its motors will go off.{table}\n\
             Is that pose right, its way clear, and its gripper empty (`chanter arm open`)?",
            in_degrees(&preflight.measured)
        );
        Ok(Intent { start: None, question })
    })?;
    session.go_to(folded, PLACE)?;
    session.release()?;
    Ok(true)
}

fn is_parked(station: &Station) -> Result<bool> {
    let rig = Rig::open(station.launch, None, Pace::Virtual, &station.stop);
    let health = rig.listen()?.health(rig.clock())?;
    Ok(health.measured.is_folded() && health.motors_on() == 0)
}

/// Opens the gripper, with the arm holding where it is.
pub fn open_gripper(station: &Station) -> Result<()> {
    let options = SessionOptions {
        confirmation: Confirmation::Question("Pass --yes to open the gripper without being asked"),
        ..SessionOptions::for_moves(RunFolder::choose(None, "open".as_ref())?)
    };
    let question =
        "The arm will hold where it is, and its gripper will let go. Are you ready to take what it holds?".into();
    let mut session = Session::open(station, options, |_| Ok(Intent { start: None, question }))?;
    session.go_to(JointState { gripper: station.launch.limits.gripper_range, ..session.held() }, "an open gripper")
}
