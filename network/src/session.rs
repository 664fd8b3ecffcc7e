//! What every zenoh session here has in common.

use serde_json::{Value, json};
use zenoh::config::EndPoint;

/// zenoh's TLS link reads and writes one stream with no lock between the two, which corrupts memory under large
/// messages. On one thread they take turns.
///
/// # Safety
/// It sets an environment variable, so there may be no other thread.
pub unsafe fn prepare_process() {
    // SAFETY: the caller promises that.
    unsafe { std::env::set_var("ZENOH_RUNTIME", "(rx: (worker_threads: 1), tx: (handover: rx))") };
}

pub enum Role {
    Listen,
    Connect,
}

/// The protocol and the host of `PROTOCOL/HOST:PORT`.
pub fn parts(endpoint: &str) -> Option<(&str, &str)> {
    let (protocol, address) = endpoint.split_once('/')?;
    let (host, port) = address.rsplit_once(':')?;
    // zenoh reads settings after these.
    let is_plain = !host.is_empty() && !host.contains(['#', '?']) && port.parse::<u16>().is_ok();
    (is_plain && endpoint.parse::<EndPoint>().is_ok()).then_some((protocol, host))
}

/// Checks a station's endpoint without opening it.
pub fn is_endpoint(text: &str) -> bool {
    parts(text).is_some_and(|(protocol, _)| protocol == "tcp")
}

/// By default a session listens on every interface and looks for others.
pub fn config(role: Role, endpoint: &str, mut settings: Value) -> zenoh::Result<zenoh::Config> {
    let (mode, role) = match role {
        Role::Listen => ("peer", "listen"),
        Role::Connect => ("client", "connect"),
    };
    (settings["mode"], settings[role]) = (json!(mode), json!({"endpoints": [endpoint]}));
    settings["scouting"] = json!({"multicast": {"enabled": false}, "gossip": {"enabled": false}});
    zenoh::Config::from_json5(&settings.to_string())
}

/// zenoh's messages end with places in its source.
pub fn cause(error: &zenoh::Error) -> String {
    let message = error.to_string();
    message
        .split(" at /")
        .next()
        .unwrap_or_default()
        .rsplit(": ")
        .next()
        .unwrap_or_default()
        .trim_start_matches('[')
        .into()
}
