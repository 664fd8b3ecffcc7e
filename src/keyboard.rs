//! The operator's keyboard: questions, and the stop key. Neither keeps a stop waiting.

use std::io::{self, IsTerminal, Write};
use std::mem::MaybeUninit;
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail};
use chanter_runtime::Stop;

use crate::BadInput;

const POLL_MS: i32 = 20;
/// How many polls an escape sequence may be split over, on its way through SSH.
const SEQUENCE_POLLS: usize = 4;

/// Refuses early if there would be nobody to ask. `otherwise` says what to do then.
pub fn require_operator(otherwise: &str) -> Result<(), BadInput> {
    match io::stdin().is_terminal() {
        true => Ok(()),
        false => {
            Err(BadInput(format!("this needs the operator's word, and there is no terminal to ask on. {otherwise}")))
        }
    }
}

/// The line that the operator types, in lower case. Only what is typed after the question counts.
pub fn ask(question: &str, stop: &Stop) -> Result<String> {
    // SAFETY: takes only a descriptor and a flag.
    unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
    write!(io::stderr(), "{question} ")?;
    let mut line = Vec::new();
    while line.last() != Some(&b'\n') {
        match next_byte() {
            Ok(byte) if !stop.is_requested() => line.extend(byte),
            _ => bail!("stopped before an answer"),
        }
    }
    Ok(String::from_utf8_lossy(&line).trim().to_lowercase())
}

pub fn confirm(question: &str, stop: &Stop) -> Result<()> {
    if !matches!(ask(&format!("{question} [y/N]"), stop)?.as_str(), "y" | "yes") {
        bail!("not confirmed, so that was not done");
    }
    Ok(())
}

/// `None` if no key came in a moment. Unbuffered, so that nothing typed is kept for later.
fn next_byte() -> io::Result<Option<u8>> {
    let (mut waiting, mut byte) = (libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 }, 0u8);
    // SAFETY: each call is given one valid item, and told so.
    unsafe {
        if libc::poll(&mut waiting, 1, POLL_MS) <= 0 {
            return Ok(None);
        }
        if libc::read(libc::STDIN_FILENO, (&raw mut byte).cast(), 1) == 1 {
            Ok(Some(byte))
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// In lower case.
    Letter(char),
    Left,
    Right,
    Escape,
    Other,
}

/// Returns false to request a stop.
pub type KeyHandler = Box<dyn FnMut(Key) -> bool + Send>;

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

/// While this lives, any key requests a stop, unless a handler takes it.
pub struct StopKey {
    original: libc::termios,
    end: Stop,
    thread: Option<JoinHandle<()>>,
}

impl StopKey {
    /// `None` without a terminal, or in the background, where reading it would suspend the process.
    pub fn arm(stop: &Stop, mut handler: Option<KeyHandler>) -> Option<Self> {
        let mut original = MaybeUninit::uninit();
        // SAFETY: `tcgetattr` fills `original` when it succeeds, and the other calls only read what they are given.
        let original = unsafe {
            if libc::tcgetpgrp(libc::STDIN_FILENO) != libc::getpgrp()
                || libc::tcgetattr(libc::STDIN_FILENO, original.as_mut_ptr()) != 0
            {
                return None;
            }
            let original = original.assume_init();
            let mut by_key = libc::termios { c_lflag: original.c_lflag & !(libc::ICANON | libc::ECHO), ..original };
            (by_key.c_cc[libc::VMIN], by_key.c_cc[libc::VTIME]) = (1, 0);
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &by_key);
            original
        };
        let (stop, end) = (stop.clone(), Stop::default());
        let ended = end.clone();
        let thread = thread::spawn(move || {
            while !ended.is_requested() {
                let soon = || (0..SEQUENCE_POLLS).find_map(|_| next_byte().ok().flatten());
                let goes_on = match next_byte() {
                    Ok(None) => true,
                    Ok(Some(byte)) => handler.as_mut().is_some_and(|handle| handle(decode(byte, soon))),
                    // A terminal that has gone away is a stop too.
                    Err(_) => false,
                };
                if !goes_on {
                    return stop.request();
                }
            }
        });
        Some(Self { original, end, thread: Some(thread) })
    }
}

impl Drop for StopKey {
    fn drop(&mut self) {
        self.end.request();
        self.thread.take().map(JoinHandle::join);
        // SAFETY: restores the settings that were read from this descriptor, and discards keys not yet read.
        unsafe {
            libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH);
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.original);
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
