//! Bringing the arm to poses, by a sweep or by the operator's hand.

use chanter_drivers::piper::Piper;
use chanter_runtime::Envelope;
use chanter_runtime::kinematics::Mount;
use chanter_sim::Scene;

use super::observer::{BoardObserver, Placing};
use super::sweep;
use super::views::Views;
use crate::rig::{Pace, Rig};
use crate::{Result, RunFolder, Station};

/// The result lists every camera, in the rig's order. `is_check` refuses a stored calibration that is for another rig.
pub(super) fn collect(
    station: &Station,
    scene: Option<Scene>,
    placings: &[Placing],
    is_manual: bool,
    is_check: bool,
    folder: &RunFolder,
) -> Result<Views> {
    let (observer, collected) = if is_manual {
        let rig = Rig::open(station.launch, scene, Pace::Real, &station.stop);
        let (mut arm, envelope) = rig.connect(true)?;
        let mut observer = BoardObserver::open(&rig, &envelope, is_check)?;
        let collected =
            placings.iter().try_for_each(|placing| by_hand(station, &rig, &mut observer, &mut arm, &envelope, placing));
        (observer, collected)
    } else {
        let (mut session, mut observer) = sweep::open(station, scene, placings, is_check, folder)?;
        let collected = placings.iter().try_for_each(|placing| sweep::run(&mut session, &mut observer, placing));
        (observer, collected)
    };
    station.operator.clear_status();
    if collected.is_err() && observer.views.cameras.values().any(|seen| !seen.views.is_empty()) {
        observer.views.save(folder)?;
        tracing::info!("the views so far are in {}, for `calibrate --from`", folder.path().display());
    }
    collected.map(|()| observer.views)
}

fn by_hand(
    station: &Station,
    rig: &Rig,
    observer: &mut BoardObserver,
    arm: &mut Piper,
    envelope: &Envelope,
    placing: &Placing,
) -> Result<()> {
    placing.put_simulated_board(rig, envelope);
    let place =
        if placing.board_mount == Mount::Base { "Tape the board to the table" } else { "Fix the board to the gripper" };
    station.operator.note(format!("{place}. Move the arm in teach mode, tilting and rolling it widely between views."));
    while observer.fewest_views(placing) < placing.views {
        let question = format!(
            "{} of {} views. With the arm still, Enter takes one; q ends early:",
            observer.fewest_views(placing),
            placing.views
        );
        if station.operator.ask(&question, &station.stop)? == "q" {
            break;
        }
        let measure = || {
            let measured = arm.connection().health(rig.clock())?.measured;
            rig.mirror(measured);
            Ok(measured)
        };
        if let Some(problem) = observer.look(rig, placing, measure)? {
            station.operator.note(format!("Not taken: {problem}."));
        }
    }
    Ok(())
}
