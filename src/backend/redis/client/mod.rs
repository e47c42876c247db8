//! The built-in client.
//!
//! The `redis` crate reads URLs and hashes keys to slots. Sockets and replies are handled here,
//! because a library inside someone else's process needs what the crate's connections lack: one
//! deadline for a whole call, certainty about whether anything was sent, and allocations that may
//! fail.

mod cluster;
mod connection;
mod node;
mod resp;
mod socket;
mod tls;
mod topology;
pub mod url;

use super::RedisLike;
use crate::error::{Result, fail};
use crate::options::Options;
use cluster::Cluster;
use connection::Settings;
use node::Node;
use socket::Address;
use std::sync::Arc;
use url::Target;

pub fn connect(url: &str, options: &Options) -> Result<Arc<dyn RedisLike>> {
    let Target { addresses, login, tls, cluster } = url::parse(url)?;
    let tls = tls.then(|| tls::config(options.tls_ca_file.as_deref())).transpose()?;
    let settings = Arc::new(Settings { login, tls, timeout: options.timeout });
    if !cluster {
        let node = Node::new(addresses[0].clone(), settings.clone());
        if !node.is_in_a_cluster()? {
            return Ok(Arc::new(node));
        }
        if let Address::Unix(_) = addresses[0] {
            return fail!(InvalidArgument, "the server is part of a cluster; use redis+cluster://");
        }
    }
    Ok(Arc::new(Cluster::new(addresses, settings)))
}
