//! The thread that runs a policy, so that nothing that keeps time waits for it.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::policy::Answer;
use crate::servo::ServoLinks;
use crate::{Policy, Queue, Request, Stop};

/// Long enough to let an inference finish, short enough that a hung one does not delay an exit.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// Leaves room for one request of a new epoch behind one of the last.
const BACKLOG: usize = 2;

struct QueuedRequest {
    request: Request,
    delay: Duration,
    links: ServoLinks,
}

/// A policy on a thread of its own. The thread ends when this is dropped.
pub struct Worker {
    requests: Queue<QueuedRequest>,
    thread: Thread,
    end: Stop,
    /// Disconnects when the thread has dropped its policy.
    ended: Mutex<Receiver<()>>,
}

impl Worker {
    /// Loads the policy on the thread that will run it, as CUDA graphs require, and waits until it is ready.
    /// Whatever else `load` returns is passed back.
    pub fn spawn<T: Send + 'static, E: Send + 'static>(
        load: impl FnOnce() -> Result<(Box<dyn Policy>, T), E> + Send + 'static,
    ) -> Result<(Self, T), E> {
        let requests = Queue::new(BACKLOG);
        let end = Stop::default();
        let (report_loaded, loaded) = mpsc::channel();
        let (alive, ended) = mpsc::channel();
        let work = {
            let (requests, end) = (requests.clone(), end.clone());
            move || {
                let _alive = alive;
                match load() {
                    Ok((mut policy, details)) => {
                        report_loaded.send(Ok(details)).ok();
                        serve(policy.as_mut(), &requests, &end);
                    }
                    Err(error) => drop(report_loaded.send(Err(error))),
                }
            }
        };
        let handle = thread::Builder::new().name("inference".into()).spawn(work).expect("a thread can be started");
        let details = loaded.recv().expect("loading a policy does not panic")?;
        Ok((Self { requests, thread: handle.thread().clone(), end, ended: Mutex::new(ended) }, details))
    }

    /// Never blocks. A request that a hung policy has no room for goes unanswered, and so times out.
    pub(crate) fn submit(&self, request: Request, delay: Duration, links: ServoLinks) {
        self.requests.push(QueuedRequest { request, delay, links });
        self.thread.unpark();
    }
}

fn serve(policy: &mut dyn Policy, requests: &Queue<QueuedRequest>, end: &Stop) {
    while !end.is_requested() {
        let Some(queued) = requests.pop() else {
            thread::park();
            continue;
        };
        let asked = Instant::now();
        let mut answer = Answer::from_policy(policy, &queued.request);
        thread::sleep(queued.delay.saturating_sub(answer.took));
        answer.took = asked.elapsed();
        queued.links.deliver(answer, policy.diagnostics());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end.request();
        self.thread.unpark();
        self.ended.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(EXIT_WAIT).ok();
    }
}
