//! The operator's keyboard: questions, and the stop key. Neither keeps a stop waiting.

use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use chanter_runtime::Stop;
use chanter_station::operator::{Key, KeyHandler};
use chanter_station::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::stdio::stdin;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios};

const POLL_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// How many polls an escape sequence may be split over, on its way through SSH.
const SEQUENCE_POLLS: usize = 4;

/// The line that the operator types, in lower case. Only what is typed after the question counts.
pub fn read_line(question: &str, stop: &Stop) -> Result<String> {
    termios::tcflush(stdin(), QueueSelector::IFlush).ok();
    let unanswered = Error::Stopped("stopped before an answer");
    if write!(io::stderr(), "{question} ").is_err() {
        return Err(unanswered);
    }
    let mut line = Vec::new();
    while line.last() != Some(&b'\n') {
        match next_byte() {
            Ok(byte) if !stop.is_requested() => line.extend(byte),
            _ => return Err(unanswered),
        }
    }
    Ok(String::from_utf8_lossy(&line).trim().to_lowercase())
}

/// `None` if no key came in a moment. Unbuffered, so that nothing typed is kept for later.
fn next_byte() -> io::Result<Option<u8>> {
    let mut waiting = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    if rustix::event::poll(&mut waiting, Some(&POLL_PERIOD)).unwrap_or(0) == 0 {
        return Ok(None);
    }
    let mut byte = [0];
    match rustix::io::read(stdin(), &mut byte)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(Some(byte[0])),
    }
}

/// A job in the background is suspended if it reads its terminal or changes the settings.
fn is_in_background() -> bool {
    termios::tcgetpgrp(stdin()).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
}

/// The key that begins with `first`. Esc is told from the start of an arrow by the silence after it.
fn decode(first: u8, mut next: impl FnMut() -> Option<u8>) -> Key {
    const ESCAPE: u8 = 0x1B;
    if first != ESCAPE {
        return if first.is_ascii() { Key::Letter(first.to_ascii_lowercase().into()) } else { Key::Other };
    }
    match next() {
        None | Some(ESCAPE) => Key::Escape,
        // Any parameters, such as those of a modifier, come before the final letter.
        Some(b'[' | b'O') => match std::iter::from_fn(next).take(16).find(|byte| *byte >= b'@') {
            Some(b'C') => Key::Right,
            Some(b'D') => Key::Left,
            _ => Key::Other,
        },
        Some(_) => Key::Other,
    }
}

/// While this lives, each key goes to a handler at once, and one that the handler refuses requests a stop.
pub struct KeyWatcher {
    original: Termios,
    end: Stop,
    thread: Option<JoinHandle<()>>,
}

impl KeyWatcher {
    /// `None` without a terminal, or in the background.
    pub fn start(stop: &Stop, handler: KeyHandler) -> Option<Self> {
        let original = termios::tcgetattr(stdin()).ok().filter(|_| !is_in_background())?;
        let mut by_key = original.clone();
        by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        // Ctrl-S would otherwise freeze the screen, which looks like a stop and is none.
        by_key.input_modes -= InputModes::IXON;
        by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        by_key.special_codes[SpecialCodeIndex::VTIME] = 0;
        termios::tcsetattr(stdin(), OptionalActions::Now, &by_key).ok()?;
        let end = Stop::default();
        let watch = {
            let (stop, end) = (stop.clone(), end.clone());
            move || pass_keys(handler, &stop, &end)
        };
        let thread = thread::Builder::new().name("keys".into()).spawn(watch).expect("a thread can be started");
        Some(Self { original, end, thread: Some(thread) })
    }
}

fn pass_keys(mut handler: KeyHandler, stop: &Stop, end: &Stop) {
    while !end.is_requested() && !is_in_background() {
        let soon = || (0..SEQUENCE_POLLS).find_map(|_| next_byte().ok().flatten());
        let goes_on = match next_byte() {
            Ok(None) => true,
            Ok(Some(byte)) => handler(decode(byte, soon)),
            // A terminal that has gone away is a stop too.
            Err(_) => false,
        };
        if !goes_on {
            return stop.request();
        }
    }
}

impl Drop for KeyWatcher {
    fn drop(&mut self) {
        self.end.request();
        self.thread.take().map(JoinHandle::join);
        if !is_in_background() {
            termios::tcflush(stdin(), QueueSelector::IFlush).ok();
            termios::tcsetattr(stdin(), OptionalActions::Now, &self.original).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Key, decode};

    #[test]
    fn arrows_are_read_in_each_form_and_no_sequence_leaves_a_letter_behind() {
        for (bytes, key) in [
            ("\x1b[C", Key::Right),
            ("\x1bOD", Key::Left),
            ("\x1b[1;5C", Key::Right),
            ("\x1b", Key::Escape),
            ("\x1bOQ", Key::Other),
            ("\x1b[15~", Key::Other),
            ("\x1bq", Key::Other),
            ("N", Key::Letter('n')),
        ] {
            let mut bytes = bytes.bytes();
            assert_eq!(decode(bytes.next().unwrap(), || bytes.next()), key);
            assert_eq!(bytes.next(), None);
        }
    }
}
