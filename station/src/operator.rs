//! The person at the station: a terminal in the `chanter` program, or a script in a test.

use std::any::Any;
use std::time::Duration;

pub use chanter_console::{Action, Prompt};
use chanter_runtime::Stop;

use crate::{Error, Result};

/// The key of an [`Action`] that Enter chooses.
pub const ENTER: char = '\n';

/// A key that the operator has pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// A character, in lower case.
    Letter(char),
    /// The left arrow.
    Left,
    /// The right arrow.
    Right,
    /// Esc.
    Escape,
    /// Any other key.
    Other,
}

/// Is given each key that is pressed during a motion. It returns false to stop the motion.
pub type KeyHandler = Box<dyn FnMut(Key) -> bool + Send>;

/// How far a job has got.
#[derive(Clone, Debug)]
pub struct Status {
    /// The steps that are done.
    pub done: u64,
    /// `None` for a job that goes on until it is stopped.
    pub total: Option<u64>,
    /// One line for people.
    pub message: String,
}

/// Whoever answers the station's questions and is shown its progress. The defaults are those of nobody being there.
pub trait Operator: Sync {
    /// Whether there is someone to answer questions and press keys.
    fn is_present(&self) -> bool {
        false
    }

    /// Waits for a line of text, and returns it trimmed and in lower case. Gives up when `stop` is requested.
    fn ask(&self, _question: &str, _stop: &Stop) -> Result<String> {
        Err(Error::Stopped("there is no operator to answer"))
    }

    /// Shows a prompt that needs no answer.
    fn show(&self, _prompt: &Prompt) {}

    /// Shows a prompt, and waits for one of its keys. Meanwhile it must keep calling `wait`, which takes a moment, keeps
    /// the console live, and returns a key that was pressed there.
    fn choose(&self, _prompt: &Prompt, _stop: &Stop, wait: &mut dyn FnMut() -> Result<Option<char>>) -> Result<char> {
        loop {
            if let Some(key) = wait()? {
                return Ok(key);
            }
        }
    }

    /// Passes keys to `handler` until the returned value is dropped, and requests `stop` if the handler refuses one.
    fn watch_keys(&self, _stop: &Stop, _handler: KeyHandler) -> Option<Box<dyn Any>> {
        None
    }

    /// Replaces the status line. It is called during motions, so it must never block.
    fn status(&self, _status: Status) {}

    /// Adds a line that stays. It must never block.
    fn note(&self, _line: String) {}

    /// Takes the status line away.
    fn clear_status(&self) {}

    /// How long the display has been stuck. The tick calls this, so it must never block.
    fn stalled_for(&self) -> Duration {
        Duration::ZERO
    }
}

/// Nobody. This is enough for a simulated study, and for a study that is run from the console alone.
pub struct Unattended;

impl Operator for Unattended {}

/// Refuses early if there would be nobody to ask. `otherwise` says what to do then.
pub(crate) fn require(operator: &dyn Operator, otherwise: &str) -> Result<()> {
    if operator.is_present() {
        return Ok(());
    }
    Err(Error::input(format!("this needs an operator, but there is no terminal on standard input. {otherwise}")))
}

/// Fails unless the operator says yes.
pub(crate) fn confirm(operator: &dyn Operator, question: &str, stop: &Stop) -> Result<()> {
    match operator.ask(&format!("{question} [y/N]"), stop)?.as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::Stopped("not confirmed, so that was not done")),
    }
}
