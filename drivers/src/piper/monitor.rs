//! The newest of each kind of feedback, its age, and what it says is wrong.

use std::time::Duration;

use chanter_runtime::kinematics::{Model, Pose};
use chanter_runtime::{Dynamics, Fault, JOINTS, JointState, SERVO_PERIOD, Time};

use super::feedback::{ArmStatus, DriverState, FLAG_ENABLED, Feedback, GripperState};
use super::request::{CONTROL_CAN, CONTROL_TEACH, FIRST_UNPLANNED_MOVE, MOVE_JOINT, Request};
use super::units::{MotorReading, from_micrometres, from_millidegrees, from_pose_pairs, to_dynamics};
use crate::can::CanFrame;

/// Status, joints and gripper come every 5 ms.
const FAST_LIMIT: Duration = Duration::from_millis(100);
/// The drivers report at 40 Hz, or at 10 Hz by another account.
const SLOW_LIMIT: Duration = Duration::from_millis(350);
/// No joint of any model can be further than this from zero, 0.001 degree.
pub(super) const PLAUSIBLE_ANGLE: i32 = 200_000;

/// Five times what a falling joint covers between two frames, 0.001 degree.
const JUMP: i32 = 15_000;
/// A reading that jumps is believed once it has come this many times; before that it may be a garbled frame.
const JUMP_FRAMES: u8 = 3;

const JOINT_FRAMES: [&str; 3] =
    ["angles of joints 1 and 2 (0x2A5)", "angles of joints 3 and 4 (0x2A6)", "angles of joints 5 and 6 (0x2A7)"];
const DRIVER_FRAMES: [&str; JOINTS] = [
    "state of motor 1 (0x261)",
    "state of motor 2 (0x262)",
    "state of motor 3 (0x263)",
    "state of motor 4 (0x264)",
    "state of motor 5 (0x265)",
    "state of motor 6 (0x266)",
];

const RESET: &str = "Clear the cause, support the arm, and run `chanter arm reset`, which turns its motors off.";
const COOL: &str = "Support the arm, switch it off, and let it cool.";
const POWER: &str = "Check the 24 V supply.";

/// There is no default value: a silent arm must not read as an arm at zero.
#[derive(Clone, Copy, Debug)]
struct Latest<T>(Option<(T, Time)>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Copy> Latest<T> {
    /// For feedback that Chanter can do without.
    fn if_fresh(&self, now: Time) -> Option<T> {
        self.fresh(now, "", FAST_LIMIT).ok()
    }

    fn fresh(&self, now: Time, what: &'static str, limit: Duration) -> Result<T, Fault> {
        let age = now.since(self.0.map_or(Time::ZERO, |(_, heard)| heard));
        self.0.filter(|_| age <= limit).map(|(value, _)| value).ok_or(Fault::StaleFeedback { what, age, limit })
    }
}

#[derive(Debug, Default)]
pub(super) struct Monitor {
    /// Time spent listening. A host that was itself paused has no grounds to call the arm silent.
    listened: Time,
    last_poll: Option<Time>,
    status: Latest<ArmStatus>,
    joints: [Latest<[i32; 2]>; 3],
    flange: [Latest<[i32; 2]>; 3],
    motors: [Latest<MotorReading>; JOINTS],
    gripper: Latest<GripperState>,
    drivers: [Latest<DriverState>; JOINTS],
    /// The first command that came from someone else.
    other_sender: Option<CanFrame>,
    /// For each pair of joints, how many frames in a row have been far from the reading before them.
    doubted: [u8; 3],
    jump: Option<Fault>,
    pub ignores_gripper: bool,
    /// Polls left in which a far reading only means that frames were lost while the host was paused.
    catching_up: u8,
    /// The ID of what looks like a status frame moved by an offset.
    pub shifted_status: Option<u16>,
}

impl Monitor {
    pub fn poll_at(&mut self, now: Time) {
        let last = self.last_poll.replace(now).unwrap_or(now);
        self.listened += now.since(last).min(2 * SERVO_PERIOD);
        self.catching_up = if now.since(last) > 5 * SERVO_PERIOD { 2 } else { self.catching_up.saturating_sub(1) };
    }

    /// What was learned of other nodes, and of a slipped joint, still holds.
    pub fn forget_feedback(&mut self) {
        *self = Self {
            other_sender: self.other_sender,
            jump: self.jump.take(),
            ignores_gripper: self.ignores_gripper,
            ..Self::default()
        };
    }

    /// Takes in a frame, and gives it back if it is the answer to a query.
    pub fn hear(&mut self, frame: &CanFrame) -> Option<Feedback> {
        match frame.id {
            0x150..=0x15F | 0x471 => self.other_sender = self.other_sender.or(Some(*frame)),
            0x2B1 | 0x2C1 | 0x3A1 => self.shifted_status = Some(frame.id),
            _ => {}
        }
        let now = self.listened;
        match Feedback::decode(frame)? {
            Feedback::Status(status) => self.status = Latest(Some((status, now))),
            Feedback::Joints { pair, angles } => self.hear_joints(pair.into(), angles),
            Feedback::Gripper(state) => self.gripper = Latest(Some((state, now))),
            Feedback::Driver { index, state } => self.drivers[usize::from(index)] = Latest(Some((state, now))),
            Feedback::Pose { pair, values } => self.flange[usize::from(pair)] = Latest(Some((values, now))),
            Feedback::Motor { index, speed, current, .. } => {
                self.motors[usize::from(index)] = Latest(Some((MotorReading { speed, current }, now)));
            }
            reply => return Some(reply),
        }
        None
    }

    fn hear_joints(&mut self, pair: usize, angles: [i32; 2]) {
        // An impossible angle counts as no angle.
        if !angles.iter().all(|angle| (-PLAUSIBLE_ANGLE..=PLAUSIBLE_ANGLE).contains(angle)) {
            return;
        }
        let before = self.joints[pair].fresh(self.listened, "", FAST_LIMIT / 2).ok().filter(|_| self.catching_up == 0);
        let mut changes = before.into_iter().flat_map(|before| [0, 1].map(|side| (side, angles[side] - before[side])));
        if let Some((side, change)) = changes.find(|(_, change)| change.abs() > JUMP) {
            self.doubted[pair] += 1;
            if self.doubted[pair] < JUMP_FRAMES {
                return;
            }
            // The new reading is kept: the arm steers by it, so holding there is what keeps it still.
            self.jump.get_or_insert(Fault::Jumped { joint: pair * 2 + side + 1, jump: from_millidegrees(change) });
        }
        self.doubted[pair] = 0;
        self.joints[pair] = Latest(Some((angles, self.listened)));
    }

    pub fn status(&self) -> Result<ArmStatus, Fault> {
        self.status.fresh(self.listened, "status (0x2A1)", FAST_LIMIT)
    }

    pub fn gripper(&self) -> Result<GripperState, Fault> {
        self.gripper.fresh(self.listened, "state of the gripper (0x2A8)", FAST_LIMIT)
    }

    pub fn driver(&self, index: usize) -> Result<DriverState, Fault> {
        self.drivers[index].fresh(self.listened, DRIVER_FRAMES[index], SLOW_LIMIT)
    }

    pub fn measured(&self) -> Result<JointState, Fault> {
        let mut joints = [0.0; JOINTS];
        for (pair, angles) in joints.chunks_mut(2).enumerate() {
            let heard = self.joints[pair].fresh(self.listened, JOINT_FRAMES[pair], FAST_LIMIT)?;
            angles.copy_from_slice(&heard.map(from_millidegrees));
        }
        Ok(JointState { joints, gripper: from_micrometres(self.gripper()?.opening) })
    }

    /// Where the arm's own kinematics put its flange. Some arms do not say, and no flange can be at all zeros.
    pub fn flange(&self) -> Option<Pose> {
        let [first, second, third] = self.flange.map(|pair| pair.if_fresh(self.listened));
        let pairs = [first?, second?, third?];
        (pairs != [[0; 2]; 3]).then(|| from_pose_pairs(pairs))
    }

    pub fn dynamics(&self, model: Model) -> Dynamics {
        let motors = self.motors.map(|motor| motor.if_fresh(self.listened));
        to_dynamics(model, motors, self.gripper().ok().map(|gripper| gripper.effort))
    }

    /// Every kind of feedback that Chanter needs is fresh.
    pub fn check_heard(&self) -> Result<(), Fault> {
        self.status()?;
        self.measured()?;
        (0..JOINTS).try_for_each(|index| self.driver(index).map(drop))
    }

    pub fn check_alone(&self) -> Result<(), Fault> {
        match self.other_sender {
            None => Ok(()),
            Some(frame) if frame == Request::EmergencyStop.encode() => {
                Err(Fault::Arm { cause: "an emergency stop", joint: None, advice: RESET })
            }
            Some(CanFrame { id, .. }) => Err(Fault::OtherSender { id }),
        }
    }

    /// Nothing else is in charge of the arm: no other program, no leader, and not its own teach button.
    pub fn check_free(&self) -> Result<(), Fault> {
        self.check_alone()?;
        match self.status.0 {
            Some((status, _)) if status.control == CONTROL_TEACH => Err(Fault::Arm {
                cause: "teach mode, which outranks CAN",
                joint: None,
                advice: "Fold the arm by hand, end the mode with its button, and run `chanter arm reset`.",
            }),
            _ => Ok(()),
        }
    }

    /// The arm is heard, free, and reports nothing wrong.
    pub fn check_well(&self) -> Result<(), Fault> {
        self.check_free()?;
        self.check_heard()?;
        self.jump.clone().map_or(Ok(()), Err)?;
        check_status(&self.status()?)?;
        for index in 0..JOINTS {
            let flags = self.driver(index)?.flags;
            let joint = Some(index as u8 + 1);
            if let Some((cause, advice)) = first_flag(flags, &OBSTRUCTION_FLAGS) {
                return Err(Fault::Obstructed { cause, joint, advice });
            } else if let Some((cause, advice)) = first_flag(flags, &JOINT_FLAGS) {
                return Err(Fault::Arm { cause, joint, advice });
            }
        }
        Ok(())
    }

    pub fn check_enabled(&self) -> Result<(), Fault> {
        (0..JOINTS).try_for_each(|index| match self.driver(index)?.flags & FLAG_ENABLED {
            0 => Err(Fault::Arm { cause: "no torque", joint: Some(index as u8 + 1), advice: RESET }),
            _ => Ok(()),
        })
    }

    pub fn check_disabled(&self) -> Result<(), Fault> {
        (0..JOINTS).try_for_each(|index| match self.driver(index)?.flags & FLAG_ENABLED {
            0 => Ok(()),
            _ => Err(Fault::Arm {
                cause: "that it is still enabled",
                joint: Some(index as u8 + 1),
                advice: "Park it again.",
            }),
        })
    }

    /// Going straight from MIT to joint control has been seen to shift a joint's zero.
    pub fn check_planned(&self) -> Result<(), Fault> {
        match self.status()?.movement {
            ..FIRST_UNPLANNED_MOVE => Ok(()),
            _ => Err(Fault::Arm { cause: "MIT mode, left by another program", joint: None, advice: RESET }),
        }
    }

    pub fn check_mode(&self) -> Result<(), Fault> {
        match self.status()? {
            ArmStatus { control: CONTROL_CAN, movement: MOVE_JOINT, .. } => Ok(()),
            _ => Err(Fault::Arm { cause: "a mode other than joint control over CAN", joint: None, advice: RESET }),
        }
    }

    pub fn check_gripper(&self) -> Result<(), Fault> {
        first_flag(self.gripper()?.flags, &GRIPPER_FLAGS)
            .filter(|_| !self.ignores_gripper)
            .map_or(Ok(()), |(cause, advice)| Err(Fault::Arm { cause, joint: None, advice }))
    }
}

type Flag = (u8, &'static str, &'static str);

const STATUS_COLLISION: u8 = 7;
const OBSTRUCTION_FLAGS: [Flag; 2] = [(4, "a collision", RESET), (7, "a stall", RESET)];

const JOINT_FLAGS: [Flag; 5] = [
    (0, "low voltage", POWER),
    (1, "an overheated motor", COOL),
    (2, "too much current", RESET),
    (3, "an overheated driver", COOL),
    (5, "a driver error", RESET),
];

/// Enabling the arm clears these errors, unless their cause remains.
const CLEAR: &str = "The next command that moves the arm tries to clear that.";

const GRIPPER_FLAGS: [Flag; 6] = [
    (0, "low voltage at the gripper", POWER),
    (1, "an overheated gripper motor", CLEAR),
    (
        2,
        "too much current in the gripper",
        "Lower limits.grip_effort. The next command that moves the arm tries to clear the error.",
    ),
    (3, "an overheated gripper driver", CLEAR),
    (4, "a fault in the gripper's sensor", CLEAR),
    (5, "an error in the gripper's driver", CLEAR),
];

fn first_flag(flags: u8, meanings: &[Flag]) -> Option<(&'static str, &'static str)> {
    meanings.iter().find(|(bit, ..)| flags >> bit & 1 == 1).map(|(_, cause, advice)| (*cause, *advice))
}

/// A status code is a fault by itself: arms have been seen to ignore commands with no error bit set.
fn check_status(status: &ArmStatus) -> Result<(), Fault> {
    let (cause, advice) = match (status.status, status.over_limit, status.link_lost) {
        (0, 0, 0) => return Ok(()),
        (1, ..) => ("an emergency stop", RESET),
        (2, ..) => ("a pose that it cannot solve", RESET),
        (3, ..) => ("a singular pose", RESET),
        (4, ..) | (0, 1.., _) => ("a target beyond its limits", RESET),
        (5 | 0, ..) => ("a lost link to a motor", RESET),
        (6, ..) => ("a brake that has not released", RESET),
        (STATUS_COLLISION, ..) => ("a collision", RESET),
        (8, ..) => ("being dragged too fast", RESET),
        (9, ..) => ("a joint fault", RESET),
        (0xB..=0xD, ..) => ("a teach recording or replay", RESET),
        (0xE, ..) => ("an overheated controller", COOL),
        (0xF, ..) => ("an overheated braking resistor", COOL),
        _ => ("an unnamed fault", RESET),
    };
    let joints = (status.over_limit | status.link_lost) & 0x3F;
    let joint = (joints != 0).then(|| joints.trailing_zeros() as u8 + 1);
    match status.status {
        STATUS_COLLISION => Err(Fault::Obstructed { cause, joint, advice }),
        _ => Err(Fault::Arm { cause, joint, advice }),
    }
}
