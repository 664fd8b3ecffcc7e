//! Bringing the arm to poses, by a sweep or by the operator's hand.

use anyhow::{Context, Result, anyhow, bail};
use chanter_calibration::{Board, Detector, Sweep};
use chanter_drivers::piper::Piper;
use chanter_runtime::kinematics::Mount;
use chanter_runtime::{Approach, Envelope, JointState, Joints, seed};

use super::Arguments;
use super::eyes::{Eyes, Stage};
use super::views::{Collection, Seen};
use crate::audience::NOBODY;
use crate::keyboard;
use crate::launch::BusAddress;
use crate::output::RunFolder;
use crate::rig::{OpenCamera, Rig};
use crate::session::{self, Session};
use crate::terminal::{self, Progress};

/// Wide enough for a mounted board, and too narrow for a finger to be trapped far in, m.
const HANDOVER_OPENING: f64 = 0.02;
pub fn for_calibration(
    mut rig: Rig,
    arguments: &Arguments,
    chosen: &[usize],
    folder: &RunFolder,
) -> Result<Collection> {
    let launch = rig.launch;
    let stages = [Mount::Base, Mount::Flange].map(|board_mount| {
        let cameras = chosen.iter().copied().filter(|camera| launch.cameras[*camera].mount != board_mount).collect();
        Stage { board_mount, cameras, views: arguments.poses.into(), spread: 1.0 }
    });
    let stages: Vec<_> = stages.into_iter().filter(|stage| !stage.cameras.is_empty()).collect();
    let (cameras, arm) = (rig.open_cameras()?, rig.connect()?);
    let mut collection = collect(&rig, cameras, arm, &stages, arguments, folder)?;
    collection.cameras.retain(|name, _| chosen.iter().any(|camera| launch.cameras.get_index_of(name) == Some(*camera)));
    Ok(collection)
}

/// The result lists every camera, in the rig's order.
pub fn collect(
    rig: &Rig,
    cameras: Vec<OpenCamera>,
    (mut arm, envelope): (Piper, Envelope),
    stages: &[Stage],
    arguments: &Arguments,
    folder: &RunFolder,
) -> Result<Collection> {
    let launch = rig.launch;
    let mut used = stages.iter().flat_map(|stage| &stage.cameras).map(|camera| &cameras[*camera]);
    if let Some(open) = used.find(|open| open.device.as_ref().is_some_and(|device| device.distortion != [0.0; 5])) {
        bail!(
            "camera \"{}\" reports lens distortion, which a D435's colour stream does not have and calibration does not model",
            open.name
        );
    }
    let seen = cameras.iter().zip(launch.cameras.values()).map(|(open, setup)| {
        (
            open.name.clone(),
            Seen {
                source: setup.source_name(),
                mount: setup.mount,
                pinhole: open.pinhole,
                views: Vec::new(),
                images: Vec::new(),
                missed: None,
            },
        )
    });
    let collection = Collection::new(launch.arm.model, envelope.kinematics.joint_zero(), seen.collect());
    let mut eyes = Eyes { rig, cameras, detector: Detector::default(), collection };
    let collected = match arguments.manual {
        true => stages.iter().try_for_each(|stage| by_hand(&mut eyes, &mut arm, &envelope, stage)),
        false => sweep_all(&mut eyes, (arm, envelope), stages, arguments, folder),
    };
    if collected.is_err() && eyes.collection.cameras.values().any(|seen| !seen.views.is_empty()) {
        eyes.collection.save(folder)?;
        tracing::info!("the views so far are in {}, for `calibrate --from`", folder.path().display());
    }
    collected.map(|()| eyes.collection)
}

fn sweep_all(
    eyes: &mut Eyes,
    (mut arm, envelope): (Piper, Envelope),
    stages: &[Stage],
    arguments: &Arguments,
    folder: &RunFolder,
) -> Result<()> {
    let (rig, launch) = (eyes.rig, eyes.rig.launch);
    let pose = session::survey(rig, &mut arm, &envelope)?;
    let is_real = launch.arm.bus != BusAddress::Sim;
    let hands_over = stages.iter().any(|stage| stage.board_mount == Mount::Flange);
    if is_real && (hands_over || !arguments.yes) {
        keyboard::require_operator(
            "Run it at the arm, in a terminal; --yes is enough only while the board stays on the table",
        )?;
    }
    let centres = stages.iter().map(|stage| {
        sweep(&envelope, launch.board, stage)
            .centre()
            .context("[limits] leave no room for the sweep. Widen them, or use --manual")
    });
    let centres = centres.collect::<Result<Vec<_>>>()?;
    session::plan(&envelope, pose, JointState { joints: centres[0], ..pose }, "the sweep")?;
    if is_real && !arguments.yes {
        let table = match stages[0].board_mount {
            Mount::Base => {
                "Lay the board on the table, 32 cm ahead of the base with its long side across the arm, and tape it down"
            }
            Mount::Flange => "Have the board at hand",
        };
        let now = session::in_degrees(&pose);
        keyboard::confirm(
            &format!(
                "The arm says that it is at {now}.\n{table}. The arm will sweep above the table; any key stops it.\nIs all else cleared away?"
            ),
            &rig.stop,
        )?;
    }
    let mut session = Session::enable(rig, (arm, envelope), Vec::new(), &NOBODY, folder)?;
    for (stage, centre) in stages.iter().zip(centres) {
        by_sweep(eyes, &mut session, stage, centre)?;
    }
    Ok(())
}

/// Never by a detour: only the straight way has been checked for a board in the gripper.
fn go_straight(session: &mut Session, joints: Joints) -> Result<()> {
    let from = session.station.held();
    let straight = Approach::through(session.station.envelope(), &[from, JointState { joints, ..from }]);
    session.follow(straight.map_err(|obstacle| anyhow!("the sweep cannot go on: {obstacle}. Check [limits]"))?)
}

fn sweep<'a>(envelope: &'a Envelope, board: Board, stage: &Stage) -> Sweep<'a> {
    Sweep { envelope, board, board_mount: stage.board_mount }
}

fn by_sweep(eyes: &mut Eyes, session: &mut Session, stage: &Stage, centre: Joints) -> Result<()> {
    let rig = eyes.rig;
    let grip = |session: &mut Session, gripper| session.go_to(JointState { joints: centre, gripper }, "the sweep");
    if stage.board_mount == Mount::Base {
        grip(session, session.station.held().gripper)?;
        return visit(eyes, session, stage, centre);
    }

    // Hands are near the arm, so each of these takes a key whatever the flags say.
    let hand = |request: &str| {
        if rig.launch.arm.bus == BusAddress::Sim { Ok(String::new()) } else { keyboard::ask(request, &rig.stop) }
    };
    hand("The gripper must be empty; if it is not, press Ctrl-C and run `chanter arm open`. Enter moves the arm:")?;
    let mut hold_and_sweep = || {
        loop {
            grip(session, HANDOVER_OPENING)?;
            hand(
                "Hold the board between the fingers by the middle of a long edge, printed side up. Enter closes the gripper:",
            )?;
            grip(session, 0.0)?;
            if hand("Let go and stand clear. Enter starts the sweep; o and Enter opens the gripper again:")?.is_empty()
            {
                break;
            }
        }
        visit(eyes, session, stage, centre)?;
        hand("Take hold of the board. Enter opens the gripper:")?;
        grip(session, HANDOVER_OPENING)
    };
    hold_and_sweep().map_err(|error| {
        anyhow!("{error:#}\nIf the gripper has the board, take it back with `chanter arm open` before parking")
    })
}

/// Looks at the board from each pose of the sweep. An arm that holds it ends where it began, at `centre`.
fn visit(eyes: &mut Eyes, session: &mut Session, stage: &Stage, centre: Joints) -> Result<()> {
    let (rig, envelope) = (eyes.rig, session.station.envelope().clone());
    let (sweep, is_held) = (sweep(&envelope, rig.launch.board, stage), stage.board_mount == Mount::Flange);
    eyes.put_simulated_board(&sweep);
    let mut progress = Progress::new(Some(stage.views as u64));
    // Further rounds make up for poses from which the board could not be seen.
    for round in 0..3 {
        let missing = stage.views.saturating_sub(eyes.fewest_views(stage));
        for joints in sweep.poses(&centre, missing, stage.spread, seed::derive(rig.launch.plan.seed, "sweep", round)) {
            go_straight(session, joints)?;
            // The last of its creep is too slow to tell from noise, but would bias every view the same way.
            rig.clock().sleep(rig.launch.limits.lag * 3);
            eyes.look(stage, || Ok(session.station.measure(rig.clock())?))?;
            let count = eyes.fewest_views(stage);
            progress.show(count as u64, format!("{count} of {} views; any key holds the arm", stage.views));
        }
        if is_held || eyes.fewest_views(stage) < stage.views {
            go_straight(session, centre)?;
        }
        if !(1..stage.views).contains(&eyes.fewest_views(stage)) {
            break;
        }
    }
    Ok(())
}

fn by_hand(eyes: &mut Eyes, arm: &mut Piper, envelope: &Envelope, stage: &Stage) -> Result<()> {
    let rig = eyes.rig;
    eyes.put_simulated_board(&sweep(envelope, rig.launch.board, stage));
    let place =
        if stage.board_mount == Mount::Base { "Tape the board to the table" } else { "Fix the board to the gripper" };
    terminal::say(format_args!("{place}. Move the arm in teach mode, tilting and rolling it widely between views."));
    while eyes.fewest_views(stage) < stage.views {
        let prompt = format!(
            "{} of {} views. With the arm still, Enter takes one; q ends early:",
            eyes.fewest_views(stage),
            stage.views
        );
        if keyboard::ask(&prompt, &rig.stop)? == "q" {
            break;
        }
        let measure = || {
            Ok(arm.connection().health(rig.clock()).inspect(|health| rig.tap.measured.put(health.measured))?.measured)
        };
        if let Some(problem) = eyes.look(stage, measure)? {
            terminal::say(format_args!("Not taken: {problem}."));
        }
    }
    Ok(())
}
