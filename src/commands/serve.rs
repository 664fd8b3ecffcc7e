//! `chanter serve` and `chanter certificates`

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use chanter_input::BadInput;
use chanter_network::remote::{Address, End, Server, write_certificates};
use chanter_policies::{Bundle, ModelCache, Setup};
use chanter_station::RunFolder;
use chanter_station::policy::announce;
use serde_json::json;

use crate::flags::EngineArguments;
use crate::output::Output;
use crate::signals;

#[derive(clap::Args)]
pub struct Arguments {
    /// A bundle's folder, or builtin:NAME
    bundle: String,

    /// Beyond this machine it must be tls/ADDRESS:PORT, with --certificates
    #[arg(long, value_name = "ENDPOINT", default_value = "tcp/127.0.0.1:7500")]
    listen: String,

    /// The server folder that `chanter certificates` made
    #[arg(long, value_name = "DIR")]
    certificates: Option<PathBuf>,

    #[command(flatten)]
    engine: EngineArguments,
}

#[derive(clap::Args)]
pub struct CertificateArguments {
    /// A new folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Each name or address by which stations will reach the server
    #[arg(value_name = "HOST", required = true, value_parser = host)]
    hosts: Vec<String>,
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_name =
        !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
    (is_name || text.parse::<std::net::IpAddr>().is_ok())
        .then(|| text.into())
        .ok_or("give a name or an address, without a port")
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let address = Address::new(End::Server, &arguments.listen, arguments.certificates.as_deref())
        .map_err(|error| BadInput(error.to_string()))?;
    let bundle = Bundle::open(&arguments.bundle, Path::new(""))?;
    let options = arguments.engine.options();
    let cache = &mut ModelCache::default();
    let placement = bundle.model().preload(cache, &bundle, &options)?;
    announce(bundle.name(), &placement);

    let server = Server::open(&address, bundle.manifest_text(), bundle.hash())?;
    let stop = signals::end_tidily()?;
    output.print(
        &json!({"listen": address.to_string(), "bundle": bundle.name(), "bundle_hash": bundle.hash(), "provider": placement.provider}),
        format_args!("serving {} (SHA-256 {:.12}) on {address}; Ctrl-C stops it", bundle.name(), bundle.hash()),
    )?;
    let mut load = |setup: &str| {
        let setup =
            Setup::from_json(setup, &bundle).map_err(|error| format!("{error}. Run the same release at both ends"))?;
        let (policy, placement) = setup.load(cache, &bundle, &options).map_err(|error| error.to_string())?;
        Ok((policy, json!(placement).to_string()))
    };
    server.run(&mut load, &stop);
    Ok(())
}

pub fn certify(CertificateArguments { folder, hosts }: &CertificateArguments, output: Output) -> Result<()> {
    RunFolder::choose(Some(folder), folder)?;
    write_certificates(folder, hosts)
        .map_err(|error| anyhow!("cannot write certificates in {}: {error}", folder.display()))?;
    let (server, station) = (folder.join("server"), folder.join("station"));
    let host = if hosts[0].contains(':') { format!("[{}]", hosts[0]) } else { hosts[0].clone() };
    output.print(
        &json!({"server": server, "station": station}),
        format_args!(
            "Copy {0} to the server, and start it there:\n    chanter serve BUNDLE --listen tls/0.0.0.0:7500 --certificates {0}\n\
             Copy {1} to each station, and put this under the policy in its launch file:\n    server = \"tls/{host}:7500\"\n    certificates = {2}",
            server.display(),
            station.display(),
            toml::Value::from(station.display().to_string()),
        ),
    )
}
