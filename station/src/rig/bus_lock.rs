//! This process's lock on a bus, which is also how `chanter stop` reaches it.
//!
//! The lock is a socket with an abstract name: the kernel frees it however the process ends, it needs no folder
//! that every user can write, and it belongs to a network namespace as CAN interfaces do. Any datagram is a stop.

use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use chanter_runtime::{Stop, seed};

use crate::launch::{BusAddress, Launch};
use crate::{Error, Result};

const PREFIX: &str = "chanter/";
/// A Chanter that is told to stop ends within half of this.
const RELEASE_LIMIT: Duration = Duration::from_millis(3400);
const POLL_PERIOD: Duration = Duration::from_millis(5);

pub(crate) struct BusLock {
    socket: Arc<UnixDatagram>,
    /// Tells the socket's closing from an empty datagram, which reads the same.
    closing: Stop,
    listener: Option<JoinHandle<()>>,
}

impl BusLock {
    /// `stop` is requested when `chanter stop` asks for it.
    pub fn take(launch: &Launch, stop: &Stop) -> Result<Self> {
        static SIMULATED_ARMS: AtomicU32 = AtomicU32::new(0);
        let mut name = name_of(launch, &launch.arm.bus);
        if launch.arm.bus.is_in_process() {
            // These arms are never shared.
            name += &format!("{}-{}", std::process::id(), SIMULATED_ARMS.fetch_add(1, Ordering::Relaxed));
        }
        let socket = match SocketAddr::from_abstract_name(name).and_then(|address| UnixDatagram::bind_addr(&address)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                let bus = &launch.arm.bus;
                return Err(Error::Device(format!(
                    "another Chanter is using {bus}. Let it finish, or run `chanter stop`"
                )));
            }
            socket => Arc::new(socket.map_err(Error::system("cannot lock the bus"))?),
        };
        let closing = Stop::default();
        let listen = {
            let (socket, stop, closing) = (socket.clone(), stop.clone(), closing.clone());
            move || {
                loop {
                    match socket.recv(&mut [0]) {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        _ if closing.is_requested() => return,
                        _ => return stop.request(),
                    }
                }
            }
        };
        let listener = thread::Builder::new().name("stop".into()).spawn(listen).expect("a thread can be started");
        Ok(Self { socket, closing, listener: Some(listener) })
    }
}

impl Drop for BusLock {
    fn drop(&mut self) {
        self.closing.request();
        if self.socket.shutdown(Shutdown::Read).is_ok() {
            self.listener.take().map(JoinHandle::join);
        }
    }
}

/// Ends with a slash, so that no bus's name begins with another's.
fn name_of(launch: &Launch, bus: &BusAddress) -> String {
    match bus {
        // `chanter stop` with the same launch file then reaches a rehearsal too.
        BusAddress::Emulated { in_place_of } => name_of(launch, in_place_of),
        BusAddress::Sim => format!("{PREFIX}sim/{}/", launch.name),
        BusAddress::SocketCan(interface) => format!("{PREFIX}{interface}/"),
        BusAddress::Slcan(path) => {
            // One adapter may have several paths, and any may be too long for a socket's name.
            let device = fs::canonicalize(path).map_or(path.clone(), |device| device.display().to_string());
            format!("{PREFIX}slcan/{:016x}/", seed::derive(0, &device, 0))
        }
    }
}

/// The locks on a launch file's bus, or all on this machine.
pub(crate) fn holders(launch: Option<&Launch>) -> Result<Vec<String>> {
    let wanted = launch.map_or(PREFIX.into(), |launch| name_of(launch, &launch.arm.bus));
    let sockets = fs::read("/proc/net/unix").map_err(Error::system("cannot look for running stations"))?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| line.split_once(" @")).map(|(_, name)| name);
    Ok(names.filter(|name| name.starts_with(&wanted)).map(String::from).collect())
}

/// Stops the stations on a launch file's bus, or all on this machine. Waits for them, and returns their number.
pub fn stop_stations(launch: Option<&Launch>) -> Result<usize> {
    let asked = holders(launch)?;
    let tell_all = || {
        let sender = UnixDatagram::unbound()?;
        sender.set_nonblocking(true)?;
        for name in &asked {
            // One that has just ended, or has stops queued already, needs no more; the wait below is the proof.
            sender.send_to_addr(b"s", &SocketAddr::from_abstract_name(name)?).ok();
        }
        io::Result::Ok(())
    };
    tell_all().map_err(Error::system("cannot send the stop"))?;
    let deadline = Instant::now() + RELEASE_LIMIT;
    while holders(launch)?.iter().any(|name| asked.contains(name)) {
        if Instant::now() > deadline {
            return Err(Error::Failed(
                "a Chanter was told to stop and has not ended; it may be suspended. Its arm keeps its last target if you kill it".into(),
            ));
        }
        thread::sleep(POLL_PERIOD);
    }
    Ok(asked.len())
}
