//! The station's side. Pings run beside each request, so that a lost link is told from a slow model.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use chanter_runtime::{Diagnostics, Fault, Frame, Goal, Image, Policy, PolicyError, ReducedImage, Request, Rows};
use serde::de::DeserializeOwned;
use serde_json::json;
use zenoh::Wait;
use zenoh::query::{ConsolidationMode, Reply};
use zenoh::session::SessionGetBuilder;

use super::Address;
use super::messages::{Answer, KEY, Message, Question, Work, pack, unpack};
use crate::NetworkError;
use crate::session::cause;

const PING_PERIOD: Duration = Duration::from_millis(100);
/// Without an answer to a ping for this long, the link is lost. TCP needs some of it to resend a packet twice.
const SILENCE: Duration = Duration::from_millis(1500);
/// For the manifest, which needs no work.
const BRIEF: Duration = Duration::from_secs(5);
/// For a model to load or to answer. It is as long as any policy's timeout may be.
const LONG: Duration = Duration::from_secs(600);

/// One connection, which several policies may share.
pub struct Link {
    pub address: Address,
    /// Opened when first needed, so that a command that runs no policy needs no server.
    session: OnceLock<Result<zenoh::Session, String>>,
    /// The server session of the most recently loaded policy. In real time there is only one.
    latest: Mutex<Weak<Station>>,
}

/// A policy's place on the server.
struct Station {
    id: u128,
    pulse: Mutex<Pulse>,
}

struct Pulse {
    heard: Instant,
    /// Why the server would not answer a ping.
    refusal: Option<String>,
    /// The number of the latest request, and what the pings have told of it.
    request: u64,
    work: Option<Work>,
}

/// One of the policy's cameras, and how to send no more of its images than the model takes.
pub trait SentCamera {
    /// Its index among the station's.
    fn index(&self) -> usize;

    fn reduce(&mut self, frame: &Frame) -> Result<ReducedImage, PolicyError>;

    /// `None` if the model takes no goal image.
    fn shrink_goal(&mut self, image: &Image) -> Result<Option<Image>, PolicyError>;
}

pub struct RemotePolicy {
    link: Arc<Link>,
    station: Arc<Station>,
    cameras: Vec<Box<dyn SentCamera>>,
    /// The one that the server has.
    goal: Option<Arc<Goal>>,
    last: Option<Diagnostics>,
}

fn decode<T: DeserializeOwned>(reply: Reply) -> Result<T, String> {
    unpack::<Result<T, String>>(reply.result().map_err(|_| "the server did not answer in time")?.payload())?.0
}

impl Link {
    pub fn to(address: Address) -> Self {
        Self { address, session: OnceLock::new(), latest: Mutex::default() }
    }

    fn query(
        &self,
        message: &Message,
        attachments: Vec<Vec<u8>>,
        limit: Duration,
    ) -> Result<SessionGetBuilder<'_, 'static, zenoh::handlers::DefaultHandler>, String> {
        let open = || self.address.open(json!({})).map_err(|_| self.address.why_not_connected());
        let session = self.session.get_or_init(open).as_ref()?;
        Ok(session.get(KEY).payload(pack(message, attachments)?).consolidation(ConsolidationMode::None).timeout(limit))
    }

    /// `is_alive` says when to give up.
    fn ask<T: DeserializeOwned>(
        &self,
        message: &Message,
        attachments: Vec<Vec<u8>>,
        limit: Duration,
        is_alive: impl Fn() -> Result<(), String>,
    ) -> Result<T, String> {
        let replies = self.query(message, attachments, limit)?.wait().map_err(|error| cause(&error))?;
        loop {
            match replies
                .recv_timeout(PING_PERIOD)
                .map_err(|_| "no server answered; it has ended, or is of another release")?
            {
                Some(reply) => return decode(reply),
                None => is_alive()?,
            }
        }
    }

    /// The text of the served bundle's `bundle.json`.
    pub fn manifest(&self) -> Result<String, NetworkError> {
        self.ask(&Message::Manifest, Vec::new(), BRIEF, || Ok(())).map_err(NetworkError::Peer)
    }

    /// Has the server make a policy, if it serves that very bundle. Also gives how the policy runs, as JSON.
    pub fn join(
        self: &Arc<Self>,
        bundle_hash: &str,
        setup: String,
        cameras: Vec<Box<dyn SentCamera>>,
    ) -> Result<(RemotePolicy, String), NetworkError> {
        let id = [(); 2].into_iter().fold(0, |id, ()| id << 64 | u128::from(RandomState::new().hash_one(())));
        let (asked, told) = (Instant::now(), Once::new());
        let wait = || {
            if asked.elapsed() > SILENCE {
                told.call_once(|| tracing::info!("waiting for the server, which is loading the policy or is busy"));
            }
            Ok(())
        };
        let how = self
            .ask(&Message::Join { station: id, bundle_hash: bundle_hash.into(), setup }, Vec::new(), LONG, wait)
            .map_err(NetworkError::Peer)?;
        let pulse = Pulse { heard: Instant::now(), refusal: None, request: 0, work: None };
        let station = Arc::new(Station { id, pulse: pulse.into() });
        *self.latest.lock().expect("nothing panics with it") = Arc::downgrade(&station);
        let (link, pinged) = (self.clone(), Arc::downgrade(&station));
        let keep_pinging = move || {
            while pinged.upgrade().map(|station| link.ping(station)).is_some() {
                thread::sleep(PING_PERIOD);
            }
        };
        thread::Builder::new().name("pings".into()).spawn(keep_pinging).expect("a thread can be started");
        Ok((RemotePolicy { link: self.clone(), station, cameras, goal: None, last: None }, how))
    }

    fn ping(&self, station: Arc<Station>) {
        let Ok(query) = self.query(&Message::Ping { station: station.id }, Vec::new(), SILENCE) else { return };
        let station = Arc::downgrade(&station);
        let hear = move |reply: Reply| {
            let Some(station) = station.upgrade().filter(|_| reply.result().is_ok()) else { return };
            let (work, pulse) = (decode::<Option<Work>>(reply), &mut *station.pulse());
            (pulse.heard, pulse.refusal) = (Instant::now(), work.clone().err());
            pulse.work = work.ok().flatten().filter(|work| work.request == pulse.request);
        };
        query.callback(hear).wait().ok();
    }

    /// A timeout is the model's fault only if the model alone would have overrun.
    pub fn blame(&self, fault: Fault) -> Fault {
        let station = self.latest.lock().expect("nothing panics with it").upgrade();
        let (Fault::PolicyTimeout(timeout), Some(station)) = (&fault, station) else { return fault };
        // The arm is holding by now, so there is time to hear the server's account.
        let since = Instant::now();
        let problem = loop {
            thread::sleep(PING_PERIOD / 4);
            let (alive, Pulse { work, heard, .. }) = (station.is_alive(), &*station.pulse());
            match (work, alive) {
                (Some(work), _) if work.took >= *timeout => return fault,
                (_, Err(problem)) => break problem,
                (Some(Work { took, is_done: true, .. }), _) => {
                    break format!(
                        "the model took {} ms, and the network or other stations the rest of the {}",
                        took.as_millis(),
                        timeout.as_millis()
                    );
                }
                (None, _) if *heard > since => {
                    break "the server is busy with other stations, or the network is too slow".into();
                }
                _ => {}
            }
        };
        Fault::LinkLost(problem.into())
    }
}

impl Station {
    fn pulse(&self) -> MutexGuard<'_, Pulse> {
        self.pulse.lock().expect("nothing panics with it")
    }

    fn is_alive(&self) -> Result<(), String> {
        let pulse = self.pulse();
        let silent = Some(pulse.heard.elapsed()).filter(|silent| *silent > SILENCE);
        let problem = silent.map(|silent| format!("nothing has come from it for {} ms", silent.as_millis()));
        pulse.refusal.clone().or(problem).map_or(Ok(()), Err)
    }
}

impl RemotePolicy {
    fn shrink(&mut self, views: &[Option<Image>]) -> Result<Vec<Option<Image>>, PolicyError> {
        let shrink = |camera: &mut Box<dyn SentCamera>| match views.get(camera.index()) {
            Some(Some(image)) => camera.shrink_goal(image),
            _ => Ok(None),
        };
        self.cameras.iter_mut().map(shrink).collect()
    }
}

impl Policy for RemotePolicy {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let goal = match self.goal.take().filter(|sent| Arc::ptr_eq(sent, &request.goal)) {
            Some(_) => None,
            None => Some(Goal {
                instruction: request.goal.instruction.clone(),
                images: self.shrink(&request.goal.images)?,
                subgoals: request.goal.subgoals.iter().map(|views| self.shrink(views)).collect::<Result<_, _>>()?,
            }),
        };
        let frames = self.cameras.iter_mut().map(|camera| camera.reduce(&request.observation.frames[camera.index()]));
        let number = {
            let mut pulse = self.station.pulse();
            (pulse.request, pulse.work) = (pulse.request + 1, None);
            pulse.request
        };
        let (question, attachments) = Question::new(number, request, frames.collect::<Result<_, _>>()?, goal);
        let lost = |problem: String| Fault::LinkLost(problem.into());
        let message = Message::Act { station: self.station.id, question };
        let answer = self.link.ask(&message, attachments, LONG, || self.station.is_alive()).map_err(lost)?;
        self.goal = Some(request.goal.clone());
        match answer {
            Answer::Failed(problem) => Err(problem.into()),
            Answer::Rows(rows, diagnostics) => {
                self.last = diagnostics.map(|text| text.parse().map(Arc::new)).transpose()?;
                Ok(Rows::try_from(&rows[..]).map_err(|_| lost("an answer has too many rows".into()))?)
            }
        }
    }

    fn diagnostics(&self) -> Option<Diagnostics> {
        self.last.clone()
    }
}

impl Drop for RemotePolicy {
    fn drop(&mut self) {
        // If this does not arrive, the server notices the silence.
        self.link.ask::<bool>(&Message::Leave { station: self.station.id }, Vec::new(), PING_PERIOD, || Ok(())).ok();
    }
}
