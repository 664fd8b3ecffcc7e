//! Bringing the arm to poses, by a sweep or by the operator's hand, and looking at the board from each.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use chanter_calibration::{Board, Detector, Sweep};
use chanter_drivers::piper::Piper;
use chanter_drivers::sim::{MountedPlacard, Placard};
use chanter_runtime::kinematics::{Mount, Pose};
use chanter_runtime::{Approach, Envelope, Frame, JointState, Joints, seed};

use super::Arguments;
use super::views::{Collection, Seen};
use crate::keyboard;
use crate::launch::BusAddress;
use crate::output::RunFolder;
use crate::rig::{OpenCamera, Rig};
use crate::session::{self, Session};
use crate::terminal::{self, Progress};

/// Wide enough for a mounted board, and too narrow for a finger to be trapped far in, m.
const HANDOVER_OPENING: f64 = 0.02;
/// A frame arrives up to this long after it was exposed.
const FRAME_DELAY: Duration = Duration::from_millis(120);
/// Time for a camera to reconnect.
const FRAME_WAIT: Duration = Duration::from_secs(15);
/// An arm that moves less than this while an image is taken is still, rad.
const STILL: f64 = 0.0005;
/// An arm gives a little under its weight each time it is told to hold.
const SETTLING_TRIES: usize = 8;

/// One placing of the board, and the cameras that look at it there.
pub struct Stage {
    pub board_mount: Mount,
    pub cameras: Vec<usize>,
    /// For each camera that is not on the board's own mount.
    pub views: usize,
    /// From 0 to 1.
    pub spread: f64,
}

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
    if arguments.manual {
        stages.iter().try_for_each(|stage| eyes.by_hand(&mut arm, &envelope, stage))?;
        return Ok(eyes.collection);
    }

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
    let mut session = Session::enable(rig, (arm, envelope), Vec::new(), None, folder)?;
    for (stage, centre) in stages.iter().zip(centres) {
        eyes.by_sweep(&mut session, stage, centre)?;
    }
    Ok(eyes.collection)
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

struct Eyes<'a> {
    rig: &'a Rig<'a>,
    cameras: Vec<OpenCamera>,
    detector: Detector,
    collection: Collection,
}

impl Eyes<'_> {
    fn by_sweep(&mut self, session: &mut Session, stage: &Stage, centre: Joints) -> Result<()> {
        let (rig, envelope) = (self.rig, session.station.envelope().clone());
        let (sweep, is_held) = (sweep(&envelope, rig.launch.board, stage), stage.board_mount == Mount::Flange);
        // Hands are near the arm, so each of these takes a key whatever the flags say.
        let hand = |request: &str| {
            if rig.launch.arm.bus == BusAddress::Sim { Ok(()) } else { keyboard::ask(request, &rig.stop).map(drop) }
        };
        let grip = |session: &mut Session, gripper| session.go_to(JointState { joints: centre, gripper }, "the sweep");

        grip(session, if is_held { HANDOVER_OPENING } else { session.station.held().gripper })?;
        if is_held {
            hand(
                "Hold the board between the fingers by the middle of a long edge, printed side up. Enter closes the gripper:",
            )?;
            grip(session, 0.0)?;
            hand("Let go and stand clear. Enter starts the sweep:")?;
        }
        self.put_simulated_board(&sweep);
        let mut progress = Progress::new(Some(stage.views as u64));
        // Further rounds make up for poses from which the board could not be seen.
        for round in 0..3 {
            let missing = stage.views.saturating_sub(self.fewest_views(stage));
            for joints in
                sweep.poses(&centre, missing, stage.spread, seed::derive(rig.launch.plan.seed, "sweep", round))
            {
                go_straight(session, joints)?;
                // The last of its creep is too slow to tell from noise, but would bias every view the same way.
                rig.clock().sleep(rig.launch.limits.lag * 3);
                self.look(stage, || Ok(session.station.measure(rig.clock())?))?;
                let count = self.fewest_views(stage);
                progress.show(count as u64, format!("{count} of {} views; any key holds the arm", stage.views));
            }
            if is_held || self.fewest_views(stage) < stage.views {
                go_straight(session, centre)?;
            }
            if !(1..stage.views).contains(&self.fewest_views(stage)) {
                break;
            }
        }
        drop(progress);
        if is_held {
            hand("Take hold of the board. Enter opens the gripper:")?;
            grip(session, HANDOVER_OPENING)?;
        }
        Ok(())
    }

    fn by_hand(&mut self, arm: &mut Piper, envelope: &Envelope, stage: &Stage) -> Result<()> {
        let rig = self.rig;
        self.put_simulated_board(&sweep(envelope, rig.launch.board, stage));
        let place = if stage.board_mount == Mount::Base {
            "Tape the board to the table"
        } else {
            "Fix the board to the gripper"
        };
        terminal::say(format_args!(
            "{place}. Move the arm in teach mode, tilting and rolling it widely between views."
        ));
        while self.fewest_views(stage) < stage.views {
            let prompt = format!(
                "{} of {} views. With the arm still, Enter takes one; q ends early:",
                self.fewest_views(stage),
                stage.views
            );
            if keyboard::ask(&prompt, &rig.stop)? == "q" {
                break;
            }
            let measure = || {
                Ok(arm
                    .connection()
                    .health(rig.clock())
                    .inspect(|health| rig.tap.measured.put(health.measured))?
                    .measured)
            };
            if let Some(problem) = self.look(stage, measure)? {
                terminal::say(format_args!("Not taken: {problem}."));
            }
        }
        Ok(())
    }

    fn fewest_views(&self, stage: &Stage) -> usize {
        let moving = stage
            .cameras
            .iter()
            .map(|camera| &self.collection.cameras[*camera])
            .filter(|seen| seen.mount != stage.board_mount);
        moving.map(|seen| seen.views.len()).min().unwrap_or(stage.views)
    }

    /// Takes a view with each of the stage's cameras, or says why one was not taken.
    fn look(&mut self, stage: &Stage, mut measure: impl FnMut() -> Result<JointState>) -> Result<Option<String>> {
        let mut before = measure()?;
        let mut tries = (0..SETTLING_TRIES).map(|_| {
            self.rig.clock().sleep(FRAME_DELAY);
            let frames = stage.cameras.iter().map(|camera| self.next_frame(*camera)).collect::<Result<Vec<_>>>()?;
            let after = measure()?;
            anyhow::Ok((std::mem::replace(&mut before, after).distance(&after) <= STILL).then_some((after, frames)))
        });
        let Some((after, frames)) = tries.find_map(Result::transpose).transpose()? else {
            return Ok(Some("the arm was moving".into()));
        };
        let mut problem = None;
        for (camera, frame) in stage.cameras.iter().zip(frames) {
            if !self.collection.cameras[*camera].add(&self.detector, after.joints, &frame.image) {
                problem = Some(format!("camera \"{}\" does not see enough of the board", self.cameras[*camera].name));
            }
        }
        Ok(problem)
    }

    fn next_frame(&mut self, camera: usize) -> Result<Arc<Frame>> {
        let (clock, open) = (self.rig.clock(), &mut self.cameras[camera]);
        let asked = clock.now();
        while clock.now().since(asked) < FRAME_WAIT && !self.rig.stop.is_requested() {
            let frame = open.camera.newest(clock.now());
            if frame.captured >= asked {
                return Ok(frame);
            }
            clock.sleep(FRAME_DELAY / 20);
        }
        bail!("camera \"{}\" gave no new frame; the arm is holding. Check its cable", open.name)
    }

    /// For simulated cameras: a little off where the instructions ask, as a person would put it.
    fn put_simulated_board(&self, sweep: &Sweep) {
        let (cell, margin) = (sweep.board.cell_size(), Board::MARGIN_CELLS as f64 * sweep.board.cell_size());
        let askew = Pose::new([0.006 - margin, -0.004 - margin, 0.0].into(), [0.0, 0.0, 0.03].into());
        let placard = Arc::new(Placard::new(&Board::cells(), cell));
        self.rig.simulation.put_placard(Some(MountedPlacard {
            placard,
            mount: sweep.board_mount,
            mount_from_placard: sweep.mount_from_board() * askew,
        }));
    }
}
