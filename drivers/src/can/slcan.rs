//! The slcan protocol: CAN frames as lines of hex on a serial port.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

use rustix::fs::OFlags;
use serialport::{ClearBuffer, SerialPort, TTYPort};

use super::{Bus, CanFrame, if_ready};

/// `t`, three digits of ID, the length and sixteen of data.
const FRAME_LENGTH: usize = 21;
/// Some adapters append four digits of timestamp.
const STAMPED_LENGTH: usize = FRAME_LENGTH + 4;
/// Sent alone, without a carriage return, for a command that the adapter refuses.
const BELL: u8 = 7;

/// A serial CAN adapter such as a CANable.
pub struct Slcan(LineStream);

impl Slcan {
    pub fn open(path: &str) -> io::Result<Self> {
        // USB adapters ignore the baud rate. A true UART needs this much for the arm's 67 kB/s.
        let port = serialport::new(path, 1_000_000).open_native()?;
        port.clear(ClearBuffer::All)?;
        let mut stream = LineStream::new(port)?;
        // End any half-written line, close, set 1 Mbit/s, open.
        stream.write(|text| text.write_all(b"\rC\rS8\rO\r"))?;
        Ok(Self(stream))
    }
}

impl Bus for Slcan {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        self.0.write_frames(frames)
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        while let Some(line) = self.0.read_line()? {
            if let Some(frame) = parse(line) {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

pub(super) fn parse(line: &[u8]) -> Option<CanFrame> {
    let digits = line.strip_prefix(b"t").filter(|_| matches!(line.len(), FRAME_LENGTH | STAMPED_LENGTH))?;
    let hex = |digits: &[u8]| {
        digits.iter().try_fold(0, |value: u64, digit| Some(value << 4 | u64::from(char::from(*digit).to_digit(16)?)))
    };
    let (id, length, data, _stamp) = (hex(&digits[..3])?, digits[3], hex(&digits[4..20])?, hex(&digits[20..])?);
    (id <= 0x7FF && length == b'8').then(|| CanFrame { id: id as u16, data: data.to_be_bytes() })
}

/// Either end of an slcan link, read and written without blocking.
pub(super) struct LineStream {
    port: File,
    /// `received[taken..filled]` has not been returned yet.
    received: Box<[u8; 4096]>,
    taken: usize,
    filled: usize,
    unsent: Vec<u8>,
}

impl LineStream {
    pub fn new(port: TTYPort) -> io::Result<Self> {
        // SAFETY: the port gives up its descriptor, so the file is its only owner.
        let port = unsafe { File::from_raw_fd(port.into_raw_fd()) };
        rustix::fs::fcntl_setfl(&port, OFlags::NONBLOCK)?;
        Ok(Self { port, received: Box::new([0; 4096]), taken: 0, filled: 0, unsent: Vec::with_capacity(1024) })
    }

    pub fn read_line(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            let start = self.taken;
            let waiting = &self.received[start..self.filled];
            if let Some(length) = waiting.iter().position(|byte| matches!(*byte, b'\r' | b'\n' | BELL)) {
                self.taken += length + 1;
                return Ok(Some(&self.received[start..start + length]));
            }
            // Of an endless line, keep only enough to know that it is too long.
            self.filled = waiting.len().min(STAMPED_LENGTH + 1);
            self.received.copy_within(start..start + self.filled, 0);
            self.taken = 0;
            match if_ready(self.port.read(&mut self.received[self.filled..]))? {
                None => return Ok(None),
                // An unplugged terminal reads as an empty file.
                Some(0) => return Err(io::Error::from_raw_os_error(libc::ENODEV)),
                Some(count) => self.filled += count,
            }
        }
    }

    pub fn write_frames(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        self.write(|text| {
            frames
                .iter()
                .try_for_each(|frame| write!(text, "t{:03X}8{:016X}\r", frame.id, u64::from_be_bytes(frame.data)))
        })
    }

    /// Whole lines that do not fit are dropped. A line already begun is finished by the next write.
    pub fn write(&mut self, compose: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let begun = self.unsent.len();
        compose(&mut self.unsent)?;
        let result = if_ready(self.port.write(&self.unsent));
        let written = result.as_ref().map_or(0, |count| count.unwrap_or(0));
        let mid_line = if written == 0 { begun > 0 } else { self.unsent[written - 1] != b'\r' };
        let rest = self.unsent[written..].iter().position(|byte| *byte == b'\r').filter(|_| mid_line);
        let accepted = written + rest.map_or(0, |end| end + 1);
        let complete = accepted == self.unsent.len();
        self.unsent.truncate(accepted);
        self.unsent.drain(..written);
        result?;
        if complete { Ok(()) } else { Err(super::queue_full()) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::{RngExt, SeedableRng};

    use super::*;

    const ENABLE: CanFrame = CanFrame { id: 0x471, data: [7, 2, 0, 0, 0, 0, 0, 0] };

    fn linked() -> (LineStream, Slcan) {
        let (master, slave) = TTYPort::pair().unwrap();
        (LineStream::new(master).unwrap(), Slcan(LineStream::new(slave).unwrap()))
    }

    /// The terminal passes bytes on in the background, so wait for a frame that marks the end.
    fn receive_until(bus: &mut Slcan, last: CanFrame) -> Vec<CanFrame> {
        let mut frames = Vec::new();
        for _ in 0..20_000 {
            match bus.receive().unwrap() {
                Some(frame) if frame == last => return frames,
                Some(frame) => frames.push(frame),
                None => std::thread::sleep(Duration::from_micros(500)),
            }
        }
        panic!("the last frame never came");
    }

    #[test]
    fn reads_frames_with_and_without_timestamps_and_nothing_else() {
        assert_eq!(parse(b"t47180702000000000000"), Some(ENABLE));
        assert_eq!(parse(b"t47180702000000000000ea5f"), Some(ENABLE));
        for line in ["", "z", "t4712 0702", "t47170702000000000000", "t871807020000000000000", "t4718+702000000000000"]
        {
            assert_eq!(parse(line.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn frames_survive_any_garbage_between_lines() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let (mut adapter, mut bus) = linked();
        for _ in 0..300 {
            let frame = CanFrame { id: random.random_range(0..0x400), data: random.random() };
            let garbage: Vec<u8> = (0..random.random_range(0..600)).map(|_| random.random()).chain([BELL]).collect();
            adapter.write(|text| text.write_all(&garbage)).unwrap();
            adapter.write_frames(&[frame, ENABLE]).unwrap();
            assert_eq!(receive_until(&mut bus, ENABLE), [frame]);
        }
    }

    #[test]
    fn a_full_port_drops_whole_frames_and_says_so() {
        let (mut adapter, mut bus) = linked();
        let numbered = |number: u64| CanFrame { id: 0x155, data: number.to_be_bytes() };
        let accepted = (0..).take_while(|number| adapter.write_frames(&[numbered(*number)]).is_ok()).count() as u64;
        let mut frames = Vec::new();
        while adapter.write_frames(&[ENABLE]).is_err() {
            frames.extend(bus.receive().unwrap());
        }
        frames.extend(receive_until(&mut bus, ENABLE));
        assert!(frames.len() as u64 >= accepted);
        assert!(frames.iter().zip(0..).all(|(frame, number)| *frame == numbered(number)));
    }
}
