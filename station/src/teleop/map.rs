//! Finds each joint's servo by watching which one the operator turns.

use std::fs;
use std::path::PathBuf;

use chanter_runtime::{JOINTS, Stop};
use chanter_teleop::{Axis, DeviceError, GripperAxis, Mapping, ServoBus, turn_between};
use serde_json::json;

use crate::launch::TeleopDevice;
use crate::operator::{self, Operator};
use crate::{BadInput, Error, Launch, Result};

/// What to ask for, and whether that turns a PiPER's joint the positive way.
const MOVES: [(&str, bool); JOINTS] = [
    ("turn the base anticlockwise, as seen from above", true),
    ("raise the upper arm", true),
    ("open the elbow", false),
    ("roll the forearm clockwise, as seen from the elbow", true),
    ("bend the wrist so that the gripper points down", true),
    ("roll the gripper clockwise, as seen from the wrist", true),
];
/// One servo must turn by this much, rad.
const LEAST_TURN: f64 = 0.25;
/// The others may turn by this share of that.
const OTHERS_SHARE: f64 = 0.5;

struct Guide<'a> {
    bus: ServoBus,
    /// The servos that have no axis yet.
    free: Vec<u8>,
    operator: &'a dyn Operator,
    stop: &'a Stop,
}

fn device_error(error: DeviceError) -> Error {
    Error::Device(error.to_string())
}

impl Guide<'_> {
    fn counts(&mut self) -> Result<Vec<i32>> {
        self.bus.positions(&self.free).map_err(device_error)
    }

    /// The servo that the operator turns, and its counts before and after. `None` if the leader has no such axis.
    fn find(&mut self, step: &str, request: &str) -> Result<Option<(u8, i32, i32)>> {
        while !self.free.is_empty() {
            let before = self.counts()?;
            if self
                .operator
                .ask(&format!("{step}: {request}, and press Enter (or type skip)."), self.stop)?
                .starts_with('s')
            {
                break;
            }
            let after = self.counts()?;
            let turns: Vec<_> = before.iter().zip(&after).map(|(from, to)| turn_between(*from, *to).abs()).collect();
            let most = turns.iter().copied().fold(0.0, f64::max);
            match Vec::from_iter((0..turns.len()).filter(|index| turns[*index] > OTHERS_SHARE * most))[..] {
                [index] if most > LEAST_TURN => {
                    return Ok(Some((self.free.remove(index), before[index], after[index])));
                }
                _ => {
                    let degrees: Vec<_> = turns.iter().map(|turn| turn.to_degrees().round()).collect();
                    let problem = format!(
                        "Servos {:?} turned by {degrees:?} degrees; it should be one of them, by 15 or more.",
                        self.free
                    );
                    self.operator.ask(&format!("{problem} Move it back, and press Enter."), self.stop)?;
                }
            }
        }
        Ok(None)
    }
}

/// Guides the operator through moving each joint of a servo leader, and saves the mapping. The arm is not used.
pub fn map_leader(launch: &Launch, operator: &dyn Operator, stop: &Stop) -> Result<(PathBuf, Mapping)> {
    let setup = super::setup_of(launch)?;
    let TeleopDevice::Servos { protocol, port, baud, mapping: path } = &setup.device else {
        return Err(BadInput(format!(
            "only a \"dynamixel:PORT\" or \"feetech:PORT\" leader is mapped, and teleop.device is \"{}\"",
            setup.name
        ))
        .into());
    };
    operator::require(operator, "Run it in one")?;
    let mut bus = ServoBus::open(*protocol, port, *baud).map_err(device_error)?;
    let ids = bus.scan();
    if ids.is_empty() {
        return Err(Error::Failed(format!(
            "no servo with an ID up to 20 answers on {port} at {baud} baud. Check its power, and teleop.baud: a new Dynamixel is at 57600"
        )));
    }
    let mut guide = Guide { bus, free: ids.clone(), operator, stop };
    if path.exists() {
        operator::confirm(operator, &format!("Replace the mapping in {}?", path.display()), stop)?;
    }
    let folded = "Fold the leader as a parked PiPER is: facing forward, wrist straight, gripper closed. Press Enter.";
    operator.ask(&format!("Found the servos {ids:?}. {folded}"), stop)?;
    let zeros = guide.counts()?;
    let zero = |id| zeros[ids.iter().position(|known| *known == id).expect("it was found in the scan")];

    let mut mapping = Mapping { format: Mapping::FORMAT, protocol: *protocol, joints: [None; JOINTS], gripper: None };
    for (joint, (request, is_positive)) in MOVES.into_iter().enumerate() {
        let found = guide.find(&format!("Joint {}", joint + 1), &format!("{request}, by about 45 degrees"))?;
        mapping.joints[joint] = found.map(|(id, from, to)| Axis {
            id,
            zero: zero(id),
            reversed: (turn_between(from, to) > 0.0) != is_positive,
        });
    }
    mapping.gripper =
        guide.find("Gripper", "open it fully")?.map(|(id, _, open)| GripperAxis { id, closed: zero(id), open });

    let text = format!("{:#}\n", json!(mapping));
    Mapping::parse(&text)
        .map_err(|problem| Error::Failed(format!("the mapping was not saved: {problem}. Start again")))?;
    fs::write(path, text).map_err(Error::writing(path))?;
    Ok((path.clone(), mapping))
}
