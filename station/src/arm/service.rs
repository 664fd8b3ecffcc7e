//! What is done to the arm without driving it.

use chanter_drivers::piper::{self, Health};
use chanter_runtime::{JOINTS, MonotonicClock, Stop};
use serde::Serialize;

use crate::launch::BusAddress;
use crate::rig::{self, Pace, Rig};
use crate::{Error, Launch, Result, Station};

/// How far a reading may change across a reset by settling alone, in degrees.
const SETTLING_FOLDED: f64 = 3.0;
const SETTLING_UNFOLDED: f64 = 8.0;

/// Sends the arm's own emergency stop: **the arm sinks**. Nothing comes first, unless the port cannot be opened.
pub fn emergency_stop(launch: &Launch) -> Result<()> {
    let mut bus = rig::open_bus(&launch.arm.bus).or_else(|error| {
        if !matches!(launch.arm.bus, BusAddress::Slcan(_)) {
            return Err(error);
        }
        // A serial port has to be given up by the Chanter that has it, which meanwhile holds the arm.
        let stopped = rig::stop_stations(Some(launch));
        rig::open_bus(&launch.arm.bus).map_err(|error| stopped.err().unwrap_or(error))
    })?;
    Ok(piper::emergency_stop(bus.as_mut(), &MonotonicClock::start())?)
}

/// What the arm says of itself.
pub struct ArmStatus {
    /// Its pose, its motors and any fault.
    pub health: Health,
    /// `None` if it could not be asked.
    pub firmware: Option<String>,
    /// The first thing that is wrong, in words.
    pub problem: Option<String>,
}

/// Whether another Chanter has the bus, and the bus is one that can be listened to beside it.
pub fn is_in_use_beside(launch: &Launch) -> Result<bool> {
    Ok(matches!(launch.arm.bus, BusAddress::SocketCan(_)) && !rig::holders(Some(launch))?.is_empty())
}

/// Listens to the arm. Only a caller that has locked the bus, and so has a `station`, also asks for the firmware.
pub fn status(launch: &Launch, station: Option<&Station>) -> Result<ArmStatus> {
    let rig = Rig::open(launch, None, Pace::Virtual, &Stop::default());
    let mut connection = rig.listen()?;
    let health = connection.health(rig.clock())?;
    // With another sender on the bus this sends nothing, and the status is shown without it.
    let identity = station.and_then(|_| connection.identify(rig.clock()).ok());
    let fault = health.problem.as_ref().or(health.gripper_error.as_ref());
    let problem = fault.map(ToString::to_string).or_else(|| rig.leader_record().problem());
    Ok(ArmStatus { health, firmware: identity.map(|identity| identity.firmware.to_string()), problem })
}

/// A joint whose reading changed across a reset.
#[derive(Serialize)]
pub struct Slip {
    /// Counted from 1.
    pub joint: usize,
    /// The change.
    pub degrees: f64,
}

/// What a reset found.
pub struct Reset {
    /// The joints whose zeros seem to have slipped.
    pub slipped: Vec<Slip>,
    /// Whether a leader had been on the bus. From now on Chanter takes it to be unplugged.
    pub had_leader: bool,
}

/// Clears faults and modes, and turns the motors off: **the arm falls** unless it is folded or supported. Without a
/// question to the operator, an arm that is not folded is reset only if `is_supported`.
pub fn reset(station: &Station, is_supported: bool) -> Result<Reset> {
    station.require_confirmer("Pass --yes to reset without being asked")?;
    let rig = Rig::open(station.launch, None, Pace::Virtual, &station.stop);
    let mut connection = rig.listen()?;
    let is_folded = connection.health(rig.clock())?.measured.is_folded();
    let leader_record = rig.leader_record();
    let had_leader = leader_record.problem().is_some();
    if !is_folded && !station.must_confirm() && !is_supported {
        // Parking is refused until the reset.
        let fold = if had_leader { "Fold it with the leader" } else { "Park it first" };
        return Err(Error::input(format!(
            "the arm is not folded, and a reset would drop it. {fold}; or hold it up and pass --yes --supported"
        )));
    }
    if had_leader {
        station.confirm(
            "A leader arm has been on this bus, and Chanter cannot hear one at rest. Is its cable unplugged?",
        )?;
    }
    station.confirm(if is_folded {
        "A reset turns the motors off. The arm says that it is folded; is it?"
    } else {
        "The arm is NOT folded, and a reset makes it FALL. Is someone holding it up?"
    })?;

    let [before, after] = connection.reset(rig.clock())?;
    if had_leader {
        leader_record.forget()?;
    }
    let settling = if is_folded { SETTLING_FOLDED } else { SETTLING_UNFOLDED };
    let changes = (0..JOINTS)
        .map(|index| Slip { joint: index + 1, degrees: (after.joints[index] - before.joints[index]).to_degrees() });
    Ok(Reset { slipped: changes.filter(|change| change.degrees.abs() > settling).collect(), had_leader })
}

/// The settings that the arm stores.
#[derive(Serialize)]
pub struct StoredSettings {
    /// The gripper's widest opening.
    pub gripper_range_mm: u8,
    /// For each joint: 0 is off, and 1 to 8 are rising thresholds.
    pub collision_levels: [u8; JOINTS],
}

impl std::fmt::Display for StoredSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { gripper_range_mm, collision_levels } = self;
        write!(
            formatter,
            "the gripper range is {gripper_range_mm} mm, and the collision levels are {collision_levels:?}"
        )
    }
}

/// Changes the settings that are given, and reads all back.
pub fn configure(
    station: &Station,
    gripper_range_mm: Option<u8>,
    collision_level: Option<u8>,
) -> Result<StoredSettings> {
    let rig = Rig::open(station.launch, None, Pace::Virtual, &station.stop);
    let mut connection = rig.listen()?;
    let identity = connection
        .configure(rig.clock(), gripper_range_mm, collision_level)
        .and_then(|()| connection.identify(rig.clock()))
        .map_err(|cause| rig.arm_error(cause))?;
    let stored =
        StoredSettings { gripper_range_mm: identity.gripper.range_mm, collision_levels: identity.collision_levels };
    if gripper_range_mm.is_some_and(|asked| asked != stored.gripper_range_mm)
        || collision_level.is_some_and(|asked| stored.collision_levels != [asked; JOINTS])
    {
        return Err(Error::Failed(format!(
            "the arm did not take the setting: {stored}. Park it, power-cycle it, and try again"
        )));
    }
    Ok(stored)
}
