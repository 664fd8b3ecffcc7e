//! `chanter emulate`

use std::time::Duration;

use anyhow::{Context, Result};
use chanter_drivers::can::{Bus, PtyAdapter, SocketCan};
use chanter_drivers::piper::{Emulator, EmulatorSettings, Firmware};
use chanter_runtime::kinematics::Model;
use chanter_runtime::priority::{self, Priority};
use chanter_runtime::{Clock, MonotonicClock};
use chanter_station::launch::MODELS;
use serde_json::json;

use crate::flags::choice;
use crate::output::Output;
use crate::signals;

#[derive(clap::Args)]
pub struct Arguments {
    /// piper, piper_h or piper_l
    #[arg(long, default_value = "piper", value_parser = |text: &str| choice(text, &MODELS))]
    model: Model,

    /// The version to report; before S-V1.6-3 the zeros of joints 2 and 3 differ
    #[arg(long, default_value_t = EmulatorSettings::default().firmware)]
    #[arg(value_parser = |text: &str| Firmware::find(text.as_bytes()).ok_or("write it as S-V1.8-2"))]
    firmware: Firmware,

    /// How far the joints trail their targets
    #[arg(long, default_value_t = EmulatorSettings::default().lag.as_millis() as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(30..=150))]
    lag_ms: u64,

    /// Be on this CAN interface, such as vcan0, and not on a pseudo-terminal
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let Arguments { model, firmware, lag_ms, .. } = *arguments;
    let mut arm =
        Emulator::new(&EmulatorSettings { model, firmware, lag: Duration::from_millis(lag_ms), ..Default::default() });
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
