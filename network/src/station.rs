//! A station's state out, and stops in.

use std::time::Duration;

use chanter_runtime::{State, Stop, TickRecord};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use zenoh::Wait;
use zenoh::bytes::Encoding;

use crate::NetworkError;
use crate::session::{Role, cause, config};

/// States that may wait to be published.
const BACKLOG: usize = 64;

pub struct Network {
    runtime: Runtime,
    /// Taken when the network closes.
    publishing: Option<(mpsc::Sender<Vec<u8>>, JoinHandle<()>)>,
}

impl Network {
    /// `station` must be one chunk of a key, without wildcards.
    pub fn open(station: &str, endpoint: &str, stop: &Stop) -> Result<Self, NetworkError> {
        let advice = "Stop whatever is using it, or set network.listen to another port or to \"off\".";
        Self::try_open(station, endpoint, stop).map_err(|error| NetworkError::Listen {
            endpoint: endpoint.into(),
            cause: cause(&error),
            advice,
        })
    }

    fn try_open(station: &str, endpoint: &str, stop: &Stop) -> zenoh::Result<Self> {
        let config = config(Role::Listen, endpoint, json!({}))?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_time()
            .thread_name("network")
            .build()?;
        let (session, publisher) = runtime.block_on(async {
            let session = zenoh::open(config).await?;
            accept_stops(&session, station, stop).await?;
            let publisher = session.declare_publisher(format!("chanter/{station}/state"));
            let publisher = publisher.encoding(Encoding::APPLICATION_JSON).await?;
            zenoh::Result::Ok((session, publisher))
        })?;

        let (states, mut queued) = mpsc::channel::<Vec<u8>>(BACKLOG);
        let task = runtime.spawn(async move {
            while let Some(state) = queued.recv().await {
                if let Err(error) = publisher.put(state).await {
                    tracing::warn!("a state was not published: {error}");
                }
            }
            if let Err(error) = session.close().await {
                tracing::warn!("zenoh did not close cleanly: {error}");
            }
        });
        Ok(Self { runtime, publishing: Some((states, task)) })
    }

    /// May wait briefly, so never call it from a thread that keeps time. zenoh drops what a slow subscriber
    /// has no room for.
    pub fn publish(&self, tick: &TickRecord) {
        let state = serde_json::to_vec(&State::from(tick)).expect("a state is plain data");
        if let Some((states, _)) = &self.publishing {
            states.blocking_send(state).ok();
        }
    }
}

impl Drop for Network {
    /// Sends the last states, which say how the run ended.
    fn drop(&mut self) {
        if let Some((states, task)) = self.publishing.take() {
            drop(states);
            self.runtime.block_on(task).ok();
        }
    }
}

async fn accept_stops(session: &zenoh::Session, station: &str, stop: &Stop) -> zenoh::Result<()> {
    let (key, name, on_put, on_query) = (stop_key(station), station.to_owned(), stop.clone(), stop.clone());
    session.declare_subscriber(key.clone()).callback(move |_| on_put.request()).background().await?;
    let queryable = session.declare_queryable(key.clone()).callback(move |query| {
        // A tool that lists everything with `**` is only looking.
        if query.key_expr().ends_with("/stop") {
            on_query.request();
            query.reply(&key, name.as_str()).wait().ok();
        }
    });
    queryable.background().await
}

/// Stops the station at `endpoint`, whatever its name, and gives the name that it answered with.
pub fn request_stop(endpoint: &str) -> Result<String, NetworkError> {
    let ask = || {
        let session = zenoh::open(config(Role::Connect, endpoint, json!({}))?).wait()?;
        let reply = session
            .get(stop_key("*"))
            .timeout(Duration::from_secs(2))
            .wait()?
            .recv()
            .map_err(|_| "no station answered")?;
        zenoh::Result::Ok(reply.into_result()?.payload().try_to_string()?.into_owned())
    };
    ask().map_err(|error| NetworkError::Peer(cause(&error)))
}

fn stop_key(station: &str) -> String {
    format!("chanter/{station}/stop")
}
