//! The webcams that the kernel knows, and lasting names for them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linuxvideo::CapabilityFlags;

use super::{modes, open_device};
use crate::{Address, Connected, Description, Settings};

const KERNEL_DEVICES: &str = "/sys/class/video4linux";
/// udev's links, by product and serial and by USB port.
const BY_ID: &str = "/dev/v4l/by-id";
const BY_PORT: &str = "/dev/v4l/by-path";

/// Where the kernel describes a device. `None` unless it is a video device.
pub(super) fn kernel_folder(path: &Path) -> Option<PathBuf> {
    let numbers = fs::metadata(path).ok()?.rdev();
    let folder = PathBuf::from(format!("/sys/dev/char/{}:{}", rustix::fs::major(numbers), rustix::fs::minor(numbers)));
    fs::read_link(folder.join("subsystem")).ok()?.ends_with("video4linux").then_some(folder)
}

/// What the kernel says of a device in one of its files. Empty if it has no such file.
fn attribute(path: &Path, file: &str) -> String {
    let bytes = kernel_folder(path).and_then(|folder| fs::read(folder.join(file)).ok()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim().replace(char::is_control, " ")
}

/// The product, the serial and the firmware, as far as the kernel has them.
pub(super) fn describe(path: &Path) -> Description {
    Description {
        product: attribute(path, "name"),
        serial: attribute(path, "device/../serial"),
        firmware: attribute(path, "device/../bcdDevice"),
        ..Description::default()
    }
}

/// The webcams, and whether there is a RealSense too. That has video devices of its own, which are left out.
pub(crate) fn connected() -> (Vec<Connected>, bool) {
    let names = entries(KERNEL_DEVICES.as_ref()).into_iter().filter_map(|entry| Some(entry.file_name()?.to_owned()));
    let nodes =
        names.filter(|name| name.to_string_lossy().starts_with("video")).map(|name| Path::new("/dev").join(name));
    let described = nodes.filter(|node| node.exists()).map(|node| (describe(&node), node));
    let (realsense, webcams): (Vec<_>, Vec<_>) =
        described.partition(|(description, _)| description.product.contains("RealSense"));

    // A webcam also has a device for its metadata. If neither can be opened, the first is kept to say why.
    let gives_video = |node: &Path| match open_device(node).map(|device| device.capabilities()) {
        Ok(Ok(capabilities)) => capabilities.device_capabilities().contains(CapabilityFlags::VIDEO_CAPTURE),
        _ => attribute(node, "index") == "0",
    };
    let webcams = Vec::from_iter(webcams.into_iter().filter(|(_, node)| gives_video(node)));
    let connected = webcams.iter().map(|(description, node)| {
        let twins = webcams
            .iter()
            .filter(|(other, _)| other.product == description.product && other.serial == description.serial);
        // Two cameras of one model without serials compete for one link by id, so only their ports tell them apart.
        let folders: &[&str] = if twins.count() > 1 { &[BY_PORT] } else { &[BY_ID, BY_PORT] };
        let name = folders.iter().find_map(|folder| link_to(node, folder.as_ref())).unwrap_or(node.clone());
        let device = open_device(node).map_err(|error| error.to_string());
        let settings = device.and_then(|device| Settings::suggested(Address::Webcam(name), &modes::sizes(&device)));
        Connected { product: description.product.clone(), settings }
    });
    (connected.collect(), !realsense.is_empty())
}

fn link_to(node: &Path, folder: &Path) -> Option<PathBuf> {
    entries(folder).into_iter().find(|link| fs::canonicalize(link).is_ok_and(|target| target == node))
}

/// In order. Empty if there is no such folder.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.sort();
    paths
}
