//! The operator's device, opened and being read, and the keys that go with it.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use chanter_runtime::{AXIS_NAMES, Operator, Order, TickRecord};
use chanter_teleop::{KEYS, Keyboard, Mapping, PiperLeader, Presses, Protocol, Reader, ServoBus, ServoLeader};

use crate::keyboard::{self, Key, KeyHandler};
use crate::launch::{Launch, TeleopDevice, TeleopSetup};
use crate::{BadInput, rig};

pub struct Desk {
    pub operator: Operator,
    pub reader: Reader,
    /// If the device is the keyboard.
    presses: Option<Presses>,
}

impl Desk {
    /// `None` for a device that is not steered through Chanter. Unless `is_alone`, a policy has the arm at first.
    pub fn open(launch: &Launch, setup: &TeleopSetup, is_alone: bool) -> Result<Option<Self>> {
        let operator = Operator::new(is_alone, setup.jog_speeds);
        let (inputs, gripper_range, mut presses) = (operator.inputs.clone(), launch.limits.gripper_range, None);
        let reader = match setup.device.clone() {
            TeleopDevice::SharedBus | TeleopDevice::Scripted => return Ok(None),
            TeleopDevice::Keyboard => {
                keyboard::require_operator(
                    "Run it in one (`ssh -t`), or set another teleop.device, such as \"scripted\"",
                )?;
                let (keyboard, its_keys) = Keyboard::new();
                presses = Some(its_keys);
                Reader::start(|| Ok(keyboard), inputs)
            }
            #[cfg(feature = "gamepad")]
            TeleopDevice::Gamepad => Reader::start(chanter_teleop::Gamepad::open, inputs),
            #[cfg(not(feature = "gamepad"))]
            TeleopDevice::Gamepad => Err(
                "this Chanter was built without gamepads. Install libudev-dev, and build it with --features gamepad"
                    .into(),
            ),
            TeleopDevice::Piper(address) => {
                let leader = PiperLeader::new(rig::open_bus(&address)?);
                Reader::start(|| Ok(leader), inputs)
            }
            TeleopDevice::Servos { protocol, port, baud, mapping } => {
                let mapping = read_mapping(&mapping, protocol, launch)?;
                Reader::start(
                    move || ServoLeader::new(ServoBus::open(protocol, &port, baud)?, mapping, gripper_range),
                    inputs,
                )
            }
        };
        let reader = reader.map_err(|problem| anyhow!("teleop.device \"{}\": {problem}", setup.name))?;
        Ok(Some(Self { operator, reader, presses }))
    }

    /// Takes the keys that steer, and says whether it knew the key.
    pub fn steering_keys(&self) -> impl Fn(Key) -> bool + Send + use<> {
        let (operator, presses) = (self.operator.clone(), self.presses.clone());
        move |key| match key {
            Key::Letter(' ') => {
                operator.order(Order::PauseOrResume);
                true
            }
            Key::Letter(letter) => presses.as_ref().is_some_and(|presses| presses.press(letter)),
            _ => false,
        }
    }

    /// While a policy runs: `t` takes over and hands back, and any key that does not steer is still a stop.
    pub fn takeover_keys(&self) -> KeyHandler {
        let (operator, steer, mut has_arm) = (self.operator.clone(), self.steering_keys(), false);
        Box::new(move |key| match key {
            Key::Letter('t') => {
                has_arm = !has_arm;
                operator.order(Order::SwapControl);
                true
            }
            key => has_arm && steer(key),
        })
    }

    pub fn help(&self) -> String {
        let jogs =
            KEYS.iter().filter(|_| self.presses.is_some()).map(|(more, less, what)| format!("{more}/{less} {what}, "));
        jogs.collect::<String>() + "Space holds and resumes"
    }
}

fn read_mapping(path: &Path, protocol: Protocol, launch: &Launch) -> Result<Mapping> {
    let mapping = fs::read_to_string(path).map_err(|error| error.to_string()).and_then(|text| Mapping::parse(&text));
    let problem = match mapping {
        Ok(mapping) if mapping.protocol == protocol => return Ok(mapping),
        Ok(mapping) => format!("it is for {:?} servos", mapping.protocol),
        Err(problem) => problem,
    };
    bail!(BadInput(format!(
        "the leader's mapping {}: {problem}. Make one with `chanter teleop {} --map`",
        path.display(),
        launch.path.display()
    )))
}

/// Where the leader is furthest from the arm.
pub fn gap(tick: &TickRecord) -> String {
    let (leader, arm) = (tick.requested, tick.executed);
    let degrees = leader.joints.iter().zip(arm.joints).map(|(leader, arm)| (leader - arm).to_degrees());
    let (name, off) = AXIS_NAMES.iter().zip(degrees).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).expect("joints");
    format!("{name} is {off:+.0}° off, the gripper {:+.0} mm", (leader.gripper - arm.gripper) * 1000.0)
}
