//! Moving the arm through the poses from which the board is looked at.

use chanter_runtime::kinematics::Mount;
use chanter_runtime::{Approach, Envelope, JointState, Joints, seed};
use chanter_sim::Scene;

use super::observer::{BoardObserver, Placing};
use crate::launch::BusAddress;
use crate::operator::{self, Status};
use crate::session::{Confirmation, Intent, SessionOptions, in_degrees, plan};
use crate::{Error, Launch, Result, RunFolder, Session, Station};

/// Wide enough for a mounted board, and too narrow for a finger to be trapped far in, m.
const HANDOVER_OPENING: f64 = 0.02;
/// Further rounds make up for poses from which the board could not be seen.
const ROUNDS: u64 = 3;
const PLACE: &str = "the sweep";

/// The cameras are read between moves, and not by the loop, so that one has time to reconnect.
pub(super) fn open<'a>(
    station: &'a Station<'a>,
    scene: Option<Scene>,
    placings: &[Placing],
    is_check: bool,
    folder: &RunFolder,
) -> Result<(Session<'a>, BoardObserver)> {
    const ADVICE: &str = "Run it at the arm, in a terminal; --yes is enough only while the board stays on the table";
    let launch = station.launch;
    if launch.arm.bus != BusAddress::Sim && placings.iter().any(|placing| placing.board_mount == Mount::Flange) {
        operator::require(station.operator, ADVICE)?;
    }
    let options = SessionOptions {
        scene,
        is_calibrating: true,
        confirmation: Confirmation::Question(ADVICE),
        ..SessionOptions::for_moves(folder.clone())
    };
    let mut observer = None;
    let session = Session::open(station, options, |preflight| {
        observer = Some(BoardObserver::open(preflight.rig, preflight.envelope, is_check)?);
        let centres =
            placings.iter().map(|placing| centre(launch, preflight.envelope, placing)).collect::<Result<Vec<_>>>()?;
        plan(preflight.envelope, preflight.pose, JointState { joints: centres[0], ..preflight.pose }, PLACE)?;
        let board = match placings[0].board_mount {
            Mount::Base => {
                "Lay the board on the table, 32 cm ahead of the base with its long side across the arm, and tape it down"
            }
            Mount::Flange => "Have the board at hand",
        };
        let question = format!(
            "The arm says that it is at {}.\n{board}. The arm will sweep above the table; any key stops it.\nIs all else cleared away?",
            in_degrees(&preflight.measured)
        );
        Ok(Intent { start: None, question })
    })?;
    Ok((session, observer.expect("the session made it")))
}

fn centre(launch: &Launch, envelope: &Envelope, placing: &Placing) -> Result<Joints> {
    let centre = placing.sweep(envelope, launch.board).centre();
    centre.ok_or_else(|| Error::Failed("[limits] leave no room for the sweep. Widen them, or use --manual".into()))
}

pub(super) fn run(session: &mut Session, observer: &mut BoardObserver, placing: &Placing) -> Result<()> {
    let centre = centre(session.station.launch, session.envelope(), placing)?;
    if placing.board_mount == Mount::Base {
        session.go_to(JointState { joints: centre, ..session.held() }, PLACE)?;
        return visit(session, observer, placing, centre);
    }
    ask(
        session,
        "The gripper must be empty; if it is not, press Ctrl-C and run `chanter arm open`. Enter moves the arm:",
    )?;
    with_board_in_gripper(session, observer, placing, centre).map_err(|error| {
        Error::Failed(format!(
            "{error}\nIf the gripper has the board, take it back with `chanter arm open` before parking"
        ))
    })
}

/// Hands are near a real arm, so each of these steps takes a key whatever the flags say.
fn ask(session: &mut Session, request: &str) -> Result<String> {
    if session.station.launch.arm.bus == BusAddress::Sim { Ok(String::new()) } else { session.ask(request) }
}

fn with_board_in_gripper(
    session: &mut Session,
    observer: &mut BoardObserver,
    placing: &Placing,
    centre: Joints,
) -> Result<()> {
    let open = JointState { joints: centre, gripper: HANDOVER_OPENING };
    loop {
        session.go_to(open, PLACE)?;
        ask(
            session,
            "Hold the board between the fingers by the middle of a long edge, printed side up. Enter closes the gripper:",
        )?;
        session.go_to(JointState { gripper: 0.0, ..open }, PLACE)?;
        if ask(session, "Let go and stand clear. Enter starts the sweep; o and Enter opens the gripper again:")?
            .is_empty()
        {
            break;
        }
    }
    visit(session, observer, placing, centre)?;
    ask(session, "Take hold of the board. Enter opens the gripper:")?;
    session.go_to(open, PLACE)
}

/// Looks at the board from each pose of the sweep. An arm that holds it ends where it began, at `centre`.
fn visit(session: &mut Session, observer: &mut BoardObserver, placing: &Placing, centre: Joints) -> Result<()> {
    let Station { launch, operator, .. } = session.station;
    let rig = session.rig.clone();
    let envelope = session.envelope().clone();
    let sweep = placing.sweep(&envelope, launch.board);
    placing.put_simulated_board(&rig, &envelope);
    for round in 0..ROUNDS {
        let missing = placing.views.saturating_sub(observer.fewest_views(placing));
        for joints in sweep.poses(&centre, missing, placing.spread, seed::derive(launch.plan.seed, "sweep", round)) {
            go_straight(session, joints)?;
            // The last of its creep is too slow to tell from noise, but would bias every view the same way.
            rig.clock().sleep(launch.limits.lag * 3);
            observer.look(&rig, placing, || session.measure())?;
            let done = observer.fewest_views(placing) as u64;
            let message = format!("{done} of {} views; any key holds the arm", placing.views);
            operator.status(Status { done, total: Some(placing.views as u64), message });
        }
        if placing.board_mount == Mount::Flange || observer.fewest_views(placing) < placing.views {
            go_straight(session, centre)?;
        }
        if !(1..placing.views).contains(&observer.fewest_views(placing)) {
            break;
        }
    }
    operator.clear_status();
    Ok(())
}

/// Never takes a detour: only the straight way has been checked for a board in the gripper.
fn go_straight(session: &mut Session, joints: Joints) -> Result<()> {
    let from = session.held();
    let straight = Approach::through(session.envelope(), &[from, JointState { joints, ..from }]);
    session.follow(straight.map_err(|obstacle| Error::Path { destination: "the sweep's next pose".into(), obstacle })?)
}
