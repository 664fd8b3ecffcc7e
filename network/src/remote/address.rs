//! Where a policy server is, and how both ends know each other.

use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use zenoh::Wait;

use super::certificates::End;
use super::messages::MAX_BYTES;
use crate::NetworkError;
use crate::session::{Role, cause, config, parts};

/// Either on loopback, or with TLS and certificates at both ends.
#[derive(Clone, Debug)]
pub struct Address {
    end: End,
    endpoint: String,
    certificates: Option<PathBuf>,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.endpoint.fmt(formatter)
    }
}

impl Address {
    pub fn new(end: End, endpoint: &str, certificates: Option<&Path>) -> Result<Self, NetworkError> {
        let option = if end == End::Server { "--certificates" } else { "certificates" };
        let is_loopback = |host: &str| {
            host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        let advice = format!("Make certificates with `chanter certificates`, and give their folder as {option}");
        let missing = |folder: &Path| end.files().into_iter().find(|file| !folder.join(file).is_file());
        match (parts(endpoint), certificates) {
            (Some(("tcp", host)), None) if is_loopback(host) => {}
            (Some(("tcp", _)), None) => {
                return Err(NetworkError::Address(format!(
                    "{endpoint} is beyond this machine, so it needs tls/ in place of tcp/. {advice}"
                )));
            }
            (Some(("tcp", _)), Some(_)) => {
                return Err(NetworkError::Address(format!(
                    "{endpoint} would not use {option}. Write tls/ in place of tcp/"
                )));
            }
            (Some(("tls", _)), None) => {
                return Err(NetworkError::Address(format!("{endpoint} needs certificates. {advice}")));
            }
            (Some(("tls", _)), Some(folder)) => {
                if let Some(file) = missing(folder) {
                    return Err(NetworkError::Address(format!(
                        "{} has no {file}. Name the {} folder that `chanter certificates` made",
                        folder.display(),
                        end.name()
                    )));
                }
            }
            _ => {
                return Err(NetworkError::Address(format!(
                    "\"{endpoint}\" is no endpoint. Write it as tcp/127.0.0.1:7500 or tls/HOST:7500"
                )));
            }
        }
        Ok(Self { end, endpoint: endpoint.into(), certificates: certificates.map(Into::into) })
    }

    pub(super) fn open(&self, mut settings: Value) -> Result<zenoh::Session, String> {
        let (role, side) = if self.end == End::Server { (Role::Listen, "listen") } else { (Role::Connect, "connect") };
        settings["transport"]["link"]["rx"]["max_message_size"] = json!(2 * MAX_BYTES);
        if let Some(folder) = &self.certificates {
            let [authority, certificate, key] = self.end.files().map(|name| folder.join(name).display().to_string());
            settings["transport"]["link"]["tls"] = json!({
                "root_ca_certificate": authority,
                format!("{side}_certificate"): certificate,
                format!("{side}_private_key"): key,
                "enable_mtls": true,
            });
        }
        config(role, &self.endpoint, settings)
            .and_then(|config| zenoh::open(config).wait())
            .map_err(|error| cause(&error))
    }

    /// zenoh does not say.
    pub(super) fn why_not_connected(&self) -> String {
        let places = self.endpoint.split_once('/').unwrap_or_default().1.to_socket_addrs();
        let connect = |place| TcpStream::connect_timeout(&place, Duration::from_secs(1));
        let tries =
            places.and_then(|places| places.map(connect).reduce(Result::or).unwrap_or(Err(ErrorKind::NotFound.into())));
        match (tries, &self.certificates) {
            (Err(error), _) => format!("it cannot be reached: {error}. Check that `chanter serve` is running there"),
            (Ok(_), None) => "what listens there is no policy server, or needs tls/. Check the port".into(),
            (Ok(_), Some(_)) => {
                "it listens, but TLS failed. Check that both ends' certificates were made together, and for this host"
                    .into()
            }
        }
    }
}
