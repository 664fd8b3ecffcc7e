//! The operator's device, opened and being read, and the keys that go with it.

use std::fs;
use std::path::Path;

use chanter_runtime::{Order, Steering};
use chanter_teleop::{
    DeviceError, KEYS, Keyboard, Mapping, PiperLeader, Presses, Protocol, Reader, ServoBus, ServoLeader,
};

use crate::launch::{Launch, TeleopDevice, TeleopSetup};
use crate::operator::{self, Key, KeyHandler};
use crate::{Error, Result, Station, rig};

pub(crate) struct TeleopInput {
    pub steering: Steering,
    pub reader: Reader,
    /// If the device is the keyboard.
    presses: Option<Presses>,
}

impl TeleopInput {
    /// The device with which the operator can take the arm from a policy. Without a keyboard there is no key for that.
    pub fn for_takeover(station: &Station) -> Result<Option<Self>> {
        let setup = station.launch.teleop.as_ref().filter(|_| station.operator.is_present());
        setup.map_or(Ok(None), |setup| Self::open(station, setup, false))
    }

    /// `None` for a device that is not steered through Chanter. Unless `is_alone`, a policy has the arm at first.
    pub fn open(station: &Station, setup: &TeleopSetup, is_alone: bool) -> Result<Option<Self>> {
        let steering = Steering::new(is_alone, setup.jog_speeds);
        let inputs = steering.inputs.clone();
        let mut presses = None;
        let reader = match setup.device.clone() {
            TeleopDevice::SharedBus | TeleopDevice::Scripted => return Ok(None),
            TeleopDevice::Keyboard => {
                operator::require(
                    station.operator,
                    "Run it in one (`ssh -t`), or set another teleop.device, such as \"scripted\"",
                )?;
                let (keyboard, its_keys) = Keyboard::new();
                presses = Some(its_keys);
                Reader::start(|| Ok(keyboard), inputs)
            }
            #[cfg(feature = "gamepad")]
            TeleopDevice::Gamepad => Reader::start(chanter_teleop::Gamepad::open, inputs),
            #[cfg(not(feature = "gamepad"))]
            TeleopDevice::Gamepad => Err(DeviceError::Unavailable(
                "this Chanter was built without gamepads. Install the release wheel, or build it with --features gamepad".into(),
            )),
            TeleopDevice::Piper(address) => {
                let leader = PiperLeader::new(rig::open_bus(&address)?);
                Reader::start(|| Ok(leader), inputs)
            }
            TeleopDevice::Servos { protocol, port, baud, mapping } => {
                let mapping = read_mapping(&mapping, protocol, station.launch)?;
                let gripper_range = station.launch.limits.gripper_range;
                Reader::start(
                    move || ServoLeader::new(ServoBus::open(protocol, &port, baud)?, mapping, gripper_range),
                    inputs,
                )
            }
        };
        let reader =
            reader.map_err(|error: DeviceError| Error::Device(format!("teleop.device \"{}\": {error}", setup.name)))?;
        Ok(Some(Self { steering, reader, presses }))
    }

    /// The rule for keys while the operator steers: one that has no job holds the arm, until Space resumes.
    pub fn steering_keys(&self) -> impl Fn(Key) + Send + use<> {
        let steering = self.steering.clone();
        let presses = self.presses.clone();
        move |key| match key {
            Key::Letter(' ') => steering.order(Order::PauseOrResume),
            Key::Letter(letter) if presses.as_ref().is_some_and(|presses| presses.press(letter)) => {}
            _ => steering.order(Order::Pause),
        }
    }

    /// The keys while a policy runs. `t` takes over and hands back, and Esc and `q` stop, as they do in `teleop`.
    pub fn takeover_keys(&self) -> KeyHandler {
        let steering = self.steering.clone();
        let steer = self.steering_keys();
        let mut has_arm = false;
        Box::new(move |key| {
            match key {
                Key::Letter('t') => {
                    has_arm = !has_arm;
                    steering.order(Order::SwapControl);
                }
                Key::Escape | Key::Letter('q') => return false,
                key if has_arm => steer(key),
                _ => return false,
            }
            true
        })
    }

    pub fn help(&self) -> String {
        let jogs =
            KEYS.iter().filter(|_| self.presses.is_some()).map(|(more, less, what)| format!("{more}/{less} {what}, "));
        jogs.collect::<String>() + "any other key holds, and Space resumes"
    }
}

fn read_mapping(path: &Path, protocol: Protocol, launch: &Launch) -> Result<Mapping> {
    let problem = match fs::read_to_string(path).map(|text| Mapping::parse(&text)) {
        Ok(Ok(mapping)) if mapping.protocol == protocol => return Ok(mapping),
        Ok(Ok(mapping)) => format!("it is for {:?} servos", mapping.protocol),
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Error::input(format!(
        "the leader's mapping {}: {problem}. Make one with `chanter teleop {} --map`",
        path.display(),
        launch.path.display()
    )))
}
