//! Listening to a PiPER and asking it questions, without driving it.

use std::io;
use std::time::Duration;

use chanter_runtime::{Clock, Fault, JOINTS, SERVO_PERIOD, Time};

use super::feedback::Feedback;
use super::identity::{ConnectError, EMULATOR_MARK, Firmware, Identity};
use super::monitor::Monitor;
use super::request::Request;
use crate::can::Bus;

/// Long enough to hear another program that streams commands at 10 Hz or more.
pub(super) const LISTEN_AT_LEAST: Duration = Duration::from_millis(110);
const LISTEN_AT_MOST: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(2);
const QUERY_WAIT: Duration = Duration::from_millis(200);
const QUERY_TRIES: usize = 3;
/// A flood of frames must not keep the servo from its step. The arm sends 30 in one.
pub(super) const FRAMES_PER_POLL: usize = 4096;

/// The bus, and what has been heard on it.
pub struct Connection {
    bus: Box<dyn Bus>,
    pub(super) monitor: Monitor,
}

impl Connection {
    pub(super) fn poll(&mut self, now: Time, mut on_reply: impl FnMut(Feedback)) -> Result<(), Fault> {
        self.monitor.poll_at(now);
        for _ in 0..FRAMES_PER_POLL {
            let Some(frame) = self.bus.receive().map_err(|error| bus_fault("receiving", &error))? else { break };
            if let Some(reply) = self.monitor.hear(&frame) {
                on_reply(reply);
            }
        }
        Ok(())
    }

    /// Takes in the frames that have come. A fault of the bus is left for the next check to find.
    pub fn hear(&mut self, clock: &dyn Clock) {
        self.poll(clock.now(), drop).ok();
    }

    /// Nothing leaves while another node is commanding the arm.
    pub(super) fn send<const N: usize>(&mut self, requests: [Request; N]) -> Result<(), Fault> {
        self.monitor.check_alone()?;
        self.bus.send(&requests.map(|request| request.encode())).map_err(|error| bus_fault("sending", &error))
    }

    /// Keeps listening until `done`, which is shown each reply, or for `limit`.
    pub(super) fn wait(
        &mut self,
        clock: &dyn Clock,
        limit: Duration,
        mut done: impl FnMut(&Monitor, &[Feedback]) -> bool,
    ) -> Result<(), Fault> {
        let mut replies = Vec::new();
        // Counted in polls and not on the clock, so that a paused host does not give up unheard.
        for _ in 0..limit.div_duration_f64(POLL_PERIOD) as usize {
            clock.sleep(POLL_PERIOD);
            self.poll(clock.now(), |reply| replies.push(reply))?;
            if done(&self.monitor, &replies) {
                break;
            }
        }
        Ok(())
    }

    /// Waits until every kind of feedback has been heard. Sends nothing.
    pub fn listen(bus: Box<dyn Bus>, clock: &dyn Clock) -> Result<Self, ConnectError> {
        let mut connection = Self { bus, monitor: Monitor::default() };
        connection.wait_to_hear(clock, LISTEN_AT_LEAST)?;
        let monitor = &connection.monitor;
        match (monitor.check_heard(), monitor.shifted_status) {
            (Ok(()), _) => Ok(connection),
            (Err(_), Some(id)) => Err(ConnectError::ShiftedFeedback(id)),
            // A leader arm sends commands and no feedback.
            (Err(silence), None) => Err(monitor.check_alone().err().unwrap_or(silence).into()),
        }
    }

    /// Forgets the feedback that queued up while nobody was reading.
    pub(super) fn listen_afresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.listen_afresh_for(clock, Duration::ZERO)
    }

    pub(super) fn listen_afresh_for(&mut self, clock: &dyn Clock, at_least: Duration) -> Result<(), Fault> {
        self.poll(clock.now(), drop)?;
        self.monitor.forget_feedback();
        self.wait_to_hear(clock, at_least)
    }

    fn wait_to_hear(&mut self, clock: &dyn Clock, at_least: Duration) -> Result<(), Fault> {
        self.wait(clock, at_least, |_, _| false)?;
        self.wait(clock, LISTEN_AT_MOST, |monitor, _| monitor.check_heard().is_ok())
    }

    /// Does `action` at least once, and again until the arm passes `check`.
    pub(super) fn repeat(
        &mut self,
        clock: &dyn Clock,
        limit: Duration,
        check: fn(&Monitor) -> Result<(), Fault>,
        mut action: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for _ in 0..limit.div_duration_f64(SERVO_PERIOD) as usize {
            action(self)?;
            self.wait(clock, SERVO_PERIOD, |_, _| false)?;
            if check(&self.monitor).is_ok() {
                break;
            }
        }
        check(&self.monitor)
    }

    fn query<T>(
        &mut self,
        clock: &dyn Clock,
        what: &'static str,
        request: Request,
        find: impl Fn(&[Feedback]) -> Option<T>,
    ) -> Result<T, ConnectError> {
        for _ in 0..QUERY_TRIES {
            self.send([request])?;
            let mut answer = None;
            self.wait(clock, QUERY_WAIT, |_, replies| {
                answer = find(replies);
                answer.is_some()
            })?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
        Err(ConnectError::Unanswered(what))
    }

    /// Asks the arm about itself. The queries move nothing.
    pub fn identify(&mut self, clock: &dyn Clock) -> Result<Identity, ConnectError> {
        macro_rules! first {
            ($pattern:pat $(if $guard:expr)? => $value:expr) => {
                |replies| replies.iter().find_map(|reply| match *reply {
                    $pattern $(if $guard)? => Some($value),
                    _ => None,
                })
            };
        }
        let (firmware, is_emulated) = self.query(clock, "firmware", Request::QueryFirmware, |replies| {
            let parts = replies.iter().filter_map(|reply| match reply {
                Feedback::FirmwareText(part) => Some(*part),
                _ => None,
            });
            let text = Vec::from_iter(parts.flatten());
            Some((Firmware::find(&text)?, String::from_utf8_lossy(&text).contains(EMULATOR_MARK)))
        })?;
        if firmware < Firmware::OLDEST {
            return Err(ConnectError::OldFirmware(firmware));
        }
        let mut limits = Vec::new();
        for joint in 1..=JOINTS as u8 {
            let request = Request::QueryLimits { joint };
            limits.push(self.query(
                clock,
                "limits",
                request,
                first!(Feedback::Limits(it) if it.joint == joint => it),
            )?);
        }
        let request = Request::QueryCollisionLevels;
        let collision_levels =
            self.query(clock, "collision levels", request, first!(Feedback::CollisionLevels(it) => it))?;
        let request = Request::QueryGripperParameters;
        let gripper = self.query(clock, "gripper range", request, first!(Feedback::GripperParameters(it) => it))?;
        let limits = std::array::from_fn(|index| limits[index]);
        Ok(Identity { firmware, is_emulated, limits, collision_levels, gripper })
    }
}

pub(super) fn bus_fault(doing: &'static str, error: &io::Error) -> Fault {
    Fault::Bus { doing, errno: error.raw_os_error().unwrap_or(libc::EIO) }
}
