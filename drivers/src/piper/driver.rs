//! Connecting to a PiPER, enabling it where it stands, and streaming joint targets.

use std::io;
use std::time::Duration;

use chanter_runtime::kinematics::Model;
use chanter_runtime::{Arm, Clock, Command, Envelope, Fault, JOINTS, JointState, Limits, Reading, SERVO_PERIOD, Time};

use super::feedback::{FLAG_ENABLED, Feedback};
use super::identity::{Firmware, Identity};
use super::monitor::Monitor;
use super::request::{ALL_JOINTS, CONTROL_CAN, MOVE_JOINT, Request};
use super::units::{FULL_SPEED, joint_pair, to_micrometres};
use crate::can::Bus;

/// Long enough to hear another program that streams commands at 10 Hz or more.
const LISTEN_AT_LEAST: Duration = Duration::from_millis(110);
const LISTEN_AT_MOST: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(2);
const QUERY_WAIT: Duration = Duration::from_millis(200);
const QUERY_TRIES: usize = 3;
const ENABLE_LIMIT: Duration = Duration::from_secs(5);
const MODE_LIMIT: Duration = Duration::from_secs(1);
/// A flood of frames must not keep the servo from its step. The arm sends 30 in one.
const FRAMES_PER_POLL: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(
        "the arm's feedback has moved to CAN ID {0:#05X} from 0x2A1. \
         Set it back to a follower without offsets with the vendor's tool, then power-cycle it."
    )]
    ShiftedFeedback(u16),
    #[error("the arm sends feedback but did not answer a query for its {0}. Check that the adapter can transmit.")]
    Unanswered(&'static str),
    #[error("the arm's firmware is {0}, and this protocol needs {oldest} or later. Ask AgileX for an update.", oldest = Firmware::OLDEST)]
    OldFirmware(Firmware),
    #[error("{0}.")]
    Mismatch(String),
}

pub struct Piper {
    link: Link,
    identity: Identity,
    speed_percent: u8,
}

impl Piper {
    /// Listens, then asks the arm about itself. Nothing that it sends can move the arm.
    pub fn connect(bus: Box<dyn Bus>, clock: &dyn Clock) -> Result<Self, ConnectError> {
        let mut link = Link { bus, monitor: Monitor::default() };
        if let Err(fault) = link.listen(clock) {
            return Err(link.monitor.shifted_status.map_or(fault.into(), ConnectError::ShiftedFeedback));
        }
        let identity = link.identify(clock)?;
        Ok(Self { link, identity, speed_percent: 1 })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Checks the arm against the configured model and limits, and gives the envelope to guard it with.
    pub fn fit(&mut self, model: Model, limits: &Limits) -> Result<Envelope, ConnectError> {
        let kinematics = self.identity.kinematics(model).map_err(ConnectError::Mismatch)?;
        let range_mm = self.identity.gripper_range_mm;
        if f64::from(range_mm) < (limits.gripper_range * 1000.0).round() {
            return Err(ConnectError::Mismatch(format!(
                "the arm's gripper range is set to {range_mm} mm, but limits.gripper_range is {} m. Correct the launch \
                 file; or, if the arm's figure is wrong, set it with the vendor's tool (the gripper is inert until then)",
                limits.gripper_range
            )));
        }
        // The arm's own cap is a second line of defence, with room to catch up.
        self.speed_percent = (200.0 * limits.speed / FULL_SPEED).ceil().clamp(1.0, 100.0) as u8;
        Ok(Envelope { kinematics, limits: limits.clone() })
    }

    fn mode(&self) -> Request {
        Request::Mode { control: CONTROL_CAN, movement: MOVE_JOINT, speed_percent: self.speed_percent, mount: 0 }
    }
}

impl Arm for Piper {
    fn enable(
        &mut self,
        clock: &dyn Clock,
        hold: &dyn Fn(&JointState) -> Result<Command, Fault>,
    ) -> Result<Command, Fault> {
        // The arm may have been moved by hand while the operator was being asked.
        self.link.listen_afresh(clock)?;
        self.link.monitor.check_well()?;

        // An old or zero target may be waiting in the arm, so the measured pose goes before anything that could
        // start it. Until the motors are on the pose may still change, and it is measured again each time.
        let mut command = hold(&self.link.monitor.measured()?)?;
        self.link.repeat(clock, ENABLE_LIMIT, Monitor::check_enabled, |link| {
            command = hold(&link.monitor.measured()?)?;
            let [first, second, third] = joint_targets(&command);
            link.send([first, second, third, Request::Enable { joint: ALL_JOINTS }])
        })?;
        let ([first, second, third], mode) = (joint_targets(&command), self.mode());
        self.link.repeat(clock, MODE_LIMIT, Monitor::check_mode, |link| {
            link.send([first, second, third, mode, first, second, third])
        })?;

        // Clearing turns the gripper off for a moment, which would drop what it holds.
        if self.link.monitor.gripper()?.flags & FLAG_ENABLED == 0 {
            self.link.send([gripper(&command, false)])?;
            self.link.wait(clock, SERVO_PERIOD, |_, _| false)?;
        }
        self.link.send([gripper(&command, true)])?;
        self.link.wait(clock, SERVO_PERIOD, |_, _| false)?;
        Ok(command)
    }

    fn read(&mut self, now: Time) -> Reading {
        let health = self.link.poll(now, drop).and_then(|()| {
            let monitor = &self.link.monitor;
            monitor.check_well().and(monitor.check_enabled()).and(monitor.check_mode()).and(monitor.check_gripper())
        });
        Reading { measured: self.link.monitor.measured().ok(), fault: health.err() }
    }

    fn send(&mut self, command: &Command) -> Result<(), Fault> {
        let [first, second, third] = joint_targets(command);
        self.link.send([self.mode(), first, second, third, gripper(command, true)])
    }
}

fn joint_targets(command: &Command) -> [Request; 3] {
    [0, 1, 2].map(|pair| Request::JointTarget { pair, angles: joint_pair(&command.target().joints, pair) })
}

fn gripper(command: &Command, enable: bool) -> Request {
    let (opening, effort) = (to_micrometres(command.target().gripper), (command.grip_effort() * 1000.0) as u16);
    Request::Gripper { opening, effort, enable, clear_error: !enable }
}

/// The bus, and what has been heard on it.
struct Link {
    bus: Box<dyn Bus>,
    monitor: Monitor,
}

impl Link {
    fn poll(&mut self, now: Time, mut on_reply: impl FnMut(Feedback)) -> Result<(), Fault> {
        self.monitor.poll_at(now);
        for _ in 0..FRAMES_PER_POLL {
            let Some(frame) = self.bus.receive().map_err(|error| bus_fault("receiving", &error))? else { break };
            if let Some(reply) = self.monitor.hear(&frame) {
                on_reply(reply);
            }
        }
        Ok(())
    }

    /// Every frame leaves through here, and none does while something else is in charge of the arm.
    fn send<const N: usize>(&mut self, requests: [Request; N]) -> Result<(), Fault> {
        self.monitor.check_free()?;
        self.bus.send(&requests.map(|request| request.encode())).map_err(|error| bus_fault("sending", &error))
    }

    /// Keeps listening until `done`, which is shown each reply, or for `limit`.
    fn wait(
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

    fn listen(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.wait(clock, LISTEN_AT_LEAST, |_, _| false)?;
        self.monitor.check_free()?;
        self.wait(clock, LISTEN_AT_MOST, |monitor, _| monitor.check_heard().is_ok())?;
        self.monitor.check_heard()
    }

    /// Forgets the feedback that queued up while nobody was reading.
    fn listen_afresh(&mut self, clock: &dyn Clock) -> Result<(), Fault> {
        self.poll(clock.now(), drop)?;
        self.monitor.check_free()?;
        self.monitor = Monitor::default();
        self.wait(clock, LISTEN_AT_MOST, |monitor, _| monitor.check_heard().is_ok())
    }

    /// Does `action` at least once, and again until the arm passes `check`.
    fn repeat(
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

    fn identify(&mut self, clock: &dyn Clock) -> Result<Identity, ConnectError> {
        macro_rules! first {
            ($pattern:pat $(if $guard:expr)? => $value:expr) => {
                |replies| replies.iter().find_map(|reply| match *reply {
                    $pattern $(if $guard)? => Some($value),
                    _ => None,
                })
            };
        }
        let firmware = self.query(clock, "firmware", Request::QueryFirmware, |replies| {
            let parts = replies.iter().filter_map(|reply| match reply {
                Feedback::FirmwareText(part) => Some(*part),
                _ => None,
            });
            Firmware::find(&parts.flatten().collect::<Vec<_>>())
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
        Ok(Identity { firmware, limits, collision_levels, gripper_range_mm: gripper.range_mm })
    }
}

fn bus_fault(doing: &'static str, error: &io::Error) -> Fault {
    Fault::Bus { doing, errno: error.raw_os_error().unwrap_or(libc::EIO) }
}
