//! `chanter calibrate --check`

use anyhow::{Result, anyhow, bail};
use chanter_calibration::{Finding, check};
use chanter_runtime::kinematics::Mount;
use serde_json::json;

use super::Arguments;
use super::collect::collect;
use super::eyes::Stage;
use crate::BadInput;
use crate::output::{Output, RunFolder};
use crate::rig::Rig;

/// Enough, and varied enough, to tell one joint from another; few enough to take seconds.
const VIEWS: usize = 4;
const SPREAD: f64 = 0.7;

pub fn run(mut rig: Rig, arguments: &Arguments, folder: &RunFolder, output: Output) -> Result<()> {
    let launch = rig.launch;
    let stored = launch.calibration.iter().flat_map(|stored| &stored.calibration.cameras);
    let stored: Vec<_> =
        stored.filter_map(|(name, camera)| Some((launch.cameras.get_index_of(name)?, name, camera))).collect();
    if stored.is_empty() {
        bail!(BadInput("the launch file names no calibration of its cameras. Run `chanter calibrate`, and add the line that it prints".into()));
    }
    // With a wrist camera the board can stay on the table, where a fixed camera sees it too.
    let board_mount =
        if stored.iter().any(|(.., camera)| camera.mount == Mount::Flange) { Mount::Base } else { Mount::Flange };
    let stage =
        Stage { board_mount, cameras: stored.iter().map(|(index, ..)| *index).collect(), views: VIEWS, spread: SPREAD };
    let (cameras, (arm, envelope)) = (rig.open_cameras()?, rig.connect()?);
    rig.check_calibration(&envelope, &cameras)?;
    let collection = collect(&rig, cameras, (arm, envelope.clone()), &[stage], arguments, folder)?;

    let views: Vec<_> = stored
        .iter()
        .map(|(index, name, camera)| (name.as_str(), *camera, collection.cameras[*index].views.clone()))
        .collect();
    let (finding, errors) =
        check(&envelope.kinematics, launch.board, board_mount, &views).map_err(|problem| anyhow!(problem))?;
    let lines = stored.iter().zip(&errors).map(|((_, name, camera), error)| {
        format!("{name}: {error:.2} px now, {:.2} px when calibrated\n", camera.held_out_px)
    });
    let mut report = json!(finding);
    report["error_px"] =
        stored.iter().zip(&errors).map(|((_, name, _), error)| (name.to_string(), json!(error))).collect();
    output.print(
        &report,
        lines.collect::<String>() + if finding == Finding::Unchanged { "the calibration holds" } else { "" },
    )?;

    let again = format!("`chanter calibrate {}", launch.path.display());
    match finding {
        Finding::Unchanged => Ok(()),
        Finding::ZeroSlipped { joint, degrees } => {
            bail!(
                "joint {joint} is {degrees:.1} degrees from where it reads, so its zero has slipped. Park the arm, run `chanter arm reset`, and check again"
            )
        }
        Finding::CameraMoved { camera, millimetres, degrees } => {
            bail!(
                "camera \"{camera}\" has moved by about {millimetres:.0} mm and {degrees:.1} degrees. Put it back, or run {again} --camera {camera}`"
            )
        }
        Finding::Unexplained => bail!(
            "the calibration no longer holds, and no one camera or joint explains why. Reset the arm, and run {again}`"
        ),
    }
}
