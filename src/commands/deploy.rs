//! `chanter deploy`

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use chanter_station::launch::BusAddress;
use chanter_station::{BadInput, Launch, RunFolder};
use serde_json::json;

use crate::flags::LaunchArguments;
use crate::output::Output;

/// The librealsense in the wheel opens a camera's USB device itself, which only root may do without this rule.
const REALSENSE_RULE: &str = r#"# RealSense D415, D435, D435i, D405 and D455, for the members of plugdev.
SUBSYSTEM=="usb", ATTR{idVendor}=="8086", ATTR{idProduct}=="0ad3|0b07|0b3a|0b5b|0b5c", GROUP="plugdev", MODE="0660"
"#;
/// Those that may open serial adapters and leaders, RealSense cameras, and webcams.
const DEVICE_GROUPS: &str = "dialout,plugdev,video";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// A new folder for the files, which you then install
    #[arg(long, value_name = "DIR", default_value = "deploy")]
    out: PathBuf,

    /// The name that the adapter is to have. The kernel hands out can0 and can1, so it cannot be one of those
    #[arg(long, value_name = "NAME", default_value = "piper", value_parser = adapter_name)]
    adapter_name: String,

    /// The adapter's USB port, such as 1-3.2 [default: where the launch file's bus is plugged in now]
    #[arg(long, value_name = "PORT", value_parser = |text: &str| is_usb_port(text).then(|| text.to_owned()).ok_or("write it as 1-3.2"))]
    usb_port: Option<String>,

    /// Who runs Chanter
    #[arg(long, env = "USER", value_parser = |text: &str| is_plain(text).then(|| text.to_owned()).ok_or("use letters, digits, ., _ and -"))]
    user: String,
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

fn adapter_name(text: &str) -> Result<String, &'static str> {
    let is_kernels = text.strip_prefix("can").is_some_and(|number| number.parse::<u32>().is_ok());
    (is_plain(text) && text.len() < 16 && !is_kernels)
        .then(|| text.into())
        .ok_or("use up to 15 letters, digits, _ and -, other than canN")
}

fn is_usb_port(text: &str) -> bool {
    text.split_once('-').is_some_and(|(bus, ports)| {
        std::iter::once(bus).chain(ports.split('.')).all(|number| number.parse::<u8>().is_ok())
    })
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read()?;
    let user = &arguments.user;
    let folder = RunFolder::choose(Some(&arguments.out), &launch.path)?;
    let (rule, bus) = udev_rule(launch, arguments)?;
    let limits = format!(
        "# Real-time scheduling and locked memory for Chanter's loop.\n{user} - rtprio 80\n{user} - memlock unlimited\n"
    );
    let files = [
        ("/etc/udev/rules.d", format!("90-chanter-{}.rules", arguments.adapter_name), rule),
        ("/etc/udev/rules.d", "89-chanter-realsense.rules".into(), REALSENSE_RULE.into()),
        ("/etc/security/limits.d", format!("chanter-{}.conf", user.replace('.', "_")), limits),
        ("/etc/systemd/system", format!("chanter-{}.service", arguments.adapter_name), unit(launch, user, &bus)?),
    ];

    let mut text = "Read the files, and then install them:\n\n".to_owned();
    let mut written = Vec::new();
    for (destination, name, contents) in files {
        let path = folder.write(&name, contents)?;
        text += &format!("    sudo cp '{}' {destination}/\n", path.display().to_string().replace('\'', r"'\''"));
        written.push(json!({"path": path, "destination": destination}));
    }
    text += &format!("    sudo usermod --append --groups {DEVICE_GROUPS} {user}\n");
    text += "    sudo udevadm control --reload && sudo systemctl daemon-reload\n\n";
    text += &format!(
        "Then plug the adapter and the cameras in again, log in again, and set bus = \"{bus}\" in {}.",
        launch.path.display()
    );
    output.print(&json!({"files": written, "bus": bus}), text)
}

/// The rule, and the bus to put in the launch file. Adapters are told apart by port: their serials may be equal.
fn udev_rule(launch: &Launch, arguments: &Arguments) -> Result<(String, String), BadInput> {
    let name = &arguments.adapter_name;
    let (device, rule, bus) = match &launch.arm.bus {
        BusAddress::Sim | BusAddress::Emulated { .. } => {
            return Err(BadInput(
                "arm.bus is \"sim\", which needs no deploying. Name the real arm's launch file".into(),
            ));
        }
        BusAddress::SocketCan(interface) => {
            // The default queue of ten frames leaves no room for two servo steps.
            let bring_up = format!("/bin/ip link set {name} txqueuelen 32 up type can bitrate 1000000");
            (
                Path::new("/sys/class/net").join(interface),
                format!("SUBSYSTEM==\"net\", NAME=\"{name}\", RUN+=\"{bring_up}\""),
                name.clone(),
            )
        }
        BusAddress::Slcan(path) => {
            let terminal = fs::canonicalize(path).unwrap_or_default();
            // ModemManager would otherwise type at it.
            let rule =
                format!("SUBSYSTEM==\"tty\", SYMLINK+=\"{name}\", GROUP=\"dialout\", ENV{{ID_MM_DEVICE_IGNORE}}=\"1\"");
            (
                Path::new("/sys/class/tty").join(terminal.file_name().unwrap_or_default()),
                rule,
                format!("slcan:/dev/{name}"),
            )
        }
    };
    let port = arguments.usb_port.clone().or_else(|| usb_port_in(&fs::canonicalize(device).ok()?));
    let port = port.ok_or_else(|| {
        BadInput(format!("{} is not on a USB port now. Plug it in, or pass --usb-port", launch.arm.bus))
    })?;
    Ok((
        format!(
            "# The PiPER's adapter, by the USB port that it is in.\nACTION==\"add\", KERNELS==\"{port}\", {rule}\n"
        ),
        bus,
    ))
}

/// The last port on the way to a device in sysfs, which is past any hub's.
fn usb_port_in(device: &Path) -> Option<String> {
    device.iter().rev().filter_map(|part| part.to_str()).find(|part| is_usb_port(part)).map(String::from)
}

fn unit(launch: &Launch, user: &str, bus: &str) -> Result<String> {
    let file = fs::canonicalize(&launch.path)?;
    let words = [env::current_exe()?.display().to_string(), "run".into(), file.display().to_string(), "--yes".into()];
    let overrides =
        launch.overrides.iter().cloned().chain([format!("arm.bus={bus}")]).flat_map(|entry| ["--set".into(), entry]);
    // systemd reads C escapes inside quotes, as JSON writes them, and expands % and $ everywhere.
    let quote = |word: String| json!(word).to_string().replace('%', "%%").replace('$', "$$");
    let command = words.into_iter().chain(overrides).map(quote).collect::<Vec<_>>().join(" ");
    Ok(format!(
        "# Starting this unit moves the arm, so it cannot be enabled at boot and is never restarted.\n\
         # Stopping it makes the arm hold.\n\
         [Unit]\nDescription=Chanter station {}\n\n\
         [Service]\nUser={user}\nWorkingDirectory=~\nExecStart={command}\n\
         Restart=no\nTimeoutStopSec=5\nLimitRTPRIO=80\nLimitMEMLOCK=infinity\n",
        launch.name
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_port_is_the_adapters_own_and_not_its_hubs() {
        let device = "/sys/devices/pci0000:00/0000:00:14.0/usb1/1-3/1-3.2/1-3.2:1.0/net/can0";
        assert_eq!(super::usb_port_in(device.as_ref()).as_deref(), Some("1-3.2"));
        assert_eq!(super::usb_port_in("/sys/devices/virtual/net/vcan0".as_ref()), None);
    }
}
