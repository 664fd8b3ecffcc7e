//! The station on zenoh.
//!
//! A [`Network`] listens on one endpoint, with scouting off, and publishes each tick's state as JSON under
//! `chanter/<name>/state`.

use chanter_runtime::{State, TickRecord};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use zenoh::bytes::Encoding;
use zenoh::config::EndPoint;

/// States that may wait to be published.
const BACKLOG: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on {endpoint}: {cause}. Stop whatever is using it, or set network.listen to another port or to \"off\"."
)]
pub struct NetworkError {
    endpoint: String,
    cause: String,
}

/// Checks an endpoint's form without opening it.
pub fn is_endpoint(text: &str) -> bool {
    let has_port = |address: &str| {
        address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    text.parse::<EndPoint>().is_ok() && text.strip_prefix("tcp/").is_some_and(has_port)
}

pub struct Network {
    runtime: Runtime,
    /// Taken when the network closes.
    publishing: Option<(mpsc::Sender<Vec<u8>>, JoinHandle<()>)>,
}

impl Network {
    /// `station` must be one chunk of a key, without wildcards.
    pub fn open(station: &str, endpoint: &str) -> Result<Self, NetworkError> {
        Self::try_open(station, endpoint).map_err(|error| {
            // zenoh's messages end with places in its source.
            let message = error.to_string();
            let cause = message.split(" at /").next().unwrap_or_default().rsplit(": ").next().unwrap_or_default();
            NetworkError { endpoint: endpoint.into(), cause: cause.trim_start_matches('[').into() }
        })
    }

    fn try_open(station: &str, endpoint: &str) -> zenoh::Result<Self> {
        // By default a peer listens on every interface and looks for others.
        let config = json!({
            "mode": "peer",
            "listen": {"endpoints": [endpoint]},
            "scouting": {"multicast": {"enabled": false}, "gossip": {"enabled": false}},
        });
        let config = zenoh::Config::from_json5(&config.to_string())?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_time()
            .thread_name("network")
            .build()?;
        let (session, publisher) = runtime.block_on(async {
            let session = zenoh::open(config).await?;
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
