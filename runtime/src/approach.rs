//! A slow, straight move in joint space, as a policy: it reaches the arm the way every other motion does.

use std::time::Duration;

use crate::{Envelope, JointState, MAX_ROWS, Policy, PolicyError, Request, Rows, TICK_HZ};

#[derive(Clone, Debug)]
pub struct Approach {
    from: JointState,
    to: JointState,
    moving_ticks: u64,
    settling_ticks: u64,
}

impl Approach {
    /// Fails, saying what is in the way, unless the whole path is within the limits.
    pub fn plan(envelope: &Envelope, from: JointState, to: JointState) -> Result<Self, String> {
        envelope.check_path(&from.joints, &to.joints)?;
        let (limits, distance) = (&envelope.limits, from.distance(&to));
        // A smoothstep peaks at 1.5 times its mean speed, and at 6 d/t² in acceleration. Use 80% of each limit.
        let seconds =
            (1.5 * distance / (0.8 * limits.speed)).max((6.0 * distance / (0.8 * limits.acceleration)).sqrt());
        let ticks = |span: Duration| (span.as_secs_f64() * f64::from(TICK_HZ)).ceil() as u64 + 1;
        Ok(Self {
            from,
            to,
            moving_ticks: ticks(Duration::from_secs_f64(seconds)),
            settling_ticks: ticks(limits.lag * 3),
        })
    }

    /// How long the arm needs to arrive and settle.
    pub fn ticks(&self) -> u64 {
        self.moving_ticks + self.settling_ticks
    }
}

impl Policy for Approach {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let row = |ahead: u64| {
            let progress = ((request.observation.tick + ahead) as f64 / self.moving_ticks as f64).min(1.0);
            self.from.toward(&self.to, progress * progress * (3.0 - 2.0 * progress))
        };
        Ok((1..=MAX_ROWS as u64).map(row).collect())
    }
}
