//! The server's side. One thread runs every station's policy in turn, and pings are answered beside it.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use chanter_runtime::{Fault, Goal, Policy, Request, Stop};
use serde::Serialize;
use serde_json::json;
use zenoh::Wait;
use zenoh::query::Query;

use super::Address;
use super::messages::{Answer, KEY, Message, Work, pack, unpack};
use crate::NetworkError;
use crate::session::cause;

/// A simulated study counts as one for each of its jobs and policies.
const MAX_STATIONS: usize = 256;
/// A station that has not pinged for this long has gone.
const SILENCE: Duration = Duration::from_secs(30);
/// After this much of that, it has taken the link for lost and awaits no answer.
const ABANDONED: Duration = Duration::from_secs(3);
const CHECK_PERIOD: Duration = Duration::from_millis(100);
const UNKNOWN: &str = "the server has been restarted, or has given this station up";

/// From a station's setup to its policy, and how that runs as JSON.
pub type Loader<'a> = dyn FnMut(&str) -> Result<(Box<dyn Policy>, String), String> + 'a;

/// What pings are answered from.
struct Presence {
    heard: Instant,
    work: Option<Begun>,
}

/// A station's latest request that the model has begun on.
struct Begun {
    request: u64,
    began: Instant,
    ended: Option<Instant>,
    abandoned: Stop,
}

type Present = Arc<Mutex<HashMap<u128, Presence>>>;

pub struct Server {
    _session: zenoh::Session,
    bundle_hash: String,
    queries: Receiver<Query>,
    present: Present,
}

fn reply<T: Serialize>(query: &Query, reply: Result<T, String>) {
    // A station that has gone needs no reply.
    pack(&reply, Vec::new()).ok().map(|bytes| query.reply(KEY, bytes).wait());
}

fn lock(present: &Present) -> MutexGuard<'_, HashMap<u128, Presence>> {
    present.lock().expect("nothing panics with it")
}

fn with<T>(present: &Present, station: u128, change: impl FnOnce(&mut Presence) -> T) -> Result<T, String> {
    lock(present).get_mut(&station).map(change).ok_or(UNKNOWN.into())
}

impl Server {
    pub fn open(address: &Address, manifest: &str, bundle_hash: &str) -> Result<Self, NetworkError> {
        let advice = "Check the address, and that the port is free";
        Self::try_open(address, manifest, bundle_hash).map_err(|cause| NetworkError::Listen {
            endpoint: address.to_string(),
            cause,
            advice,
        })
    }

    fn try_open(address: &Address, manifest: &str, bundle_hash: &str) -> Result<Self, String> {
        // zenoh passes messages between its clients. Without this, one station could answer or overhear another.
        let allow = |flow, messages| json!({"id": flow, "flows": [flow], "messages": messages, "permission": "allow", "key_exprs": [KEY]});
        let access = json!({
            "enabled": true,
            "default_permission": "deny",
            "rules": [allow("ingress", json!(["query"])), allow("egress", json!(["reply", "declare_queryable"]))],
            "subjects": [{"id": "all"}],
            "policies": [{"rules": ["ingress", "egress"], "subjects": ["all"]}],
        });
        let session = address.open(json!({"access_control": access}))?;

        let ((queue, queries), present) = (mpsc::sync_channel(MAX_STATIONS), Present::default());
        let (manifest, known) = (manifest.to_owned(), present.clone());
        let receive = move |query: Query| match query.payload().map(|bytes| unpack(bytes).map(|(message, _)| message)) {
            None => {}
            Some(Err(problem)) => reply::<()>(&query, Err(problem)),
            Some(Ok(Message::Manifest)) => reply(&query, Ok(&manifest)),
            Some(Ok(Message::Ping { station })) => reply(&query, with(&known, station, Presence::ping)),
            Some(Ok(Message::Leave { station })) => reply(&query, Ok(lock(&known).remove(&station).is_some())),
            // A query that finds no room is dropped, which its station takes for a lost link.
            Some(Ok(_)) => queue.try_send(query).unwrap_or_default(),
        };
        session.declare_queryable(KEY).callback(receive).background().wait().map_err(|error| cause(&error))?;
        Ok(Self { _session: session, bundle_hash: bundle_hash.into(), queries, present })
    }

    /// Runs the policies on this thread, as CUDA graphs require.
    pub fn run(&self, load: &mut Loader, stop: &Stop) {
        let (present, ending) = (self.present.clone(), stop.clone());
        thread::spawn(move || give_up_on_the_silent(&present, &ending));
        let mut stations: HashMap<u128, (Box<dyn Policy>, Arc<Goal>)> = HashMap::new();
        while !stop.is_requested() {
            let query = self.queries.recv_timeout(CHECK_PERIOD).ok();
            match query.as_ref().and_then(|query| Some((query, unpack(query.payload()?).ok()?))) {
                Some((query, (Message::Join { station, bundle_hash, setup }, _))) => {
                    let loaded = self.admit(&bundle_hash, stations.len()).and_then(|()| load(&setup));
                    let joined = loaded.map(|(policy, how)| {
                        stations.insert(station, (policy, Arc::default()));
                        lock(&self.present).insert(station, Presence { heard: Instant::now(), work: None });
                        tracing::info!("a station has joined; there are {}", stations.len());
                        how
                    });
                    reply(query, joined);
                }
                Some((query, (Message::Act { station, question }, image))) => {
                    let answer = stations.get_mut(&station).ok_or(UNKNOWN.into()).and_then(|(policy, goal)| {
                        let (number, request) = (question.number, question.into_request(image, goal));
                        self.answer(station, policy.as_mut(), number, &request.ok_or("a request is damaged")?)
                    });
                    reply(query, answer);
                }
                _ => {}
            }
            if stations.extract_if(|station, _| !lock(&self.present).contains_key(station)).count() > 0 {
                tracing::info!("a station has gone; there are {}", stations.len());
            }
        }
    }

    fn answer(&self, station: u128, policy: &mut dyn Policy, number: u64, request: &Request) -> Result<Answer, String> {
        let work = Begun { request: number, began: Instant::now(), ended: None, abandoned: request.abandoned.clone() };
        with(&self.present, station, |presence| presence.work = Some(work))?;
        let rows = chanter_runtime::ask(policy, request);
        with(&self.present, station, |presence| {
            presence.work.iter_mut().for_each(|work| work.ended = Some(Instant::now()))
        })?;
        match rows {
            _ if request.abandoned.is_requested() => Err("the server has given the request up".into()),
            Ok(rows) => Ok(Answer::Rows(rows.to_vec(), policy.diagnostics().map(|told| told.to_string()))),
            Err(Fault::Policy(problem)) => Ok(Answer::Failed(problem.to_string())),
            Err(_) => Ok(Answer::Failed("a target was NaN or infinite".into())),
        }
    }

    fn admit(&self, bundle_hash: &str, stations: usize) -> Result<(), String> {
        if bundle_hash != self.bundle_hash {
            return Err(format!(
                "it serves the bundle with SHA-256 {:.12}, and not {bundle_hash:.12}. Serve the bundle that the launch file names",
                self.bundle_hash
            ));
        }
        (stations < MAX_STATIONS).then_some(()).ok_or(format!("it has {MAX_STATIONS} stations already. Stop some"))
    }
}

/// So that no search goes on for a station that has gone, or keeps the server from stopping.
fn give_up_on_the_silent(present: &Present, stop: &Stop) {
    while !stop.is_requested() {
        thread::sleep(CHECK_PERIOD);
        let mut present = lock(present);
        present
            .values_mut()
            .filter(|presence| presence.heard.elapsed() > ABANDONED)
            .for_each(|presence| presence.work = None);
        present.retain(|_, presence| presence.heard.elapsed() < SILENCE);
    }
    lock(present).clear();
}

impl Presence {
    fn ping(&mut self) -> Option<Work> {
        self.heard = Instant::now();
        let Begun { request, began, ended, .. } = *self.work.as_ref()?;
        Some(Work { request, took: ended.unwrap_or(self.heard) - began, is_done: ended.is_some() })
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        self.abandoned.request();
    }
}
