//! Certificates for a server and its stations, from an authority that exists only while they are made.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Server,
    Station,
}

impl End {
    pub fn name(self) -> &'static str {
        if self == Self::Server { "server" } else { "station" }
    }

    /// The authority's certificate, its own, and its key.
    pub(super) fn files(self) -> [String; 3] {
        ["authority.pem".into(), format!("{}.pem", self.name()), format!("{}-key.pem", self.name())]
    }
}

/// Writes `server` and `station` within `folder`. `hosts` are the names and addresses by which stations reach the
/// server. Neither certificate can pass for the other.
pub fn write_certificates(folder: &Path, hosts: &[String]) -> Result<(), Box<dyn Error + Send + Sync>> {
    let named = |name: &str, hosts: &[String]| {
        CertificateParams::new(hosts).map(|mut parameters| {
            parameters.distinguished_name.push(DnType::CommonName, format!("Chanter {name}"));
            parameters
        })
    };
    let mut own = named("authority", &[])?;
    own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(own, KeyPair::generate()?)?;

    let ends = [
        (End::Server, hosts, ExtendedKeyUsagePurpose::ServerAuth),
        (End::Station, &[], ExtendedKeyUsagePurpose::ClientAuth),
    ];
    for (end, hosts, purpose) in ends {
        let (mut parameters, key, folder) = (named(end.name(), hosts)?, KeyPair::generate()?, folder.join(end.name()));
        parameters.extended_key_usages = vec![purpose];
        let texts = [
            (authority.pem(), 0o644),
            (parameters.signed_by(&key, &authority)?.pem(), 0o644),
            (key.serialize_pem(), 0o600),
        ];
        fs::create_dir_all(&folder)?;
        for (file, (text, mode)) in end.files().into_iter().zip(texts) {
            File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(folder.join(file))?
                .write_all(text.as_bytes())?;
        }
    }
    Ok(())
}
