//! Certificates for a server and its stations, from an authority that exists only while they are made.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

pub(super) const AUTHORITY: &str = "authority.pem";
pub(super) const CERTIFICATE: &str = "certificate.pem";
pub(super) const KEY: &str = "key.pem";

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

    let ends =
        [("server", hosts, ExtendedKeyUsagePurpose::ServerAuth), ("station", &[], ExtendedKeyUsagePurpose::ClientAuth)];
    for (name, hosts, purpose) in ends {
        let (mut parameters, key) = (named(name, hosts)?, KeyPair::generate()?);
        parameters.extended_key_usages = vec![purpose];
        let certificate = parameters.signed_by(&key, &authority)?;
        fs::create_dir_all(folder.join(name))?;
        for (file, text, mode) in [
            (AUTHORITY, authority.pem(), 0o644),
            (CERTIFICATE, certificate.pem(), 0o644),
            (KEY, key.serialize_pem(), 0o600),
        ] {
            File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(folder.join(name).join(file))?
                .write_all(text.as_bytes())?;
        }
    }
    Ok(())
}
