//! The operator's web page.
//!
//! A [`Console`] serves one page on loopback. The page shows the newest tick and the current [`Prompt`], and sends back
//! the prompt's keys and stops. It knows nothing of policies, so it cannot give one away.

mod prompt;
mod server;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use chanter_runtime::{Frame, State, Stop, TickRecord};
use crossbeam::channel::{self, Receiver, Sender};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use prompt::{Action, Marker, Prompt};

/// A page that started a motion and is not heard from for this long has gone. It asks ten times a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(1);

/// One of a prompt's keys, pressed on a page.
pub struct Press {
    pub key: char,
    /// The page's own name for itself.
    pub page: String,
    /// What the stop button stops from that moment on, so that a stop straight after a start is not lost.
    pub halt: Stop,
}

#[derive(Default)]
struct Shown {
    prompt: Prompt,
    /// Changes with each question, so that a late or a double press answers nothing.
    step: u64,
    is_answered: bool,
    state: Value,
    frames: Vec<Arc<Frame>>,
    halt: Stop,
    /// When each page was last heard from.
    pages: HashMap<String, Instant>,
    /// The page that started the motion, and whether it has been lost.
    watcher: Option<(String, bool)>,
}

struct Shared {
    token: String,
    title: String,
    cameras: Vec<String>,
    /// Each motion has a stop of its own, and the page goes on after one.
    outlives_stops: bool,
    presses: Sender<Press>,
    shown: Mutex<Shown>,
}

impl Shared {
    fn shown(&self) -> MutexGuard<'_, Shown> {
        self.shown.lock().expect("nothing panics while it is held")
    }
}

pub struct Console {
    /// With the token.
    pub url: String,
    pub presses: Receiver<Press>,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Console {
    /// Port 0 takes any. With `stop`, the stop button requests that; without, it stops one motion at a time.
    pub fn open(port: u16, title: &str, cameras: Vec<String>, stop: Option<&Stop>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let (token, (sender, presses)) = (format!("{:032x}", u128::from_le_bytes(secret)), channel::bounded(16));
        let url = format!("http://{}/?token={token}", listener.local_addr()?);
        let shown = Mutex::new(Shown { halt: stop.cloned().unwrap_or_default(), ..Shown::default() });
        let shared = Arc::new(Shared {
            token,
            title: title.into(),
            cameras,
            outlives_stops: stop.is_none(),
            presses: sender,
            shown,
        });

        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).max_blocking_threads(2).enable_all().thread_name("console").build()?;
        runtime.spawn(server::serve(listener, shared.clone()));
        runtime.spawn(watch(shared.clone()));
        Ok(Self { url, presses, shared, runtime: Some(runtime) })
    }

    /// Never call it from a thread that keeps time.
    pub fn publish(&self, tick: &TickRecord) {
        let ages = tick.observation.frames.iter().map(|frame| tick.time.since(frame.captured).as_millis() as u64);
        let mut state = json!(State::from(tick));
        state["frame_ages_ms"] = ages.collect();
        let shown = &mut *self.shared.shown();
        if state["inference_ms"].is_null() {
            state["inference_ms"] = shown.state["inference_ms"].take();
        }
        (shown.state, shown.frames) = (state, tick.observation.frames.clone());
    }

    /// A new question, which presses that were meant for the last do not answer.
    pub fn ask(&self, prompt: Prompt) {
        let shown = &mut *self.shared.shown();
        (shown.prompt, shown.step, shown.is_answered) = (prompt, shown.step + 1, false);
        self.presses.try_iter().for_each(drop);
    }

    /// Changes the words, and leaves the question as it is.
    pub fn say(&self, heading: String, lines: Vec<String>) {
        let prompt = &mut self.shared.shown().prompt;
        (prompt.heading, prompt.lines) = (heading, lines);
    }

    /// Says what the stop button stops, and which page has to stay for the motion to go on.
    pub fn guard(&self, halt: &Stop, page: Option<String>) {
        let shown = &mut *self.shared.shown();
        (shown.halt, shown.watcher) = (halt.clone(), page.map(|page| (page, false)));
    }

    /// After a motion: whether it was stopped because its page had gone.
    pub fn was_lost(&self) -> bool {
        self.shared.shown().watcher.take().is_some_and(|(_, was_lost)| was_lost)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn watch(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(SILENCE_LIMIT / 20).await;
        let Shown { pages, watcher, halt, .. } = &mut *shared.shown();
        pages.retain(|_, heard| heard.elapsed() < SILENCE_LIMIT);
        if let Some((_, was_lost)) =
            watcher.as_mut().filter(|(page, _)| !pages.contains_key(page) && !halt.is_requested())
        {
            *was_lost = true;
            halt.request();
        }
    }
}
