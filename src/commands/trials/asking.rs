//! Questions for the operator, on the console and the terminal at once. Whichever answers first counts.

use anyhow::{Result, bail};
use chanter_console::{Action, Prompt};
use chanter_runtime::{Stop, TICK_PERIOD};
use crossbeam::channel::{self, select};

use crate::audience::Audience;
use crate::keyboard::{Key, StopKey};
use crate::terminal;

pub const ENTER: char = '\n';

pub struct Answer {
    pub key: char,
    /// Stops whatever the answer sets in motion.
    pub halt: Stop,
    /// The console page that gave it, which must then stay.
    pub page: Option<String>,
}

pub fn actions<const N: usize>(keys: [(char, &str); N]) -> Vec<Action> {
    keys.map(|(key, label)| Action::new(key, label)).into()
}

pub fn tell(audience: &Audience, prompt: &Prompt) {
    audience.show(prompt.clone());
    let progress = prompt.progress.map(|[done, all]| format!(" ({done} of {all} done)")).unwrap_or_default();
    let keys = prompt.actions.iter().map(|action| {
        let (key, mark) = (
            if action.key == ENTER { "Enter".into() } else { action.key.to_string() },
            action.checked.map(|on| if on { "[x] " } else { "[ ] " }),
        );
        format!("{key:>7}  {}{}", mark.unwrap_or_default(), action.label)
    });
    // A launch file's text must not be able to steer the terminal.
    let lines = prompt
        .lines
        .iter()
        .cloned()
        .chain(keys)
        .map(|line| format!("\n{}", line.replace(|letter: char| letter.is_control() && letter != '\n', " ")));
    terminal::say(format_args!("\n== {}{progress}{}", prompt.heading, lines.collect::<String>()));
}

/// Calls `meanwhile` about ten times a second. Only what is pressed after the question counts.
pub fn ask(
    audience: &Audience,
    stop: &Stop,
    prompt: &Prompt,
    mut meanwhile: impl FnMut() -> Result<()>,
) -> Result<Answer> {
    let (typing, typed) = channel::bounded(16);
    let (offered, sender) = (prompt.clone(), typing.clone());
    let on_key = move |key| {
        if let Key::Letter(key) = key
            && offered.offers(key)
        {
            sender.try_send(Answer { key, halt: Stop::default(), page: None }).ok();
        }
        true
    };
    let _keys = StopKey::arm(stop, Some(Box::new(on_key)));
    tell(audience, prompt);
    let presses = audience.console.as_ref().map_or_else(channel::never, |console| console.presses.clone());
    while !stop.is_requested() {
        meanwhile()?;
        select! {
            recv(typed) -> answer => return Ok(answer?),
            recv(presses) -> press => return Ok(press.map(|press| Answer { key: press.key, halt: press.halt, page: Some(press.page) })?),
            default(TICK_PERIOD / 2) => {}
        }
    }
    bail!("stopped on request; the arm is holding, and the same command goes on")
}
