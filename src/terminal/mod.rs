//! The operator at a terminal. All that is shown goes to standard error.

mod keyboard;
mod screen;

use std::any::Any;
use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use chanter_runtime::Stop;
use chanter_station::operator::{ENTER, Key, KeyHandler, Prompt, Status};
use chanter_station::{Operator, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use keyboard::KeyWatcher;
use screen::Screen;

/// Unlike `eprintln!`, this does not panic once the terminal has gone.
pub fn say(line: fmt::Arguments) {
    writeln!(io::stderr(), "{line}").ok();
}

/// `RUST_LOG` replaces the default, which shows only Chanter's own messages: libraries' errors are returned.
pub fn start_logging() {
    let asked = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter = asked.unwrap_or_else(|| Targets::new().with_target("chanter", Level::INFO));
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_ansi(false).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(lines.with_writer(io::stderr).with_filter(filter)).init();
}

/// The process has one terminal.
pub fn operator() -> &'static dyn Operator {
    static TERMINAL: LazyLock<Terminal> = LazyLock::new(|| Terminal { screen: Screen::start() });
    &*TERMINAL
}

struct Terminal {
    screen: Screen,
}

impl Operator for Terminal {
    fn is_present(&self) -> bool {
        io::stdin().is_terminal()
    }

    fn ask(&self, question: &str, stop: &Stop) -> Result<String> {
        self.screen.clear();
        keyboard::read_line(question, stop)
    }

    fn show(&self, prompt: &Prompt) {
        self.screen.note(describe(prompt));
    }

    /// Only what is pressed after the question counts.
    fn choose(&self, prompt: &Prompt, stop: &Stop, wait: &mut dyn FnMut() -> Result<Option<char>>) -> Result<char> {
        let (typing, typed) = mpsc::channel();
        let offered = prompt.clone();
        let on_key = move |key| {
            if let Key::Letter(key) = key
                && offered.offers(key)
            {
                typing.send(key).ok();
            }
            true
        };
        let _keys = KeyWatcher::start(stop, Box::new(on_key));
        self.show(prompt);
        loop {
            if let Some(key) = wait()?.or_else(|| typed.try_recv().ok()) {
                return Ok(key);
            }
        }
    }

    fn watch_keys(&self, stop: &Stop, handler: KeyHandler) -> Option<Box<dyn Any>> {
        Some(Box::new(KeyWatcher::start(stop, handler)?))
    }

    fn status(&self, status: Status) {
        self.screen.show(status);
    }

    fn note(&self, line: String) {
        self.screen.note(line);
    }

    fn clear_status(&self) {
        self.screen.clear();
    }

    fn stalled_for(&self) -> Duration {
        self.screen.stalled_for()
    }
}

fn describe(prompt: &Prompt) -> String {
    let progress = prompt.progress.map(|[done, all]| format!(" ({done} of {all} done)")).unwrap_or_default();
    let keys = prompt.actions.iter().map(|action| {
        let key = if action.key == ENTER { "Enter".into() } else { action.key.to_string() };
        let mark = action.checked.map_or("", |on| if on { "[x] " } else { "[ ] " });
        format!("{key:>7}  {mark}{}", action.label)
    });
    let lines = Vec::from_iter(prompt.lines.iter().cloned().chain(keys)).join("\n");
    // A launch file's text must not be able to steer the terminal.
    let lines = lines.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    format!("\n== {}{progress}\n{lines}", prompt.heading)
}
