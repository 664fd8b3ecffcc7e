//! Why the arm stopped, or would not start.

use std::sync::Arc;
use std::time::Duration;

/// Each message gives the cause, the evidence and the next step. Making or cloning one of the faults that
/// the servo raises does not allocate.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and its fields mean")]
pub enum Fault {
    #[error("no {what} from the arm for {} ms (limit {} ms). Check its power and the CAN cable.", age.as_millis(), limit.as_millis())]
    StaleFeedback { what: &'static str, age: Duration, limit: Duration },

    #[error("the arm reports {cause}{}. {advice}", joint.map(|joint| format!(" on joint {joint}")).unwrap_or_default())]
    Arm { cause: &'static str, joint: Option<u8>, advice: &'static str },

    #[error("the arm reports {cause}{}. {advice}", joint.map(|joint| format!(" on joint {joint}")).unwrap_or_default())]
    Obstructed { cause: &'static str, joint: Option<u8>, advice: &'static str },

    #[error("the CAN bus failed while {doing}: {}. Check the adapter, the cable and the arm's power.", std::io::Error::from_raw_os_error(*errno))]
    Bus { doing: &'static str, errno: i32 },

    #[error(
        "something else is commanding the arm (CAN ID {id:#05X}), so Chanter sends nothing. \
         Stop the other program. If it is a leader arm, fold the follower with it, unplug the leader, and run `chanter arm reset`."
    )]
    OtherSender { id: u16 },

    #[error(
        "joint {joint} has stayed {:.1} degrees behind its target for {} ms. \
         Check for an obstacle; if the arm is only slow, raise limits.lag_ms.", lead.to_degrees(), duration.as_millis()
    )]
    NotFollowing { joint: usize, lead: f64, duration: Duration },

    #[error(
        "joint {joint} reads {:.1} degrees, {:.1} outside its limits. \
         If the motors are on or the reading is wrong, support the arm and run `chanter arm reset`. \
         Then move the joint inside by hand.", angle.to_degrees(), excess.to_degrees()
    )]
    StartsOutsideLimits { joint: usize, angle: f64, excess: f64 },

    #[error(
        "joint {joint} rests outside its limits at {:.1} degrees, and bringing it in would press the tool into the table. \
         Fold the arm by hand; if its motors are on, first support it and run `chanter arm reset`.", angle.to_degrees()
    )]
    TableInTheWay { joint: usize, angle: f64 },

    #[error(
        "joint {joint} is stuck {:.1} degrees outside its limits, and its motor is still pulling it in. \
         Clear its way; or support the arm and run `chanter arm reset`, which turns its motors off.", excess.to_degrees()
    )]
    StuckOutsideLimits { joint: usize, excess: f64 },

    #[error(
        "stopped on request. The arm cannot hold joint {joint} outside its limits, so that goes on slowly to its limit and holds there."
    )]
    StoppedOutsideLimits { joint: usize },

    #[error("camera \"{camera}\": newest frame is {} ms old (limit {} ms). Check its cable and the machine's load.", age.as_millis(), limit.as_millis())]
    StaleCamera { camera: Arc<str>, age: Duration, limit: Duration },

    #[error("the simulator has not drawn camera \"{camera}\" for {} ms, because the machine is overloaded. Close other programs, or lower the camera's size.", age.as_millis())]
    SimulatorStarved { camera: Arc<str>, age: Duration },

    #[error("Chanter did not run for {} ms: the process was paused, or the machine was suspended or overloaded. Check the workspace, and run the command again.", .0.as_millis())]
    HostStalled(Duration),

    #[error("recording and publishing have been stuck for {} s. Check the disk and the machine's load.", .0.as_secs())]
    ObserverStalled(Duration),

    #[error("the terminal has accepted no output for {} s, so a stop key might not get through. Check its connection.", .0.as_secs())]
    TerminalStalled(Duration),

    #[error(
        "joint {joint}'s reading jumped by {:.0} degrees, so its zero has slipped or its encoder has failed. \
         Support the arm, run `chanter arm reset`, and then `chanter calibrate --check`.", jump.to_degrees()
    )]
    Jumped { joint: usize, jump: f64 },

    #[error("the arm did not reach the folded pose, so its motors stay on. Clear its way and park it again.")]
    NotFolded,

    #[error("stopped on request; the arm has not been moved.")]
    Stopped,

    #[error("a target was NaN or infinite. Check the policy with `chanter infer`.")]
    NotFinite,

    #[error("the policy failed: {0}. Check it with `chanter infer`.")]
    Policy(Arc<str>),

    #[error("the policy gave no answer in {} ms. If it is only slow, raise its timeout_ms.", .0.as_millis())]
    PolicyTimeout(Duration),

    #[error(
        "what the cameras see is unlike the training data: its novelty is {novelty:.2} (limit {limit}). \
         Check the scene, the light and the cameras, or raise novelty.hold_above."
    )]
    Novel { novelty: f32, limit: f32 },

    #[error("the novelty monitor failed: {0}. Check it with `chanter doctor`.")]
    Monitor(Arc<str>),

    #[error("the link to the policy's server is lost: {0}. Check the server and the network.")]
    LinkLost(Arc<str>),
}

/// What a fault says about a trial that it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The policy caused it, so the trial is a failure.
    Policy,
    /// The scene was too novel. The trial is a failure, unless the operator finds that the scene was wrong.
    Scene,
    /// The hardware, the host or the network caused it, so the trial is void.
    Rig,
}

impl Fault {
    /// Who is to blame for this fault.
    pub fn blame(&self) -> Blame {
        match self {
            Self::NotFinite
            | Self::Policy(_)
            | Self::PolicyTimeout(_)
            | Self::NotFollowing { .. }
            | Self::Obstructed { .. } => Blame::Policy,
            Self::Novel { .. } => Blame::Scene,
            Self::StaleFeedback { .. }
            | Self::Arm { .. }
            | Self::Bus { .. }
            | Self::OtherSender { .. }
            | Self::StartsOutsideLimits { .. }
            | Self::TableInTheWay { .. }
            | Self::StuckOutsideLimits { .. }
            | Self::StoppedOutsideLimits { .. }
            | Self::StaleCamera { .. }
            | Self::SimulatorStarved { .. }
            | Self::HostStalled(_)
            | Self::ObserverStalled(_)
            | Self::TerminalStalled(_)
            | Self::Jumped { .. }
            | Self::NotFolded
            | Self::Stopped
            | Self::Monitor(_)
            | Self::LinkLost(_) => Blame::Rig,
        }
    }
}
