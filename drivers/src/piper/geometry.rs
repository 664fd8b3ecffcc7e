//! Whether the arm is the model that the launch file says. No frame names the model, but the arm reports where its own
//! kinematics put its flange, and that differs by 7 mm or more between any two models.

use std::time::Duration;

use chanter_runtime::kinematics::{JointZero, Kinematics, Model, Pose};
use chanter_runtime::{Clock, Joints};
use nalgebra::Vector3;

use super::connection::Connection;
use super::identity::{ConnectError, Identity};
use super::monitor::Monitor;

/// m. The vendor's own descriptions of one model differ by up to 0.3 mm.
const POSITION_TOLERANCE: f64 = 0.002;
/// Of the flange's axis, rad. Near a pitch of 90 degrees the vendor's Euler angles are off by up to 0.81 degrees.
const AXIS_TOLERANCE: f64 = 2f64.to_radians();
/// The pose and the angles come in separate frames, so they disagree while the arm moves. It is given this long to rest.
const SETTLING_LIMIT: Duration = Duration::from_secs(1);
/// An arm's wrist limits are this near to its model's, unless its owner has changed them, in degrees.
const LIMIT_TOLERANCE: f64 = 10.0;

/// The geometry of a connected arm.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// With the joint ranges narrowed to those that the arm is set to.
    pub kinematics: Kinematics,
    /// How far the flange that the arm reports is from where `kinematics` puts it, m. `None` if it reports none.
    pub flange_error: Option<f64>,
}

impl Geometry {
    /// What to tell the operator if the model could not be checked.
    pub fn warning(&self) -> Option<String> {
        self.flange_error.is_none().then(|| {
            format!(
                "the arm sends no flange pose (0x2A2 to 0x2A4), so Chanter cannot confirm that it is a {}. Compare \
                 arm.model with its label: with the wrong model, the guard has the tool in the wrong place",
                self.kinematics.model()
            )
        })
    }
}

/// The angles and the flange pose, as the arm reported them at one moment.
#[derive(Clone, Copy)]
struct Report {
    joints: Joints,
    base_from_flange: Pose,
}

impl Report {
    fn newest(monitor: &Monitor) -> Option<Self> {
        Some(Self { joints: monitor.measured().ok()?.joints, base_from_flange: monitor.flange()? })
    }

    /// How far the flange is from where `kinematics` puts it, m, and the angle between the two axes, rad.
    fn errors(&self, kinematics: &Kinematics) -> (f64, f64) {
        let (ours, its) = (kinematics.base_from_flange(&self.joints), self.base_from_flange);
        let distance = (ours.translation.vector - its.translation.vector).norm();
        (distance, (ours.rotation * Vector3::z()).angle(&(its.rotation * Vector3::z())))
    }

    fn fits(&self, kinematics: &Kinematics) -> bool {
        let (distance, angle) = self.errors(kinematics);
        distance <= POSITION_TOLERANCE && angle <= AXIS_TOLERANCE
    }

    /// The geometry that explains this report. The joint zeros of the firmware's version are tried first, but the arm
    /// steers by whichever it reports with.
    fn explanation(&self, configured: Model, expected_zero: JointZero) -> Option<Kinematics> {
        let zeros = [expected_zero, JointZero::Current, JointZero::Early];
        let models = || std::iter::once(configured).chain(Model::ALL);
        let mut candidates = zeros.into_iter().flat_map(|zero| models().map(move |model| Kinematics::new(model, zero)));
        candidates.find(|candidate| self.fits(candidate))
    }
}

/// Checks that the arm is a `model`. Sends nothing, and takes no time if an arm at rest fits.
pub(super) fn check(
    link: &mut Connection,
    identity: &Identity,
    model: Model,
    clock: &dyn Clock,
) -> Result<Geometry, ConnectError> {
    check_limits_are_sound(identity)?;
    let zero = identity.firmware.joint_zero();
    let expected = Kinematics::new(model, zero);
    let Some(report) = settled_report(link, &expected, clock)? else {
        check_wrist_limits(identity, model)?;
        return Ok(Geometry { kinematics: narrowed(expected, identity)?, flange_error: None });
    };
    let (distance, angle) = report.errors(&expected);
    let evidence = format!(
        "arm.model is {model}, but the arm says that its flange is {:.0} mm and {:.0} degrees from where that model has it",
        distance * 1000.0,
        angle.to_degrees()
    );
    match report.explanation(model, zero) {
        Some(found) if found.model() == model => {
            let (distance, _) = report.errors(&found);
            Ok(Geometry { kinematics: narrowed(found, identity)?, flange_error: Some(distance) })
        }
        Some(found) => Err(ConnectError::Mismatch(format!(
            "{evidence}. Its pose fits a {0}. Set arm.model = \"{0}\"",
            found.model()
        ))),
        None => Err(ConnectError::Mismatch(format!(
            "{evidence}, and its pose fits none of {}. If it was moving, let it rest and try again; otherwise power-cycle \
             it while folded",
            listed(&Model::ALL, ", ")
        ))),
    }
}

/// The first report that fits, or else the last before the time is up.
fn settled_report(
    link: &mut Connection,
    expected: &Kinematics,
    clock: &dyn Clock,
) -> Result<Option<Report>, ConnectError> {
    let mut report = Report::newest(&link.monitor);
    let is_mismatch = |report: Option<Report>| report.is_some_and(|report| !report.fits(expected));
    if is_mismatch(report) {
        link.wait(clock, SETTLING_LIMIT, |monitor, _| {
            report = Report::newest(monitor).or(report);
            !is_mismatch(report)
        })?;
    }
    Ok(report)
}

fn check_limits_are_sound(identity: &Identity) -> Result<(), ConnectError> {
    let Some(limits) = identity.limits.iter().find(|limits| limits.min >= limits.max) else { return Ok(()) };
    let (joint, [min, max]) = (limits.joint, limits.degrees());
    Err(ConnectError::Mismatch(format!(
        "joint {joint}'s limits read {min} to {max} degrees, so the arm's settings are corrupt. \
         Power-cycle it while folded; if that does not help, restore its defaults with the vendor's tool"
    )))
}

/// Without a flange pose, the limits of joints 4 and 5 are all there is to go by. They cannot tell the H from the L.
fn check_wrist_limits(identity: &Identity, configured: Model) -> Result<(), ConnectError> {
    let most = |index: usize| identity.limits[index].degrees()[1];
    let is_usual = |model, index: usize| {
        let usual = Kinematics::new(model, JointZero::Current).ranges()[index].end().to_degrees();
        (most(index) - usual).abs() <= LIMIT_TOLERANCE
    };
    let fitting = Vec::from_iter(Model::ALL.into_iter().filter(|model| is_usual(*model, 3) && is_usual(*model, 4)));
    // An owner may have narrowed joint 4, so that it fits no model.
    if fitting.contains(&configured) || (fitting.is_empty() && is_usual(configured, 4)) {
        return Ok(());
    }
    Err(ConnectError::Mismatch(format!(
        "arm.model is {configured}, but joints 4 and 5 go to {} and {} degrees, which is not as on that model. \
         Set arm.model to what the arm's label says: {}",
        most(3),
        most(4),
        listed(if fitting.is_empty() { &Model::ALL } else { &fitting }, " or ")
    )))
}

fn narrowed(mut kinematics: Kinematics, identity: &Identity) -> Result<Kinematics, ConnectError> {
    for (index, limits) in identity.limits.iter().enumerate() {
        let (joint, [min, max]) = (limits.joint, limits.degrees());
        if !kinematics.narrow(index, min.to_radians()..=max.to_radians()) {
            return Err(ConnectError::Mismatch(format!(
                "joint {joint}'s limits, {min} to {max} degrees, lie outside the configured model's. Check arm.model"
            )));
        }
    }
    Ok(kinematics)
}

fn listed(models: &[Model], separator: &str) -> String {
    Vec::from_iter(models.iter().map(Model::to_string)).join(separator)
}
