//! The record that a leader arm has been on a bus.
//!
//! A leader sends nothing while it rests, and the high-follow mode in which it leaves its follower shows in no frame.
//! So listening cannot tell that either is there, and only this record can. It lasts until the arm is reset.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use chanter_drivers::can::{Bus, CanFrame};
use chanter_drivers::piper::HostFrame;
use chanter_runtime::seed;

use crate::launch::BusAddress;
use crate::{Error, Result};

pub(crate) const LEADER_ADVICE: &str = "Fold the follower with the leader, or support it. Then unplug the leader's cable, \
    and run `chanter arm reset`, which turns the motors off";

/// One bus's record, which is a file under each name of its adapter.
pub(crate) struct LeaderRecord {
    bus: String,
    file_names: Vec<String>,
}

impl LeaderRecord {
    pub fn of(bus: &BusAddress) -> Self {
        let names = adapter_names(bus, "/sys/class".as_ref());
        let file_names = names.iter().map(|name| format!("{:016x}", seed::derive(0, name, 0))).collect();
        Self { bus: bus.to_string(), file_names }
    }

    fn files(&self, folder: &Path) -> Vec<PathBuf> {
        self.file_names.iter().map(|name| folder.join(name)).collect()
    }

    /// Why Chanter may not drive the arm, if a leader has been on its bus since its last reset.
    pub fn problem(&self) -> Option<String> {
        let made = self.files(&folder().ok()?).iter().find_map(|file| fs::metadata(file).ok()?.modified().ok())?;
        let when = jiff::ZonedDateTime::try_from(made).ok()?.strftime("%Y-%m-%d at %H:%M").to_string();
        Some(format!(
            "a leader arm was on {} on {when}, and the arm has not been reset since. A leader is silent at rest, but a bump \
             would drive the arm outside the guard; and it leaves the arm in high-follow mode. {LEADER_ADVICE}",
            self.bus
        ))
    }

    pub fn remember(&self) -> Result<()> {
        let folder = folder()?;
        let write = || {
            fs::create_dir_all(&folder)?;
            for path in self.files(&folder) {
                let mut file = File::create(path)?;
                writeln!(file, "{}", self.bus)?;
                file.sync_all()?;
            }
            File::open(&folder)?.sync_all()
        };
        write().map_err(Error::system(format!(
            "cannot record in {} that a leader is on {}; set XDG_STATE_HOME to a folder that you can write",
            folder.display(),
            self.bus
        )))
    }

    pub fn forget(&self) -> Result<()> {
        let mut files = self.files(&folder()?).into_iter().filter(|file| file.exists());
        files.try_for_each(|file| {
            fs::remove_file(&file).map_err(Error::system(format!("cannot remove {}", file.display())))
        })
    }

    /// Makes the record when the bus is closed, if a leader was heard on it.
    pub fn watch(self, bus: Box<dyn Bus>) -> Box<dyn Bus> {
        Box::new(WatchedBus { bus, record: self, has_heard_leader: false })
    }
}

fn folder() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = chosen
        .or_else(|| Some(env::home_dir()?.join(".local/state")))
        .ok_or_else(|| Error::Failed("there is no state folder. Set HOME or XDG_STATE_HOME".into()))?;
    Ok(state.join("chanter/leaders"))
}

/// An adapter can come back as another interface or port, so its USB serial number is a name of it too.
fn adapter_names(bus: &BusAddress, classes: &Path) -> Vec<String> {
    let (name, class_entry) = match bus {
        BusAddress::Sim | BusAddress::Emulated { .. } => return Vec::new(),
        BusAddress::SocketCan(interface) => (interface.clone(), classes.join("net").join(interface)),
        BusAddress::Slcan(path) => {
            let port = fs::canonicalize(path).unwrap_or_else(|_| path.into());
            (port_name(&port), classes.join("tty").join(port.file_name().unwrap_or_default()))
        }
    };
    let read = |file| fs::read_to_string(class_entry.join(file)).ok().map(|text| text.trim().to_owned());
    // The channels of one adapter share its serial number.
    let channel = read("dev_port").unwrap_or_default();
    let by_serial = read("device/../serial").map(|serial| format!("usb:{serial}:{channel}"));
    std::iter::once(name).chain(by_serial).collect()
}

/// A pseudo-terminal's path is soon given to something unrelated, so its name includes the time at which it was made.
fn port_name(port: &Path) -> String {
    match fs::metadata(port) {
        Ok(node) if port.starts_with("/dev/pts") => {
            format!("{}@{}.{}", port.display(), node.ctime(), node.ctime_nsec())
        }
        _ => port.display().to_string(),
    }
}

/// The servo's thread reads this bus and may not write files, so the record waits for the drop.
struct WatchedBus {
    bus: Box<dyn Bus>,
    record: LeaderRecord,
    has_heard_leader: bool,
}

impl Bus for WatchedBus {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        self.bus.send(frames)
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        let frame = self.bus.receive()?;
        self.has_heard_leader |= frame.as_ref().and_then(HostFrame::decode).is_some_and(|frame| frame.is_high_follow());
        Ok(frame)
    }
}

impl Drop for WatchedBus {
    fn drop(&mut self) {
        if self.has_heard_leader
            && let Err(error) = self.record.remember()
        {
            tracing::warn!("{error}. {LEADER_ADVICE}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn an_adapter_is_known_by_its_serial_number_after_it_is_renamed() {
        let root = tempfile::tempdir().unwrap();
        let plug = |interface: &str, usb_port: &str, serial: &str| {
            let (device, entry) = (root.path().join("devices").join(usb_port), root.path().join("net").join(interface));
            fs::create_dir_all(device.join("1.0")).unwrap();
            fs::write(device.join("serial"), serial).unwrap();
            fs::create_dir_all(&entry).unwrap();
            symlink(device.join("1.0"), entry.join("device")).unwrap();
            adapter_names(&BusAddress::SocketCan(interface.into()), root.path())
        };
        let before = plug("can0", "1-1", "003A002F\n");
        let shares_a_name = |names: Vec<String>| names.iter().any(|name| before.contains(name));
        assert!(shares_a_name(plug("piper", "1-2", "003A002F\n")));
        assert!(!shares_a_name(plug("can1", "1-3", "00410021\n")));
    }
}
