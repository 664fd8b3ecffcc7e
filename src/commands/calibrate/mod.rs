//! `chanter calibrate`

mod check;
mod collect;
mod eyes;
mod views;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chanter_calibration::{CalibratedCamera, Calibration, StoredPose, picture, solve};
use chanter_drivers::sim::Scene;
use chanter_runtime::kinematics::Kinematics;
use serde_json::json;

use self::views::Collection;
use super::index_of;
use crate::attempt::idle_scene;
use crate::claim::Claim;
use crate::launch::{BusAddress, Launch, LaunchArguments};
use crate::output::{Output, RunFolder};
use crate::rig::{Pace, Rig};
use crate::{BadInput, keyboard};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// Only write the board, as a PDF to print at its actual size
    #[arg(long, value_name = "FILE.pdf", conflicts_with_all = ["check", "manual", "from"])]
    board: Option<PathBuf>,

    /// Test the calibration that the launch file names, and say what has moved
    #[arg(long, conflicts_with_all = ["from", "camera"])]
    check: bool,

    /// You move the arm, in teach mode; Chanter only listens
    #[arg(long, conflicts_with = "from")]
    manual: bool,

    /// Solve again from the images that an earlier calibration saved in this folder
    #[arg(long, value_name = "DIR")]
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
    let launch = &arguments.launch.read_offline()?;
    if let Some(path) = &arguments.board {
        let written = File::create_new(path).and_then(|mut file| file.write_all(&launch.board.pdf()));
        written.map_err(|error| BadInput(format!("cannot write {}: {error}. Name a new file", path.display())))?;
        return output
            .print(&json!({"board": path}), format_args!("wrote {}; print it at its actual size", path.display()));
    }
    let folder = RunFolder::choose(arguments.out.as_deref(), "calibration".as_ref())?;
    if let Some(earlier) = &arguments.from {
        let mut collection = Collection::load(earlier)?;
        let chosen = index_of("camera", &arguments.camera, &collection.cameras)?;
        if arguments.camera.is_some() {
            collection.cameras = collection.cameras.drain(chosen..=chosen).collect();
        }
        return finish(launch, &collection, None, &folder, output);
    }

    let chosen = index_of("camera", &arguments.camera, &launch.cameras)?;
    if launch.cameras.is_empty() || arguments.manual && launch.arm.bus == BusAddress::Sim {
        bail!(BadInput("calibrating needs a camera, and --manual needs a real arm. Check the launch file".into()));
    } else if arguments.manual {
        keyboard::require_operator("Run it at the arm, in a terminal")?;
    }
    let scene =
        idle_scene(launch, &launch.conditions[index_of("condition", &arguments.condition, &launch.conditions)?]);
    let pace = if launch.is_simulated() { Pace::Virtual } else { Pace::Real };
    let rig = Rig::open(launch, scene.clone(), pace, &Claim::take(launch)?.stop);
    if arguments.check {
        return check::run(rig, arguments, &folder, output);
    }
    let cameras: Vec<_> =
        (0..launch.cameras.len()).filter(|index| arguments.camera.is_none() || *index == chosen).collect();
    let collection = collect::for_calibration(rig, arguments, &cameras, &folder)?;
    finish(launch, &collection, launch.is_simulated().then_some(&scene), &folder, output)
}

/// Solves each camera and writes the calibration. `truth` is the simulated scene, which knows the answer.
fn finish(
    launch: &Launch,
    collection: &Collection,
    truth: Option<&Scene>,
    folder: &RunFolder,
    output: Output,
) -> Result<()> {
    // First, so that a refusal loses none of the operator's work.
    collection.save(folder)?;
    let kinematics = Kinematics::new(collection.model, collection.joint_zero);
    let mut calibration = Calibration::new(collection.model, collection.joint_zero);
    let stored = launch.calibration.as_ref().map(|stored| &stored.calibration);
    if let Some(stored) =
        stored.filter(|stored| (stored.model, stored.joint_zero) == (collection.model, collection.joint_zero))
    {
        calibration.cameras = stored.cameras.clone();
        calibration.cameras.retain(|name, _| launch.cameras.contains_key(name));
    }

    let (mut text, mut reports) = (String::new(), serde_json::Map::new());
    for (name, seen) in &collection.cameras {
        let solution = solve(&kinematics, seen.mount, seen.pinhole, launch.board, &seen.views).map_err(|problem| {
            anyhow::anyhow!("camera \"{name}\": {problem}. Its images are in {}", folder.path().display())
        })?;
        let sheet = folder.file(&format!("{name}.png"))?;
        picture(&seen.images, &seen.views, &solution)
            .save(&sheet)
            .with_context(|| format!("cannot write {}", sheet.display()))?;

        let (views, held_out_px, pose) =
            (seen.views.len(), solution.held_out_px, StoredPose::from(solution.mount_from_camera));
        let at = pose.translation.map(|metres| metres * 1000.0);
        text += &format!(
            "{name}: at {at:.1?} mm, from {views} views; held-out error {held_out_px:.2} px, shown in {}\n",
            sheet.display()
        );
        let mut report = json!({"mount_from_camera": pose, "views": views, "held_out_px": held_out_px, "joint_error_deg": solution.joint_error_deg});
        let joint_offsets = solution.joint_offsets;
        report["joint_offsets"] = json!(joint_offsets);
        if joint_offsets.iter().any(|offset| offset.to_degrees().abs() > 0.05) {
            let degrees = joint_offsets.map(f64::to_degrees);
            text += &format!(
                "  the joints' zeros are off by {degrees:.2?} degrees; if that is more than 1, reset the arm and calibrate again\n"
            );
        }
        if let Some(truth) = truth.map(|scene| scene.mount_from_camera(seen.mount)) {
            let error = truth.inverse() * solution.mount_from_camera;
            let (millimetres, degrees) =
                (error.translation.vector.norm() * 1000.0, error.rotation.angle().to_degrees());
            text += &format!("  {millimetres:.2} mm and {degrees:.3} degrees from where the simulator has it\n");
            report["truth"] =
                json!({"mount_from_camera": StoredPose::from(truth), "error_mm": millimetres, "error_deg": degrees});
        }
        reports.insert(name.clone(), report);
        let (source, mount, pinhole) = (seen.source.clone(), seen.mount, seen.pinhole);
        calibration.cameras.insert(
            name.clone(),
            CalibratedCamera { source, mount, mount_from_camera: pose, joint_offsets, pinhole, views, held_out_px },
        );
    }
    folder.write_json("calibration.json", &calibration)?;
    let path = folder.path().join("calibration.json");
    let line = format!("calibration = {}", json!(as_seen_from(&launch.path, &path)?));
    output.print(
        &json!({"cameras": reports, "calibration": path}),
        format_args!("{text}To use it, put this at the top of {}:\n{line}", launch.path.display()),
    )
}

/// `file` as a launch file should name it: relative if it is beside or below the launch file.
fn as_seen_from(launch: &Path, file: &Path) -> Result<PathBuf> {
    let (launch, file) = (std::path::absolute(launch)?, std::path::absolute(file)?);
    Ok(launch.parent().and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(&file).into())
}
