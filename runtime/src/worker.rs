//! The thread that runs a policy, so that nothing that keeps time waits for it.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};

use crate::policy::Answer;
use crate::servo::ServoLinks;
use crate::{Policy, Request};

/// Long enough to let an inference finish, short enough that a hung one does not delay an exit.
const EXIT_WAIT: Duration = Duration::from_secs(1);

struct Job {
    request: Request,
    delay: Duration,
    links: ServoLinks,
}

pub struct Worker {
    jobs: Option<Sender<Job>>,
    /// Disconnects when the thread has dropped its policy.
    ended: Receiver<()>,
}

impl Worker {
    /// Loads the policy on the thread that will run it, as CUDA graphs require, and waits until it is ready.
    /// Whatever else `load` returns is passed back.
    pub fn spawn<T: Send + 'static, E: Send + 'static>(
        load: impl FnOnce() -> Result<(Box<dyn Policy>, T), E> + Send + 'static,
    ) -> Result<(Self, T), E> {
        // Room for one request of a new epoch behind one of the last.
        let (jobs, queued) = channel::bounded::<Job>(2);
        let (report_loaded, loaded) = channel::bounded(1);
        let (alive, ended) = channel::bounded(0);
        let work = move || {
            let _alive = alive;
            let mut policy = match load() {
                Ok((policy, details)) => {
                    report_loaded.send(Ok(details)).ok();
                    policy
                }
                Err(error) => return drop(report_loaded.send(Err(error))),
            };
            for job in queued {
                let asked = Instant::now();
                let mut answer = Answer::from_policy(policy.as_mut(), &job.request);
                thread::sleep(job.delay.saturating_sub(answer.took));
                answer.took = asked.elapsed();
                job.links.deliver(answer, policy.diagnostics());
            }
        };
        thread::Builder::new().name("inference".into()).spawn(work).expect("a thread can be started");
        let details = loaded.recv().expect("loading a policy does not panic")?;
        Ok((Self { jobs: Some(jobs), ended }, details))
    }

    /// Never blocks. A request that a hung policy has no room for goes unanswered, and so times out.
    pub(crate) fn submit(&self, request: Request, delay: Duration, links: ServoLinks) {
        if let Some(jobs) = &self.jobs {
            jobs.try_send(Job { request, delay, links }).ok();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        self.ended.recv_timeout(EXIT_WAIT).ok();
    }
}
