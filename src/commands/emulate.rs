//! `chanter emulate`

use std::time::Duration;

use anyhow::{Context, Result};
use chanter_drivers::can::{Bus, PtyAdapter, SocketCan};
use chanter_drivers::piper::{Emulator, EmulatorSettings, Firmware};
use chanter_runtime::kinematics::Model;
use chanter_runtime::priority::{self, Priority};
use chanter_runtime::{Clock, JointState, Joints, MonotonicClock};
use serde_json::json;

use crate::flags::choice;
use crate::output::Output;
use crate::signals;

#[derive(clap::Args)]
pub struct Arguments {
    /// piper, piper_h, piper_l or piper_x
    #[arg(long, default_value = "piper", value_parser = |text: &str| choice(text, &Model::ALL))]
    model: Model,

    /// The version to report; before S-V1.6-3 the zeros of joints 2 and 3 differ
    #[arg(long, default_value_t = EmulatorSettings::default().firmware)]
    #[arg(value_parser = |text: &str| Firmware::find(text.as_bytes()).ok_or("write it as S-V1.8-2"))]
    firmware: Firmware,

    /// How far the joints trail their targets
    #[arg(long, default_value_t = EmulatorSettings::default().lag.as_millis() as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(30..=150))]
    lag_ms: u64,

    /// The six angles at which it is found, with its motors off. They may be outside its limits
    #[arg(long, value_name = "J1,...,J6", default_value = "0,0,0,0,0,0", allow_hyphen_values = true, value_parser = parse_pose)]
    pose_deg: Joints,

    /// How far joint 6 is set to turn either way [default: 120 on a piper, else the model's range]
    #[arg(long, value_name = "DEGREES", value_parser = clap::value_parser!(u8).range(1..=180))]
    joint6_limit_deg: Option<u8>,

    /// Be on this CAN interface, such as vcan0, and not on a pseudo-terminal
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
}

fn parse_pose(text: &str) -> Result<Joints, &'static str> {
    let angles = text.split(',').map(|angle| angle.trim().parse().ok().filter(|angle: &f64| angle.abs() <= 200.0));
    let pose = angles.collect::<Option<Vec<_>>>().and_then(|angles| angles.try_into().ok());
    pose.ok_or("give six angles from -200 to 200 degrees, as in 0,-3.7,0,-106,20,0")
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let Arguments { model, firmware, lag_ms, pose_deg, joint6_limit_deg, .. } = *arguments;
    let settings = EmulatorSettings {
        model,
        firmware,
        lag: Duration::from_millis(lag_ms),
        joint6_limit: joint6_limit_deg.map(|degrees| f64::from(degrees).to_radians()),
        ..Default::default()
    };
    let mut arm = Emulator::resting(&settings, &JointState { joints: pose_deg.map(f64::to_radians), gripper: 0.0 });
    let (mut bus, path, scheme): (Box<dyn Bus>, _, _) = match &arguments.interface {
        Some(name) => {
            (Box::new(SocketCan::open(name).with_context(|| format!("cannot open {name}"))?), name.clone(), "")
        }
        None => {
            let adapter = PtyAdapter::create().context("cannot open a pseudo-terminal")?;
            let path = adapter.path();
            (Box::new(adapter), path, "slcan:")
        }
    };
    let stop = signals::end_tidily()?;
    output.print(&json!({"path": path}), &path)?;
    tracing::info!("drive it with --set arm.bus={scheme}{path}; Ctrl-C ends it");
    if let Err(error) = priority::raise(Priority::Device) {
        tracing::warn!("no real-time priority ({error}), so a busy machine can interrupt the feedback");
    }

    let clock = MonotonicClock::start();
    let (mut due, mut condition) = (clock.now(), "");
    while !stop.is_requested() {
        arm.step(bus.as_mut(), None).context("the bus failed")?;
        if std::mem::replace(&mut condition, arm.condition()) != arm.condition() {
            tracing::info!("{condition}");
        }
        due += Emulator::STEP;
        clock.sleep_until(due);
    }
    Ok(())
}
