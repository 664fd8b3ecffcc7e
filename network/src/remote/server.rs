//! The server's side. One thread runs every station's policy in turn, and pings are answered beside it.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chanter_runtime::{Fault, Goal, Policy, Stop};
use serde::Serialize;
use serde_json::json;
use zenoh::Wait;
use zenoh::query::Query;

use super::Address;
use super::messages::{Answer, KEY, Message, pack, unpack};
use crate::session::{Role, cause};

/// A simulated study counts as one for each of its jobs and policies.
const MAX_STATIONS: usize = 256;
/// A station that has not pinged for this long has gone.
const SILENCE: Duration = Duration::from_secs(30);
const STOP_CHECK: Duration = Duration::from_millis(100);
const UNKNOWN: &str = "the server has been restarted, or has given this station up";

/// From a station's setup to its policy, and how that runs as JSON.
pub type Loader<'a> = dyn FnMut(&str) -> Result<(Box<dyn Policy>, String), String> + 'a;

/// What pings are answered from.
struct Presence {
    heard: Instant,
    /// The number of its latest request, when the model began on it, and when it had finished.
    work: Option<(u64, Instant, Option<Instant>)>,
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

fn with<T>(present: &Present, station: u128, change: impl FnOnce(&mut Presence) -> T) -> Result<T, String> {
    present.lock().expect("nothing panics with it").get_mut(&station).map(change).ok_or(UNKNOWN.into())
}

impl Server {
    pub fn open(address: &Address, manifest: &str, bundle_hash: &str) -> Result<Self, String> {
        // zenoh passes messages between its clients. Without this, one station could answer or overhear another.
        let allow = |flow, messages| json!({"id": flow, "flows": [flow], "messages": messages, "permission": "allow", "key_exprs": [KEY]});
        let access = json!({
            "enabled": true,
            "default_permission": "deny",
            "rules": [allow("ingress", json!(["query"])), allow("egress", json!(["reply", "declare_queryable"]))],
            "subjects": [{"id": "all"}],
            "policies": [{"rules": ["ingress", "egress"], "subjects": ["all"]}],
        });
        let session = address.open(Role::Listen, json!({"access_control": access}))?;

        let ((queue, queries), present) = (mpsc::sync_channel(MAX_STATIONS), Present::default());
        let (manifest, known) = (manifest.to_owned(), present.clone());
        let receive = move |query: Query| match query.payload().map(|bytes| unpack(bytes).map(|(message, _)| message)) {
            None => {}
            Some(Err(problem)) => reply::<()>(&query, Err(problem)),
            Some(Ok(Message::Manifest)) => reply(&query, Ok(&manifest)),
            Some(Ok(Message::Ping { station })) => reply(&query, with(&known, station, Presence::ping)),
            // A query that finds no room is dropped, which its station takes for a lost link.
            Some(Ok(_)) => queue.try_send(query).unwrap_or_default(),
        };
        session.declare_queryable(KEY).callback(receive).background().wait().map_err(|error| cause(&error))?;
        Ok(Self { _session: session, bundle_hash: bundle_hash.into(), queries, present })
    }

    /// Runs the policies on this thread, as CUDA graphs require.
    pub fn run(&self, load: &mut Loader, stop: &Stop) {
        let mut stations: HashMap<u128, (Box<dyn Policy>, Arc<Goal>)> = HashMap::new();
        while !stop.is_requested() {
            let query = self.queries.recv_timeout(STOP_CHECK).ok();
            let message = query.as_ref().and_then(|query| Some((query, unpack(query.payload()?).ok()?)));
            match message {
                Some((query, (Message::Join { station, bundle_hash, setup }, _))) => {
                    let joined =
                        self.admit(&bundle_hash, stations.len()).and_then(|()| load(&setup)).map(|(policy, how)| {
                            stations.insert(station, (policy, Arc::default()));
                            self.lock().insert(station, Presence { heard: Instant::now(), work: None });
                            tracing::info!("a station has joined; there are {}", stations.len());
                            how
                        });
                    reply(query, joined);
                }
                Some((query, (Message::Act { station, question }, image))) => {
                    let answer = stations.get_mut(&station).ok_or(UNKNOWN.into()).and_then(|(policy, goal)| {
                        let (number, request) =
                            (question.number, question.into_request(image, goal).ok_or("a request is damaged")?);
                        let began = Instant::now();
                        with(&self.present, station, |presence| presence.work = Some((number, began, None)))?;
                        let rows = chanter_runtime::ask(policy.as_mut(), &request);
                        with(&self.present, station, |presence| {
                            presence.work = Some((number, began, Some(Instant::now())))
                        })?;
                        Ok(match rows {
                            Ok(rows) => Answer::Rows(rows.to_vec(), policy.diagnostics().map(|told| told.to_string())),
                            Err(Fault::Policy(problem)) => Answer::Failed(problem.to_string()),
                            Err(_) => Answer::Failed("a target was NaN or infinite".into()),
                        })
                    });
                    reply(query, answer);
                }
                Some((query, (Message::Leave { station }, _))) => {
                    reply(query, Ok(self.lock().remove(&station).is_some()))
                }
                _ => {}
            }
            self.lock().retain(|_, presence| presence.heard.elapsed() < SILENCE);
            let gone = Vec::from_iter(stations.extract_if(|station, _| !self.lock().contains_key(station)));
            if !gone.is_empty() {
                tracing::info!("a station has gone; there are {}", stations.len());
            }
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

    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<u128, Presence>> {
        self.present.lock().expect("nothing panics with it")
    }
}

impl Presence {
    fn ping(&mut self) -> Option<(u64, Duration)> {
        self.heard = Instant::now();
        self.work.map(|(number, began, ended)| (number, ended.unwrap_or(self.heard) - began))
    }
}
