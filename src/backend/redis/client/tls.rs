//! Whom a TLS connection trusts.

use crate::error::{Error, ErrorKind, Result, fail};
use rustls::client::Resumption;
use rustls::{ClientConfig, RootCertStore};
use std::path::Path;
use std::sync::Arc;

/// Trusts the authorities in `ca_file`, or else the system's.
pub fn config(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>> {
    let found = match ca_file {
        Some(_) => rustls_native_certs::load_certs_from_paths(ca_file, None),
        None => rustls_native_certs::load_native_certs(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let place = ca_file.map_or("the system's store".into(), |file| format!("{file:?}"));
        let cause = found.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
        return fail!(InvalidArgument, "no certificate authority in {place}{cause}");
    }
    // Naming the provider leaves the process-wide default to the host.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Internal, format_args!("TLS: {error}")))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    // The session cache has a lock, which a fork could leave held.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}
