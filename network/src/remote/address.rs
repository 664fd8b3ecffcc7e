//! Where a policy server is, and how both ends know each other.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use zenoh::Wait;

use super::certificates::{AUTHORITY, CERTIFICATE, KEY};
use super::messages::MAX_BYTES;
use crate::session::{Role, cause, config, parts};

/// Either on loopback, or with TLS and certificates at both ends.
#[derive(Clone, Debug)]
pub struct Address {
    endpoint: String,
    certificates: Option<PathBuf>,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.endpoint.fmt(formatter)
    }
}

impl Address {
    /// `option` is what the user calls the certificates' folder.
    pub fn new(endpoint: &str, certificates: Option<&Path>, option: &str) -> Result<Self, String> {
        let is_loopback = |host: &str| {
            host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let advice = format!("Make certificates with `chanter certificates`, and give their folder as {option}");
        let missing =
            |folder: &Path| [AUTHORITY, CERTIFICATE, KEY].into_iter().find(|file| !folder.join(file).is_file());
        match (parts(endpoint), certificates) {
            (Some(("tcp", host)), None) if is_loopback(host) => {}
            (Some(("tcp", _)), None) => {
                return Err(format!("{endpoint} is beyond this machine, so it needs tls/ in place of tcp/. {advice}"));
            }
            (Some(("tcp", _)), Some(_)) => {
                return Err(format!("{endpoint} would not use {option}. Write tls/ in place of tcp/"));
            }
            (Some(("tls", _)), None) => return Err(format!("{endpoint} needs certificates. {advice}")),
            (Some(("tls", _)), Some(folder)) => {
                if let Some(file) = missing(folder) {
                    return Err(format!(
                        "{} has no {file}. Name the server or station folder that `chanter certificates` made",
                        folder.display()
                    ));
                }
            }
            _ => return Err(format!("\"{endpoint}\" is no endpoint. Write it as tcp/127.0.0.1:7500 or tls/HOST:7500")),
        }
        Ok(Self { endpoint: endpoint.into(), certificates: certificates.map(Into::into) })
    }

    pub(super) fn open(&self, role: Role, mut settings: Value) -> Result<zenoh::Session, String> {
        settings["transport"]["link"]["rx"]["max_message_size"] = json!(2 * MAX_BYTES);
        if let Some(folder) = &self.certificates {
            let side = if matches!(role, Role::Listen) { "listen" } else { "connect" };
            let file = |name| folder.join(name).display().to_string();
            settings["transport"]["link"]["tls"] = json!({
                "root_ca_certificate": file(AUTHORITY),
                format!("{side}_certificate"): file(CERTIFICATE),
                format!("{side}_private_key"): file(KEY),
                "enable_mtls": true,
            });
        }
        config(role, &self.endpoint, settings)
            .and_then(|config| zenoh::open(config).wait())
            .map_err(|error| cause(&error))
    }
}
