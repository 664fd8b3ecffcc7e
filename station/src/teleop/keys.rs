//! The keys for recording, which are LeRobot's and two more.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use chanter_runtime::Order;

use super::TeleopInput;
use crate::operator::{Action, Key, KeyHandler, Operator, Prompt};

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

/// The console has the keys for recording, and none that steer.
pub fn prompt() -> Prompt {
    let keys = [('n', "Next"), ('s', "Success"), ('f', "Failure"), ('r', "Redo"), ('q', "Save and quit")];
    Prompt { actions: keys.map(|(key, label)| Action::new(key, label)).into(), is_moving: true, ..Prompt::default() }
}

/// Passes the recording keys on, and every other to the input. Without an input there is no arm that a key could hold.
pub fn handler(input: Option<&TeleopInput>) -> (Receiver<Command>, KeyHandler) {
    let (commands, received) = mpsc::sync_channel(64);
    let steer = input.map(TeleopInput::steering_keys);
    let steering = input.map(|input| input.steering.clone());
    let mut last = None;
    let on_key = move |key| {
        let Some(command) = command_for(key) else {
            if let Some(steer) = &steer {
                steer(key);
            }
            return true;
        };
        let before = last.replace((command, Instant::now()));
        if before.is_some_and(|(same, when)| same == command && when.elapsed() < REPEAT) {
            return true;
        }
        // The arm holds at once, and the episode is saved at leisure.
        if let (Command::Quit, Some(steering)) = (command, &steering) {
            steering.order(Order::Pause);
        }
        commands.try_send(command).is_ok() || command != Command::Quit
    };
    (received, Box::new(on_key))
}

pub fn explain(operator: &dyn Operator, input: Option<&TeleopInput>) {
    operator.note("Right or n: next, Left or r: redo, s: success, f: failure, Esc or q: stop".into());
    if let Some(input) = input {
        operator.note(input.help());
    }
}
