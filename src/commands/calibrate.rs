//! `chanter calibrate`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chanter_input::BadInput;
use chanter_runtime::Pinhole;
use chanter_station::Launch;
use chanter_station::calibrate::{self, CalibrationOptions, CalibrationResult, CheckResult, Finding, IntrinsicsOrigin};
use chanter_station::rig::Pace;
use serde_json::json;

use crate::flags::{LaunchArguments, Rehearsal, moving_station};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    #[command(flatten)]
    rehearsal: Rehearsal,

    /// Only write the board, as a PDF to print at its actual size
    #[arg(long, value_name = "FILE.pdf", conflicts_with_all = ["check", "manual", "from"])]
    board: Option<PathBuf>,

    /// Test the calibration that the launch file names, and say what has moved
    #[arg(long, conflicts_with_all = ["from", "camera"])]
    check: bool,

    /// You move the arm, in teach mode; Chanter only listens
    #[arg(long, conflicts_with_all = ["from", "rehearse"])]
    manual: bool,

    /// Solve again from the images that an earlier calibration saved in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "rehearse")]
    from: Option<PathBuf>,

    /// Only this camera; the others are kept from the stored calibration
    #[arg(long, value_name = "NAME")]
    camera: Option<String>,

    /// For each camera
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(8..=200))]
    poses: u16,

    /// In simulation [default: the file's first]
    #[arg(long, value_name = "NAME")]
    condition: Option<String>,

    /// A new folder for the calibration, its images and its pictures [default: runs/calibration-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Move a real arm without asking first. Handing it the board always needs a key
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.rehearsal.apply(arguments.launch.read()?);
    if let Some(path) = &arguments.board {
        let written = File::create_new(path).and_then(|mut file| file.write_all(&calibrate::board_pdf(launch)));
        written.map_err(|error| BadInput(format!("cannot write {}: {error}. Name a new file", path.display())))?;
        return output
            .print(&json!({"board": path}), format_args!("wrote {}; print it at its actual size", path.display()));
    }
    let options = &CalibrationOptions {
        manual: arguments.manual,
        camera: arguments.camera.as_deref(),
        poses: arguments.poses.into(),
        condition: arguments.condition.as_deref(),
        out: arguments.out.as_deref(),
    };
    if let Some(earlier) = &arguments.from {
        return print_calibration(launch, calibrate::solve_again(launch, earlier, options)?, output);
    }
    let station = &moving_station(launch, Pace::Virtual, arguments.yes)?;
    if arguments.check {
        print_check(launch, calibrate::check(station, options)?, output)
    } else {
        print_calibration(launch, calibrate::calibrate(station, options)?, output)
    }
}

fn print_calibration(launch: &Launch, result: CalibrationResult, output: Output) -> Result<()> {
    let mut text = String::new();
    for (name, camera) in &result.cameras {
        let at = camera.mount_from_camera.translation.map(|metres| metres * 1000.0);
        text += &format!(
            "{name}: at {at:.1?} mm, from {} views; held-out error {:.2} px, shown in {}\n",
            camera.views,
            camera.held_out_px,
            camera.picture.display()
        );
        if camera.intrinsics != IntrinsicsOrigin::Reported {
            let cause = if camera.intrinsics == IntrinsicsOrigin::Refined { "refined" } else { "estimated" };
            let Pinhole { fx, fy, cx, cy, .. } = camera.pinhole;
            text += &format!(
                "  its intrinsics were {cause}: focal lengths {fx:.1} and {fy:.1} px, centre ({cx:.1}, {cy:.1}), distortion {:.4?}\n",
                camera.distortion
            );
        }
        let degrees = camera.joint_offsets.map(f64::to_degrees);
        if degrees.iter().any(|offset| offset.abs() > 0.05) {
            text += &format!("  the joints' zeros are off by {degrees:.2?} degrees\n");
        }
        if let Some(truth) = &camera.truth {
            text += &format!(
                "  {:.2} mm and {:.3} degrees from where the simulator has it\n",
                truth.error_mm, truth.error_deg
            );
        }
    }
    let line = format!("calibration = {}", json!(as_seen_from(&launch.path, &result.calibration)?));
    let purpose = match result.refusal {
        Some(_) => "Nothing stops the arm from moving with this slip until the launch file names this calibration. So",
        None => "To use it,",
    };
    let next_step = if launch.is_rehearsal() {
        format!("To rehearse a check of it, add --check --set calibration={}", result.calibration.display())
    } else {
        format!("{purpose} put this at the top of {}:\n{line}", launch.path.display())
    };
    output.print(&result, text + &next_step)?;
    result.refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

fn print_check(launch: &Launch, CheckResult { finding, cameras }: CheckResult, output: Output) -> Result<()> {
    let lines = cameras
        .iter()
        .map(|(name, error)| format!("{name}: {:.2} px now, {:.2} px when calibrated\n", error.now_px, error.then_px));
    let mut report = json!(finding);
    report["error_px"] = cameras.iter().map(|(name, error)| (name, error.now_px)).collect();
    output.print(
        &report,
        lines.collect::<String>() + if finding == Finding::Unchanged { "the calibration holds" } else { "" },
    )?;

    let again = format!("chanter calibrate {}", launch.path.display());
    match finding {
        Finding::Unchanged => Ok(()),
        Finding::ZeroSlipped { joint, degrees } => bail!(
            "joint {joint} is {degrees:.1} degrees from where it reads, so its zero has slipped. Park the arm, run `chanter arm reset`, and check again"
        ),
        Finding::CameraMoved { camera, millimetres, degrees } => bail!(
            "camera \"{camera}\" has moved by about {millimetres:.0} mm and {degrees:.1} degrees. Put it back, or run `{again} --camera {camera}`"
        ),
        Finding::MadeWithSlip => bail!(
            "the calibration was made while a joint's zero had slipped, and the arm has changed since, as a reset would make it. Run `{again}`"
        ),
        Finding::Unexplained => bail!(
            "the calibration no longer holds, and no one camera or joint explains why. Reset the arm, and run `{again}`"
        ),
    }
}

/// `file` as a launch file should name it: relative if it is beside or below the launch file.
fn as_seen_from(launch: &Path, file: &Path) -> Result<PathBuf> {
    let launch = std::path::absolute(launch)?;
    let file = std::path::absolute(file)?;
    Ok(launch.parent().and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(&file).into())
}
