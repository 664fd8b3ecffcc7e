//! The adapter's side of slcan, on a pseudo-terminal that other programs open like a real one.

use std::io::{self, Write};
use std::os::fd::AsRawFd;

use serialport::{SerialPort, TTYPort};

use super::slcan::{LineStream, parse};
use super::{Bus, CanFrame};

pub struct PtyAdapter {
    stream: LineStream,
    /// Kept open so that the terminal outlives its clients.
    terminal: TTYPort,
    channel_open: bool,
}

impl PtyAdapter {
    pub fn create() -> io::Result<Self> {
        let (master, terminal) = TTYPort::pair()?;
        Ok(Self { stream: LineStream::new(master)?, terminal, channel_open: false })
    }

    pub fn path(&self) -> String {
        self.terminal.name().expect("a pseudo-terminal has a name")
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
            // SAFETY: the request takes no argument, and the descriptor is open.
            unsafe { libc::ioctl(self.terminal.as_raw_fd(), libc::TIOCNXCL) };
            // Clients need not read acknowledgements, so a full terminal is no error.
            self.stream.write(|text| text.write_all(b"\r")).ok();
        }
        Ok(None)
    }
}
