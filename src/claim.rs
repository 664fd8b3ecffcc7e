//! This process's sole claim on a bus, which is also how `chanter stop` reaches it.
//!
//! The claim is a socket with an abstract name: the kernel frees it however the process ends, it needs no folder
//! that every user can write, and it belongs to a network namespace as CAN interfaces do. Any datagram is a stop.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};
use chanter_runtime::{Stop, seed};

use crate::launch::{BusAddress, Launch};
use crate::terminal;

const PREFIX: &str = "chanter/";
/// The arm holds within a servo step of a stop. If the process has not ended this long after, a disk or a library
/// is stuck, and it is ended regardless.
const EXIT_LIMIT: Duration = Duration::from_millis(1700);
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// Lasts until the process ends.
pub struct Claim {
    /// Requested by a signal, by `chanter stop`, and by whatever else is given it.
    pub stop: Stop,
}

impl Claim {
    pub fn take(launch: &Launch) -> Result<Self> {
        // Simulated arms are never shared.
        let own = if launch.arm.bus == BusAddress::Sim { std::process::id().to_string() } else { String::new() };
        let socket = match UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name_of(launch) + &own)?) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                bail!("another Chanter is using {}. Let it finish, or run `chanter stop`", launch.arm.bus)
            }
            socket => socket.context("cannot claim the bus")?,
        };
        socket.set_read_timeout(Some(POLL_PERIOD))?;
        let stop = terminal::stop_on_signals()?;
        let watched = stop.clone();
        thread::Builder::new().name("stop".into()).spawn(move || {
            while !watched.is_requested() {
                if socket.recv(&mut [0]).is_ok() {
                    watched.request();
                }
            }
            thread::sleep(EXIT_LIMIT);
            // On a thread of its own, in case the terminal is what is stuck.
            thread::spawn(|| {
                terminal::say(format_args!("error: still busy after a stop, so ending now; the arm keeps its target"))
            });
            thread::sleep(POLL_PERIOD);
            crate::exit(1)
        })?;
        Ok(Self { stop })
    }
}

/// Ends with a slash, so that no bus's name begins with another's.
fn name_of(launch: &Launch) -> String {
    match &launch.arm.bus {
        BusAddress::Sim => format!("{PREFIX}sim/{}/", launch.name),
        BusAddress::SocketCan(interface) => format!("{PREFIX}{interface}/"),
        BusAddress::Slcan(path) => {
            // One adapter may have several paths, and any may be too long for a socket's name.
            let device = fs::canonicalize(path).map_or(path.clone(), |device| device.display().to_string());
            format!("{PREFIX}slcan/{:016x}/", seed::derive(0, &device, 0))
        }
    }
}

/// The claims on a launch file's bus, or all on this machine.
pub fn holders(launch: Option<&Launch>) -> io::Result<Vec<String>> {
    let wanted = launch.map_or(PREFIX.into(), name_of);
    let sockets = fs::read("/proc/net/unix")?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| line.split_once(" @")).map(|(_, name)| name);
    Ok(names.filter(|name| name.starts_with(&wanted)).map(String::from).collect())
}

/// Stops those holders, waits for them to end, and says how many there were.
pub fn stop_holders(launch: Option<&Launch>) -> Result<usize> {
    let (asked, sender) = (holders(launch)?, UnixDatagram::unbound()?);
    sender.set_nonblocking(true)?;
    for name in &asked {
        // One that has just ended, or has stops queued already, needs no more; the wait below is the proof.
        sender.send_to_addr(b"s", &SocketAddr::from_abstract_name(name)?).ok();
    }
    let deadline = Instant::now() + 2 * EXIT_LIMIT;
    while holders(launch)?.iter().any(|name| asked.contains(name)) {
        if Instant::now() > deadline {
            bail!(
                "a Chanter was told to stop and has not ended; it may be suspended. Its arm keeps its last target if you kill it"
            );
        }
        thread::sleep(POLL_PERIOD / 10);
    }
    Ok(asked.len())
}
