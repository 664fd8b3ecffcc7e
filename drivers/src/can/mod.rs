//! CAN buses: SocketCAN, serial adapters that speak slcan, and a wire inside the process.

mod pty;
mod slcan;
mod socket;
mod wire;

use std::io;

pub use pty::PtyAdapter;
pub use slcan::Slcan;
pub use socket::SocketCan;
pub use wire::Wire;

/// The only kind of frame that a PiPER uses: an 11-bit ID and eight bytes. Buses drop all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CanFrame {
    pub id: u16,
    pub data: [u8; 8],
}

/// Neither call blocks or allocates.
pub trait Bus: Send {
    /// Frames that cannot leave now are an error and are not kept: a late target is worse than none.
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()>;

    fn receive(&mut self) -> io::Result<Option<CanFrame>>;
}

/// Turns "nothing yet" into `None`.
fn if_ready<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

fn queue_full() -> io::Error {
    io::Error::from_raw_os_error(libc::ENOBUFS)
}
