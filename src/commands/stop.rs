//! `chanter stop`

use anyhow::{Result, anyhow, bail};
use chanter_station::rig::stop_stations;
use serde_json::json;

use crate::flags::ArmArguments;
use crate::output::Output;

#[derive(clap::Args)]
#[command(mut_arg("launch", |launch| launch.help("Stop only the station on this launch file's bus [default: all on this machine]")))]
pub struct Arguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// Stop the station that listens on this zenoh endpoint, such as tcp/192.0.2.7:7447
    #[arg(long, value_name = "ENDPOINT", conflicts_with_all = ["launch", "set"])]
    connect: Option<String>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    if let Some(endpoint) = &arguments.connect {
        let name = chanter_network::request_stop(endpoint).map_err(|cause| {
            anyhow!("nothing was stopped at {endpoint}: {cause}. Check the station's network.listen")
        })?;
        return output.print(&json!({"stopped": 1}), format_args!("the station \"{name}\" is stopping"));
    }
    let names_bus = arguments.arm.launch.is_some() || !arguments.arm.set.is_empty();
    let launch = names_bus.then(|| arguments.arm.read_bus()).transpose()?;
    match stop_stations(launch.as_ref())? {
        0 => bail!(
            "nothing was stopped: no Chanter is running{}",
            launch.map(|launch| format!(" on {}", launch.arm.bus)).unwrap_or_default()
        ),
        count => {
            output.print(&json!({"stopped": count}), format_args!("stopped {count}; an arm that was moving is holding"))
        }
    }
}
