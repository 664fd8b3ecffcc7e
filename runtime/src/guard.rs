//! The one way to the arm.
//!
//! The guard takes a step only if the arm could brake from there to rest without crossing a boundary.
//! Braking is therefore always available as the next step, whatever is asked for.

use nalgebra::Vector6;
use serde::{Deserialize, Serialize};

use crate::limits::ROUNDING;
use crate::{Envelope, Fault, JointState, SERVO_PERIOD};

type Velocity = Vector6<f64>;

const STEP_SECONDS: f64 = SERVO_PERIOD.as_secs_f64();
/// How far outside its limits a joint may be found, rad. The mechanical stops lie up to 6 degrees outside, so a reading
/// beyond these 10 is wrong.
const OUTSIDE_ALLOWED: f64 = 10f64.to_radians();
/// How far into the table the tool may be pressed by drawing joints inside their limits, m. A fallen arm lies on the
/// table, and must still be able to get up.
const PRESSING_ALLOWED: f64 = 0.01;

/// A target that has passed the guard. Nothing else can make one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Command {
    target: JointState,
    grip_effort: f64,
}

impl Command {
    /// The pose to go to.
    pub fn target(&self) -> &JointState {
        &self.target
    }

    /// N·m. The gripper is bounded by effort and not by lead, or it could not squeeze.
    pub fn grip_effort(&self) -> f64 {
        self.grip_effort
    }
}

/// The number of servo steps in which each rule changed the motion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interventions {
    /// The speed limit.
    pub speed: u64,
    /// The acceleration limit.
    pub acceleration: u64,
    /// Joint limits, the workspace, the table and the base.
    pub boundary: u64,
    /// The limit on the lead over the measured pose.
    pub lead: u64,
}

impl Interventions {
    /// Not counting acceleration, which is limited at almost every change of course.
    pub fn clamps(self) -> u64 {
        self.speed + self.boundary + self.lead
    }

    /// The counts that have been added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            speed: self.speed - earlier.speed,
            acceleration: self.acceleration - earlier.acceleration,
            boundary: self.boundary - earlier.boundary,
            lead: self.lead - earlier.lead,
        }
    }
}

/// Turns wanted poses into commands that keep within an [`Envelope`].
#[derive(Clone, Debug)]
pub struct Guard {
    envelope: Envelope,
    command: Command,
    velocity: Velocity,
    interventions: Interventions,
}

impl Guard {
    /// The command that keeps an arm where it is found. Without torque a joint rests on its mechanical stop, outside
    /// its limits, where the arm takes no target. The command has such a joint at its limit.
    pub fn first_command(envelope: &Envelope, measured: &JointState) -> Result<Command, Fault> {
        let joints = envelope.kinematics.clamp(&measured.joints);
        let (joint, excess) = measured.furthest_joint(&JointState { joints, ..*measured });
        let angle = measured.joints[joint];
        if excess > OUTSIDE_ALLOWED {
            return Err(Fault::StartsOutsideLimits { joint: joint + 1, angle, excess });
        }
        let tool_height = |joints| envelope.kinematics.base_from_tool(joints).translation.z;
        let lowest = tool_height(&measured.joints).min(envelope.limits.table_height) - PRESSING_ALLOWED;
        if tool_height(&joints) < lowest {
            return Err(Fault::TableInTheWay { joint: joint + 1, angle });
        }
        let gripper = measured.gripper.clamp(0.0, envelope.limits.gripper_range);
        Ok(Command { target: JointState { joints, gripper }, grip_effort: envelope.limits.grip_effort })
    }

    /// A guard for an arm at rest under `command`.
    pub fn new(envelope: Envelope, command: Command) -> Self {
        Self { envelope, command, velocity: Velocity::zeros(), interventions: Interventions::default() }
    }

    /// The poses that it allows.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// The last command.
    pub fn command(&self) -> Command {
        self.command
    }

    /// The counts since the motion began.
    pub fn interventions(&self) -> Interventions {
        self.interventions
    }

    /// Stops dead at the measured pose, or at the last command without one, and keeps the grip.
    pub fn hold(&mut self, measured: Option<&JointState>) -> Command {
        if let Some(measured) = measured {
            self.command.target.joints = self.envelope.kinematics.clamp(&measured.joints);
        }
        self.velocity = Velocity::zeros();
        self.command
    }

    /// Starts a new motion from the measured pose, with the counts at zero.
    pub fn restart(&mut self, measured: &JointState) {
        self.hold(Some(measured));
        self.interventions = Interventions::default();
    }

    /// One servo step, as near to `wanted` as the limits allow.
    pub fn step(&mut self, wanted: &JointState, measured: &JointState) -> Result<Command, Fault> {
        if !wanted.is_finite() {
            return Err(Fault::NotFinite);
        }
        let here = Vector6::from(self.command.target.joints);
        let inside = self.envelope.kinematics.clamp(&wanted.joints);
        let asked = (Vector6::from(inside) - here) / STEP_SECONDS;
        let capped = cap(asked, self.envelope.limits.speed);
        let reachable = self.accelerate(&self.velocity, &capped);
        let direct = self.within_lead(&reachable, measured);

        let blocked = self.boundary_ahead(&direct);
        let velocity = blocked.map_or(direct, |boundary| self.evade(boundary, &capped, measured));

        let changed = |before: &Velocity, after: &Velocity| u64::from((before - after).amax() > 1e-9);
        self.interventions.speed += changed(&asked, &capped);
        self.interventions.acceleration += changed(&capped, &reachable);
        self.interventions.lead += changed(&reachable, &direct);
        self.interventions.boundary += u64::from(blocked.is_some() || inside != wanted.joints);

        self.velocity = velocity;
        self.command.target = JointState {
            joints: (here + velocity * STEP_SECONDS).into(),
            gripper: wanted.gripper.clamp(0.0, self.envelope.limits.gripper_range),
        };
        Ok(self.command)
    }

    /// Slides along the boundary if that is safe, so that grazing the table does not pin the arm; else brakes.
    fn evade(&self, boundary: usize, wanted: &Velocity, measured: &JointState) -> Velocity {
        let step_towards = |aim: &Velocity| self.within_lead(&self.accelerate(&self.velocity, aim), measured);
        let if_safe = |velocity: Velocity| self.boundary_ahead(&velocity).is_none().then_some(velocity);
        if_safe(step_towards(&self.along(boundary, wanted)))
            .or_else(|| if_safe(step_towards(&self.way_back_in(wanted)?)))
            .or_else(|| if_safe(step_towards(&Velocity::zeros())))
            // Only when the lead has cut the braking step short; staying put crosses nothing.
            .unwrap_or_default()
    }

    /// `velocity` without its part towards a boundary.
    fn along(&self, boundary: usize, velocity: &Velocity) -> Velocity {
        let inward = self.inward(boundary).try_normalize(1e-12).unwrap_or_default();
        let tangent = velocity - inward * inward.dot(velocity).min(0.0);
        // The boundary curves in joint space, so lean away from it a little.
        cap(tangent + inward * (0.05 * tangent.norm()), self.envelope.limits.speed)
    }

    /// `velocity` without the joints that would take the arm further outside, or `None` if it is inside. A folded arm
    /// with a drooping wrist can be outside several boundaries and on its joints' limits, where no slide is safe.
    fn way_back_in(&self, velocity: &Velocity) -> Option<Velocity> {
        let here = self.command.target.joints;
        if self.envelope.contains(&here) {
            return None;
        }
        let margins = self.envelope.margins(&here).0;
        let crossed = (0..margins.len()).filter(|boundary| margins[*boundary] < 0.0);
        Some(crossed.fold(*velocity, |velocity, boundary| {
            velocity.zip_map(
                &self.inward(boundary),
                |speed, gain| if gain * speed.signum() < -ROUNDING { 0.0 } else { speed },
            )
        }))
    }

    /// The room that is gained before a boundary by a tiny turn of each joint.
    fn inward(&self, boundary: usize) -> Velocity {
        let here = self.command.target.joints;
        let margin = self.envelope.margins(&here).0[boundary];
        Velocity::from_fn(|joint, _| {
            let mut nudged = here;
            nudged[joint] += 1e-6;
            self.envelope.margins(&nudged).0[boundary] - margin
        })
    }

    fn accelerate(&self, from: &Velocity, to: &Velocity) -> Velocity {
        let most = self.envelope.limits.acceleration * STEP_SECONDS;
        from.zip_map(to, |from, to| to.clamp(from - most, from + most))
    }

    /// Slows all joints together until none gets further ahead of the arm than the lead. This outranks the
    /// acceleration limit: the target of a blocked arm has to stop at once.
    fn within_lead(&self, velocity: &Velocity, measured: &JointState) -> Velocity {
        let lead = self.envelope.limits.lead();
        let scale = velocity.iter().enumerate().filter(|(_, speed)| **speed != 0.0).map(|(joint, speed)| {
            let ahead = (self.command.target.joints[joint] - measured.joints[joint]) * speed.signum();
            (lead - ahead).max(0.0) / (speed.abs() * STEP_SECONDS)
        });
        velocity * scale.fold(1.0, f64::min)
    }

    /// The boundary that the arm would cross by taking one step at `velocity` and then braking.
    fn boundary_ahead(&self, velocity: &Velocity) -> Option<usize> {
        let (mut joints, mut velocity) = (Vector6::from(self.command.target.joints), *velocity);
        let mut before = self.envelope.margins(&joints.into());
        while velocity != Velocity::zeros() {
            joints += velocity * STEP_SECONDS;
            let after = self.envelope.margins(&joints.into());
            if let Some(boundary) = before.crossed_by(&after) {
                return Some(boundary);
            }
            before = after;
            velocity = self.accelerate(&velocity, &Velocity::zeros());
        }
        None
    }
}

/// Slows all joints together, which keeps the direction of motion.
fn cap(velocity: Velocity, speed: f64) -> Velocity {
    velocity * (speed / velocity.amax()).min(1.0)
}
