//! A slow move along straight lines in joint space, as a policy: it reaches the arm as every other motion does.

use std::collections::VecDeque;
use std::f64::consts::FRAC_PI_2;

use crate::{Envelope, JointState, MAX_ROWS, Obstacle, Policy, PolicyError, Request, Rows, TICK_HZ};

/// A path with a pose for each tick.
#[derive(Clone, Debug)]
pub struct Approach {
    /// The pose for each tick. The last is held while the arm settles.
    poses: Vec<JointState>,
    settling_ticks: u64,
}

impl Approach {
    /// Straight to `to`, or else by way of lifting the arm, or of turning one joint at a time. Fails, saying what is in
    /// the straight way, unless one whole path is within the limits.
    pub fn plan(envelope: &Envelope, from: JointState, to: JointState) -> Result<Self, Obstacle> {
        Self::through(envelope, &[from, to]).or_else(|obstacle| {
            let lifted = lifts(envelope, from).find_map(|via| Self::through(envelope, &[from, via, to]).ok());
            lifted.or_else(|| Self::joint_by_joint(envelope, from, to)).ok_or(obstacle)
        })
    }

    /// The fewest turns of single joints after which the straight way is clear. A folded arm's wrist may have been left
    /// with its camera against the base.
    fn joint_by_joint(envelope: &Envelope, from: JointState, to: JointState) -> Option<Self> {
        const MOST_TURNS: usize = 3;
        let turns = [(4, 0.0), (3, 0.0), (5, 0.0), (2, from.joints[2] - 0.4), (5, FRAC_PI_2.copysign(from.joints[5]))];
        let mut paths = VecDeque::from([vec![from]]);
        while let Some(path) = paths.pop_front() {
            let last = path[path.len() - 1];
            if envelope.check_path(&last.joints, &to.joints).is_ok() {
                return Self::through(envelope, &[path, vec![to]].concat()).ok();
            }
            for (joint, angle) in turns.into_iter().filter(|_| path.len() <= MOST_TURNS) {
                let mut joints = last.joints;
                joints[joint] = angle;
                let joints = envelope.kinematics.clamp(&joints);
                if joints != last.joints && envelope.check_path(&last.joints, &joints).is_ok() {
                    paths.push_back([&path[..], &[JointState { joints, ..last }]].concat());
                }
            }
        }
        None
    }

    /// From the first of `stops` through each of the others, coming to rest at each.
    pub fn through(envelope: &Envelope, stops: &[JointState]) -> Result<Self, Obstacle> {
        let limits = &envelope.limits;
        let mut poses = stops[..1].to_vec();
        for (from, to) in stops.iter().zip(&stops[1..]) {
            envelope.check_path(&from.joints, &to.joints)?;
            // A smoothstep peaks at 1.5 times its mean speed, and at 6 d/t² in acceleration. Use 80% of each limit.
            let distance = from.distance(to);
            let count = ticks_in(
                (1.5 * distance / (0.8 * limits.speed)).max((6.0 * distance / (0.8 * limits.acceleration)).sqrt()),
            );
            let times = (1..=count).map(|tick| tick as f64 / count as f64);
            poses.extend(times.map(|time| from.toward(to, smoothstep(time))));
        }
        Ok(Self::along(envelope, poses))
    }

    fn along(envelope: &Envelope, poses: Vec<JointState>) -> Self {
        Self { poses, settling_ticks: ticks_in(4.0 * envelope.limits.lag.as_secs_f64()) }
    }

    /// Through `poses`, one a tick, but slowed down evenly if the limits ask for it. Also returns the
    /// factor by which it was slowed. An error has the first tick that cannot be reached.
    pub fn replaying(envelope: &Envelope, poses: &[JointState]) -> Result<(Self, f64), (usize, Obstacle)> {
        let (limits, rate) = (&envelope.limits, f64::from(TICK_HZ));
        for (tick, pair) in poses.windows(2).enumerate() {
            // The straight line between two recorded poses cuts the corner where the arm slid along a boundary.
            if let Err(obstacle) = envelope.check_path(&pair[0].joints, &pair[1].joints)
                && !envelope.nearly_contains(&pair[1].joints)
            {
                return Err((tick + 1, obstacle));
            }
        }
        let fastest = poses.windows(2).map(|pair| pair[0].distance(&pair[1]) * rate).fold(0.0, f64::max);
        // Within a hundredth it is the same limit, and rounding.
        let slowing = Some(fastest / limits.speed).filter(|slowing| *slowing > 1.01).unwrap_or(1.0);
        let last = poses.len() - 1;
        let at =
            |time: f64| poses[(time as usize).min(last)].toward(&poses[(time as usize + 1).min(last)], time.fract());
        let poses = (0..=(last as f64 * slowing).ceil() as usize).map(|tick| at(tick as f64 / slowing)).collect();
        Ok((Self::along(envelope, poses), slowing))
    }

    /// The pose at its end.
    pub fn destination(&self) -> JointState {
        self.poses[self.poses.len() - 1]
    }

    /// How long the commanded motion lasts.
    pub fn moving_ticks(&self) -> u64 {
        self.poses.len() as u64
    }

    /// How long the arm needs to arrive and settle.
    pub fn ticks(&self) -> u64 {
        self.moving_ticks() + self.settling_ticks
    }
}

impl Policy for Approach {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let next = request.observation.tick as usize + 1;
        Ok((next..next + MAX_ROWS).map(|tick| self.poses[tick.min(self.poses.len() - 1)]).collect())
    }
}

/// Poses to go by. Drawing the shoulder back or straightening the elbow lifts the tool; a level wrist keeps it off the base.
fn lifts(envelope: &Envelope, from: JointState) -> impl Iterator<Item = JointState> {
    let pitch = envelope.kinematics.wrist_pitch_joint();
    let arm = [0.0, 0.4, 0.8].into_iter().flat_map(|shoulder| [0.0, 0.4].map(|elbow| (shoulder, elbow)));
    arm.flat_map(move |(shoulder, elbow)| {
        [from.joints[pitch], 0.0].map(|wrist| {
            let mut joints = from.joints;
            (joints[1], joints[2], joints[pitch]) = (joints[1] - shoulder, joints[2] - elbow, wrist);
            JointState { joints: envelope.kinematics.clamp(&joints), ..from }
        })
    })
}

fn ticks_in(seconds: f64) -> u64 {
    (seconds * f64::from(TICK_HZ)).ceil() as u64 + 1
}

/// Goes from 0 to 1 as `time` does, at rest at both ends.
pub fn smoothstep(time: f64) -> f64 {
    time * time * (3.0 - 2.0 * time)
}
