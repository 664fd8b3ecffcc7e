//! The recording routine's keys, which are LeRobot's and two more.

use std::time::{Duration, Instant};

use chanter_console::{Action, Prompt};
use chanter_runtime::Order;
use crossbeam::channel::{self, Receiver};

use crate::desk::Desk;
use crate::keyboard::{Key, KeyHandler};
use crate::terminal;

/// A key that comes again sooner than this is being held down.
const REPEAT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Ends the episode, or the pause before the next.
    Next,
    Redo,
    /// Ends the episode as a success or a failure.
    Mark(bool),
    Quit,
}

pub fn command_for(key: Key) -> Option<Command> {
    Some(match key {
        Key::Right | Key::Letter('n') => Command::Next,
        Key::Left | Key::Letter('r') => Command::Redo,
        Key::Letter('s') => Command::Mark(true),
        Key::Letter('f') => Command::Mark(false),
        Key::Escape | Key::Letter('q') => Command::Quit,
        _ => return None,
    })
}

/// For the console, which has the routine's keys and none that steer.
pub fn prompt() -> Prompt {
    let keys = [('n', "Next"), ('s', "Success"), ('f', "Failure"), ('r', "Redo"), ('q', "Save and quit")];
    Prompt { actions: keys.map(|(key, label)| Action::new(key, label)).into(), is_moving: true, ..Prompt::default() }
}

pub fn handler(desk: Option<&Desk>) -> (Receiver<Command>, KeyHandler) {
    let (commands, received) = channel::bounded(64);
    let (steer, operator) = desk.map(|desk| (desk.steering_keys(), desk.operator.clone())).unzip();
    let mut last = None;
    let on_key = move |key| {
        // A slip of the finger must not end the session.
        let Some(command) = command_for(key) else {
            steer.as_ref().map(|steer| steer(key));
            return true;
        };
        let before = last.replace((command, Instant::now()));
        if before.is_some_and(|(same, when)| same == command && when.elapsed() < REPEAT) {
            return true;
        }
        // The arm holds at once, and the episode is saved at leisure.
        operator.iter().filter(|_| command == Command::Quit).for_each(|operator| operator.order(Order::Pause));
        commands.try_send(command).is_ok() || command != Command::Quit
    };
    (received, Box::new(on_key))
}

pub fn explain(desk: Option<&Desk>) {
    terminal::say(format_args!("Right or n: next, Left or r: redo, s: success, f: failure, Esc or q: stop"));
    desk.inspect(|desk| terminal::say(format_args!("{}", desk.help())));
}
