//! The arm's side of the protocol.
//!
//! Where a real arm's behaviour is unknown, this takes the more dangerous reading: a stale or zero target runs
//! as soon as the mode allows, the arm falls whenever its torque goes, high-follow mode lasts until a reset, and a
//! reset does not clear the gripper's errors.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use chanter_runtime::kinematics::{Kinematics, Model};
use chanter_runtime::{JOINTS, JointState, Joints};

use super::body::{Body, Drive};
use super::feedback::{ArmStatus, DriverState, FLAG_ENABLED, Feedback, GripperState};
use super::identity::{EMULATOR_MARK, Firmware};
use super::payload::{GripperParameters, JointLimits};
use super::request::{ALL_JOINTS, CONTROL_CAN, CONTROL_STANDBY, Forbidden, HostFrame, MOVE_JOINT, Request};
use super::units::{
    FULL_SPEED, from_micrometres, from_millidegrees, joint_pair, to_micrometres, to_pose_pairs, torque_constants,
};
use crate::can::{Bus, CanFrame};

const STATUS_EMERGENCY_STOP: u8 = 1;
const STATUS_OVER_LIMIT: u8 = 4;
/// The drivers report once in this many steps.
const DRIVER_DIVIDER: u64 = 5;
/// Twice what the vendor's SDK asks for on connecting.
const MAX_ANSWERS: usize = 48;
/// m/s.
const GRIPPER_SPEED: f64 = 0.15;
/// A standard arm's limit in the vendor's first SDK, in degrees. The joint's stops are at 170.
const USUAL_JOINT6_LIMIT: f64 = 120.0;

#[derive(Clone, Debug)]
pub struct EmulatorSettings {
    pub model: Model,
    pub firmware: Firmware,
    /// The joints' first-order time constant.
    pub lag: Duration,
    /// How far a powered joint gives under load, rad per N·m.
    pub sag: f64,
    pub gripper_range_mm: u8,
    /// How far each joint really is from where it reads, until a reset, rad.
    pub zero_errors: Joints,
    /// How far joint 6 is set to turn either way, rad. `None` is what is usual for the model.
    pub joint6_limit: Option<f64>,
}

impl Default for EmulatorSettings {
    fn default() -> Self {
        let (firmware, lag) = (Firmware(1, 8, 2), Duration::from_millis(60));
        Self {
            model: Model::Piper,
            firmware,
            lag,
            sag: 0.0003,
            gripper_range_mm: 70,
            zero_errors: [0.0; JOINTS],
            joint6_limit: None,
        }
    }
}

impl EmulatorSettings {
    /// The arm's geometry, with the joint ranges that it is set to.
    pub fn kinematics(&self) -> Kinematics {
        let mut kinematics = Kinematics::new(self.model, self.firmware.joint_zero());
        let usual = (self.model == Model::Piper).then_some(USUAL_JOINT6_LIMIT.to_radians());
        if let Some(limit) = self.joint6_limit.or(usual) {
            assert!(kinematics.narrow(JOINTS - 1, -limit..=limit), "joint 6's limit is not negative");
        }
        kinematics
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Gripper {
    enabled: bool,
    target: f64,
    /// N·m.
    effort: f64,
    /// Where the motor has got to, and where the fingers have: they differ around an object.
    driven: f64,
    opening: f64,
    /// Flags that stay set, and keep it off, until a frame clears them.
    errors: u8,
}

#[derive(Debug)]
pub struct Emulator {
    body: Body,
    firmware: Firmware,
    status: ArmStatus,
    enabled: [bool; JOINTS],
    /// After a reset the first request to enable a joint does nothing.
    ignores_next_enable: [bool; JOINTS],
    /// A leader's mode, in which the speed cap does not apply. The status frame does not show it.
    is_high_follow: bool,
    target: Joints,
    zero_errors: Joints,
    speed: f64,
    gripper: Gripper,
    limits: [JointLimits; JOINTS],
    accelerations: [u16; JOINTS],
    collision_levels: [u8; JOINTS],
    gripper_parameters: GripperParameters,
    steps: u64,
    /// Answers wait for room on the bus; periodic feedback does not.
    answers: VecDeque<CanFrame>,
    outgoing: Vec<CanFrame>,
}

impl Emulator {
    /// The arm sends its feedback at this period, and is stepped at it.
    pub const STEP: Duration = Duration::from_millis(5);

    /// An arm just switched on: folded, in standby, without torque.
    pub fn new(settings: &EmulatorSettings) -> Self {
        let kinematics = settings.kinematics();
        let tenths = |angle: &f64| (angle.to_degrees() * 10.0).round() as i16;
        let speed = (FULL_SPEED * 100.0) as u16;
        let limits = std::array::from_fn(|index| {
            let range = &kinematics.ranges()[index];
            JointLimits { joint: index as u8 + 1, max: tenths(range.end()), min: tenths(range.start()), speed }
        });
        let still = [0.0; JOINTS];
        let (lag, sag) = (settings.lag.as_secs_f64(), settings.sag);
        Self {
            body: Body {
                kinematics,
                joints: still,
                velocities: still,
                efforts: still,
                lag,
                sag,
                blocked: [false; JOINTS],
            },
            firmware: settings.firmware,
            status: ArmStatus::default(),
            enabled: [false; JOINTS],
            ignores_next_enable: [false; JOINTS],
            is_high_follow: false,
            target: still,
            zero_errors: settings.zero_errors,
            speed: 0.0,
            gripper: Gripper::default(),
            limits,
            accelerations: [500; JOINTS],
            collision_levels: [0; JOINTS],
            gripper_parameters: GripperParameters {
                leader_stroke_percent: 100,
                range_mm: settings.gripper_range_mm,
                leader_friction: 1,
            },
            steps: 0,
            answers: VecDeque::new(),
            outgoing: Vec::new(),
        }
    }

    /// An arm just switched on, which was left in `pose`. That may be outside its limits.
    pub fn resting(settings: &EmulatorSettings, pose: &JointState) -> Self {
        let mut arm = Self::new(settings);
        arm.body.joints = pose.joints;
        (arm.gripper.opening, arm.gripper.driven) = (pose.gripper, pose.gripper);
        arm
    }

    /// An arm that an earlier run left holding a pose.
    pub fn holding(settings: &EmulatorSettings, pose: &JointState) -> Self {
        let mut arm = Self::new(settings);
        (arm.body.joints, arm.target, arm.speed) = (pose.joints, pose.joints, FULL_SPEED);
        (arm.status.control, arm.status.movement, arm.enabled) = (CONTROL_CAN, MOVE_JOINT, [true; JOINTS]);
        arm.gripper = Gripper {
            enabled: true,
            target: pose.gripper,
            effort: 1.0,
            driven: pose.gripper,
            opening: pose.gripper,
            errors: 0,
        };
        arm
    }

    pub fn kinematics(&self) -> &Kinematics {
        &self.body.kinematics
    }

    pub fn state(&self) -> JointState {
        JointState { joints: self.body.joints, gripper: self.gripper.opening }
    }

    /// In words, for whoever is watching.
    pub fn condition(&self) -> &'static str {
        if self.status.status == STATUS_EMERGENCY_STOP {
            "emergency stop: the arm sinks"
        } else if self.enabled.contains(&false) {
            "no torque: the arm falls unless it is folded"
        } else if self.status.status != 0 {
            "enabled, with a fault"
        } else if self.is_high_follow {
            "enabled, in high-follow mode: no speed cap until a reset"
        } else if self.is_following() {
            "enabled, following joint targets"
        } else {
            "enabled, in standby"
        }
    }

    /// Makes a joint immovable, as an obstacle or a frozen drive would. Counts from zero.
    pub fn block_joint(&mut self, index: usize, blocked: bool) {
        self.body.blocked[index] = blocked;
    }

    /// Makes a joint read `angle` less than it is, as an overload has been seen to. Counts from zero.
    pub fn slip_joint(&mut self, index: usize, angle: f64) {
        self.zero_errors[index] += angle;
    }

    /// Sets error flags on the gripper, which turn it off until they are cleared.
    pub fn trip_gripper(&mut self, flags: u8) {
        self.gripper.errors |= flags;
        self.gripper.enabled = false;
    }

    /// The opening that the gripper's motor is driving to, m, and the effort it may use, N·m.
    pub fn gripper_drive(&self) -> (f64, f64) {
        (self.gripper.driven, self.gripper.effort)
    }

    /// Takes the next step: obeys what has arrived on the bus, moves, and sends feedback. `fingers` is the
    /// opening that a simulated world allows; without one they move freely.
    pub fn step(&mut self, bus: &mut dyn Bus, fingers: Option<f64>) -> io::Result<()> {
        while let Some(frame) = bus.receive()? {
            match HostFrame::decode(&frame) {
                Some(HostFrame::Request(request)) => self.obey(request),
                Some(frame @ HostFrame::Forbidden(Forbidden::UnplannedMode { control, movement, .. })) => {
                    self.is_high_follow |= frame.is_high_follow();
                    (self.status.control, self.status.movement, self.speed) = (control, movement, FULL_SPEED);
                }
                Some(HostFrame::Forbidden(_)) | None => {}
            }
        }
        self.advance(fingers);
        self.report();
        while self.answers.front().is_some_and(|answer| bus.send(&[*answer]).is_ok()) {
            self.answers.pop_front();
        }
        // An arm does not care whether anyone is reading.
        bus.send(&self.outgoing).ok();
        self.outgoing.clear();
        self.steps += 1;
        Ok(())
    }

    fn is_following(&self) -> bool {
        (self.status.control, self.status.movement) == (CONTROL_CAN, MOVE_JOINT)
    }

    fn obey(&mut self, request: Request) {
        let named = |joint: u8| (0..JOINTS).filter(move |index| joint >= ALL_JOINTS || usize::from(joint) == index + 1);
        let index_of = |joint: u8| named(joint).next().filter(|_| joint < ALL_JOINTS);
        match request {
            Request::EmergencyStop => self.status.status = STATUS_EMERGENCY_STOP,
            Request::Reset => {
                self.zero_errors = [0.0; JOINTS];
                self.status = ArmStatus { control: CONTROL_STANDBY, ..ArmStatus::default() };
                self.enabled = [false; JOINTS];
                self.ignores_next_enable = [true; JOINTS];
                self.gripper.enabled = false;
                self.is_high_follow = false;
            }
            Request::Mode { control, movement, speed_percent, .. } => {
                (self.status.control, self.status.movement) = (control, movement);
                let percent = if self.is_high_follow { 100 } else { speed_percent.min(100) };
                self.speed = FULL_SPEED * f64::from(percent) / 100.0;
            }
            Request::JointTarget { pair, angles } => self.aim(usize::from(pair) * 2, angles),
            Request::Gripper { opening, effort, enable, clear_error } => {
                let range = f64::from(self.gripper_parameters.range_mm) / 1000.0;
                if clear_error {
                    self.gripper.errors = 0;
                }
                self.switch_gripper(enable);
                self.gripper.target = from_micrometres(opening).clamp(0.0, range);
                self.gripper.effort = f64::from(effort.min(5000)) / 1000.0;
            }
            Request::Enable { joint } | Request::Disable { joint } => {
                let enable = matches!(request, Request::Enable { .. });
                for index in named(joint) {
                    self.enabled[index] = enable && !std::mem::take(&mut self.ignores_next_enable[index]);
                }
                if joint >= ALL_JOINTS {
                    self.switch_gripper(enable);
                }
            }
            Request::QueryLimits { joint } => {
                named(joint).for_each(|index| self.answer(Feedback::Limits(self.limits[index])))
            }
            Request::QueryAcceleration { joint } => named(joint).for_each(|index| {
                self.answer(Feedback::Acceleration { joint: index as u8 + 1, acceleration: self.accelerations[index] });
            }),
            Request::QueryCollisionLevels => self.answer(Feedback::CollisionLevels(self.collision_levels)),
            Request::QueryGripperParameters => self.answer(Feedback::GripperParameters(self.gripper_parameters)),
            Request::QueryFirmware => {
                // 88 bytes, with the version at byte 60.
                let text = format!("{:60}{:28}", format!("H-V1.2-1 {EMULATOR_MARK}"), self.firmware.to_string());
                for part in text.as_bytes().as_chunks::<8>().0 {
                    self.answer(Feedback::FirmwareText(*part));
                }
            }
            Request::SetLimits(new) => {
                if let Some(old) = index_of(new.joint).map(|index| &mut self.limits[index]) {
                    let keep = |new: i16, old: i16| if new == i16::MAX { old } else { new };
                    (old.max, old.min) = (keep(new.max, old.max), keep(new.min, old.min));
                    old.speed = keep(new.speed.cast_signed(), old.speed.cast_signed()).cast_unsigned();
                }
            }
            Request::SetAcceleration { joint, acceleration } => {
                named(joint).for_each(|index| self.accelerations[index] = acceleration.min(500));
            }
            Request::SetCollisionLevels(levels) => self.collision_levels = levels,
            Request::SetGripperParameters(parameters) => self.gripper_parameters = parameters,
            Request::Teach { .. } | Request::PoseTarget { .. } | Request::Role { .. } | Request::ClearErrors { .. } => {
            }
        }
        if let id @ (0x474 | 0x475 | 0x47A | 0x47D) = request.encode().id {
            self.answer(Feedback::Acknowledgement { setting: id as u8, zeroed: 0 });
        }
    }

    /// Once it is on, it goes to its last target, which is closed after power-up.
    fn switch_gripper(&mut self, on: bool) {
        self.gripper.enabled = on && self.gripper.errors == 0 && self.gripper_parameters.range_mm > 0;
    }

    /// A target beyond a limit latches a fault, and targets are ignored from then on.
    fn aim(&mut self, first: usize, angles: [i32; 2]) {
        for (index, angle) in (first..).zip(angles) {
            let limits = self.limits[index];
            if self.status.status != 0 {
                return;
            } else if (i32::from(limits.min) * 100..=i32::from(limits.max) * 100).contains(&angle) {
                self.target[index] = from_millidegrees(angle);
            } else {
                self.status.status = STATUS_OVER_LIMIT;
                self.status.over_limit |= 1 << index;
            }
        }
    }

    fn advance(&mut self, fingers: Option<f64>) {
        let seconds = Self::STEP.as_secs_f64();
        let drives = std::array::from_fn(|index| match self.enabled[index] {
            false => Drive::Limp,
            true if self.status.status == STATUS_EMERGENCY_STOP => Drive::Damped,
            true => Drive::Follow {
                target: self.target[index] + self.zero_errors[index],
                speed: if self.is_following() { self.speed } else { 0.0 },
            },
        });
        self.body.step(&drives, seconds);
        self.status.moving = u8::from(self.body.velocities.iter().any(|velocity| velocity.abs() > 0.005));

        let gripper = &mut self.gripper;
        gripper.driven = match gripper.enabled {
            true => {
                gripper.target.clamp(gripper.driven - GRIPPER_SPEED * seconds, gripper.driven + GRIPPER_SPEED * seconds)
            }
            false => gripper.opening,
        };
        gripper.opening = fingers.unwrap_or(gripper.driven);
    }

    fn report(&mut self) {
        let joints = std::array::from_fn(|index| self.body.joints[index] - self.zero_errors[index]);
        let model = self.body.kinematics.model();
        let flange = self.body.kinematics.base_from_flange(&joints) * model.vendor_flange_from_flange().inverse();
        let flags = |enabled: bool| if enabled { FLAG_ENABLED } else { 0 };

        self.say(Feedback::Status(self.status));
        for (pair, values) in (0..).zip(to_pose_pairs(&flange)) {
            self.say(Feedback::Pose { pair, values });
        }
        for pair in 0..3 {
            self.say(Feedback::Joints { pair, angles: joint_pair(&joints, pair) });
        }
        let Gripper { enabled, effort, driven, opening, errors, .. } = self.gripper;
        let effort = if opening > driven + 0.002 { (effort * 1000.0) as i16 } else { 0 };
        self.say(Feedback::Gripper(GripperState {
            opening: to_micrometres(opening),
            effort,
            flags: flags(enabled) | errors,
        }));
        for (index, angle) in joints.iter().enumerate() {
            let (speed, position) = ((self.body.velocities[index] * 1000.0) as i16, (angle * 1000.0) as i32);
            let current = (self.body.efforts[index] / torque_constants(model)[index] * 1000.0) as i16;
            self.say(Feedback::Motor { index: index as u8, speed, current, position });
        }
        if self.steps.is_multiple_of(DRIVER_DIVIDER) {
            for (index, enabled) in (0..).zip(self.enabled) {
                let flags = flags(enabled);
                let state = DriverState { voltage: 240, driver_celsius: 35, motor_celsius: 30, flags, bus_current: 0 };
                self.say(Feedback::Driver { index, state });
            }
        }
    }

    fn answer(&mut self, feedback: Feedback) {
        if self.answers.len() < MAX_ANSWERS {
            self.answers.push_back(feedback.encode());
        }
    }

    fn say(&mut self, feedback: Feedback) {
        self.outgoing.push(feedback.encode());
    }
}
