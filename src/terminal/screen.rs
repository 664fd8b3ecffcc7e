//! The status line and the notes above it. Only this thread draws them, so a stuck terminal holds nothing else up.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use chanter_runtime::Slot;
use chanter_station::operator::Status;
use indicatif::{ProgressBar, ProgressStyle};

use super::say;

const DRAW_PERIOD: Duration = Duration::from_millis(50);
/// A log gets the status as a line, this often.
const LINE_PERIOD: Duration = Duration::from_secs(5);
/// A working terminal shows what is queued well within this.
const CLEAR_LIMIT: Duration = Duration::from_millis(500);

enum Message {
    Note(String),
    /// The sender is dropped once the status line has gone.
    Clear(Sender<()>),
}

pub struct Screen {
    messages: Sender<Message>,
    status: Slot<Status>,
    stopwatch: Arc<WriteStopwatch>,
}

impl Screen {
    pub fn start() -> Self {
        let (messages, queued) = mpsc::channel();
        let stopwatch = Arc::new(WriteStopwatch {
            origin: Instant::now(),
            began_ms: AtomicU64::new(0),
            is_terminal: io::stderr().is_terminal(),
        });
        let screen = Self { messages, status: Slot::default(), stopwatch: stopwatch.clone() };
        let status = screen.status.clone();
        let work = move || keep_drawing(&queued, &status, &stopwatch);
        thread::Builder::new().name("screen".into()).spawn(work).expect("a thread can be started");
        screen
    }

    pub fn show(&self, status: Status) {
        self.status.put(status);
    }

    pub fn note(&self, line: String) {
        self.messages.send(Message::Note(line)).ok();
    }

    /// Takes the status line away, and waits a moment for the notes to be shown.
    pub fn clear(&self) {
        let (done, waiting) = mpsc::channel();
        self.messages.send(Message::Clear(done)).ok();
        waiting.recv_timeout(CLEAR_LIMIT).ok();
    }

    pub fn stalled_for(&self) -> Duration {
        self.stopwatch.running_for()
    }
}

/// Times the write that is under way.
struct WriteStopwatch {
    origin: Instant,
    /// Zero between writes.
    began_ms: AtomicU64,
    /// No stop key depends on a file or a pipe, so those are not timed.
    is_terminal: bool,
}

impl WriteStopwatch {
    fn time(&self, write: impl FnOnce()) {
        if self.is_terminal {
            self.began_ms.store(self.origin.elapsed().as_millis() as u64 + 1, Ordering::Relaxed);
        }
        write();
        self.began_ms.store(0, Ordering::Relaxed);
    }

    fn running_for(&self) -> Duration {
        match self.began_ms.load(Ordering::Relaxed) {
            0 => Duration::ZERO,
            began => self.origin.elapsed().saturating_sub(Duration::from_millis(began)),
        }
    }
}

fn keep_drawing(messages: &Receiver<Message>, status: &Slot<Status>, stopwatch: &WriteStopwatch) {
    let mut progress: Option<Progress> = None;
    loop {
        let message = messages.recv_timeout(DRAW_PERIOD).ok();
        stopwatch.time(|| {
            if let Some(status) = status.take() {
                progress.get_or_insert_with(|| Progress::new(status.total)).show(status);
            }
            match message {
                Some(Message::Note(line)) => match &progress {
                    Some(progress) => progress.bar.suspend(|| say(format_args!("{line}"))),
                    None => say(format_args!("{line}")),
                },
                Some(Message::Clear(_done)) => progress = None,
                None => {}
            }
        });
    }
}

/// A bar on a terminal, and a line every few seconds in a log.
struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    fn new(total: Option<u64>) -> Self {
        let template = if total.is_some() { "{bar:24} {msg}, {eta} left" } else { "{spinner} {wide_msg}" };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = total.map_or_else(ProgressBar::new_spinner, ProgressBar::new).with_style(style);
        Self { bar, last_line: Instant::now() }
    }

    fn show(&mut self, status: Status) {
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_PERIOD {
            self.last_line = Instant::now();
            say(format_args!("{}", status.message));
        }
        self.bar.set_message(status.message);
        self.bar.set_position(status.done);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
