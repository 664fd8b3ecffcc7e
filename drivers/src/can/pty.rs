//! The adapter's side of slcan, on a pseudo-terminal that other programs open like a real one.

use std::io::{self, Write};
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};

use serialport::{SerialPort, TTYPort};

use super::slcan::{LineStream, parse};
use super::{Bus, CanFrame};

pub struct PtyAdapter {
    stream: LineStream,
    /// Kept open so that the terminal outlives its clients.
    terminal: OwnedFd,
    path: String,
    channel_open: bool,
}

impl PtyAdapter {
    pub fn create() -> io::Result<Self> {
        let (master, terminal) = TTYPort::pair()?;
        let path = terminal.name().expect("a pseudo-terminal has a name");
        // SAFETY: the port gives up its descriptor, so this is its only owner.
        let terminal = unsafe { OwnedFd::from_raw_fd(terminal.into_raw_fd()) };
        Ok(Self { stream: LineStream::new(master)?, terminal, path, channel_open: false })
    }

    pub fn path(&self) -> String {
        self.path.clone()
    }
}

impl Bus for PtyAdapter {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        if self.channel_open { self.stream.write_frames(frames) } else { Ok(()) }
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        while let Some(line) = self.stream.read_line()? {
            match line {
                b"O" | b"L" => self.channel_open = true,
                b"C" => self.channel_open = false,
                [b'S', _] => {}
                _ => match parse(line).filter(|_| self.channel_open) {
                    Some(frame) => return Ok(Some(frame)),
                    None => continue,
                },
            }
            // A real port forgets a client's exclusive claim at its last close, which here never comes.
            rustix::termios::ioctl_tiocnxcl(&self.terminal).ok();
            // Clients need not read acknowledgements, so a full terminal is no error.
            self.stream.write(|text| text.write_all(b"\r")).ok();
        }
        Ok(None)
    }
}
