//! Logs, progress and signals. What is shown goes to standard error.

use std::fmt;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use chanter_runtime::Stop;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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

/// From now on, a signal that would end or suspend the process asks for a hold instead.
pub fn stop_on_signals() -> Result<Stop> {
    let stop = Stop::default();
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP] {
        signal_hook::flag::register(signal, stop.flag())?;
    }
    Ok(stop)
}

/// A bar on a terminal, and a line every few seconds in a log.
pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    const LINE_PERIOD: Duration = Duration::from_secs(5);

    /// `total` is `None` for work that goes on until it is stopped.
    pub fn new(total: Option<u64>) -> Self {
        let template = if total.is_some() { "{bar:24} {msg}, {eta} left" } else { "{spinner} {wide_msg}" };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self {
            bar: total.map_or_else(ProgressBar::new_spinner, ProgressBar::new).with_style(style),
            last_line: Instant::now(),
        }
    }

    /// A line that stays above the bar.
    pub fn note(&self, line: &str) {
        self.bar.suspend(|| say(format_args!("{line}")));
    }

    pub fn show(&mut self, done: u64, message: String) {
        if self.bar.is_hidden() && self.last_line.elapsed() >= Self::LINE_PERIOD {
            self.last_line = Instant::now();
            say(format_args!("{message}"));
        }
        self.bar.set_message(message);
        self.bar.set_position(done);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
