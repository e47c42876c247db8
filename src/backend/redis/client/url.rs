//! What a Redis URL names. Errors repeat no part of it: a typo can put the password anywhere.

use super::socket::Address;
use crate::error::{Error, ErrorKind, Result, fail};
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

pub struct Target {
    /// At least one, and more only for a cluster.
    pub addresses: Vec<Address>,
    pub login: RedisConnectionInfo,
    pub tls: bool,
    pub cluster: bool,
}

pub fn parse(url: &str) -> Result<Target> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let (tls, cluster) = (scheme.starts_with("rediss"), scheme.ends_with("+cluster"));
    let servers = match &scheme[..] {
        "redis+unix" => vec![parse_one(url, &["db", "user", "pass"])?],
        _ => parse_hosts(rest)?,
    };
    if servers.len() > 1 && !cluster {
        return fail!(InvalidArgument, "only a redis+cluster:// URL may name several hosts");
    }
    let login = servers[0].1.clone();
    Ok(Target {
        addresses: servers.into_iter().map(|server| server.0).collect(),
        login,
        tls,
        cluster,
    })
}

/// `[user:password@]host[:port][,host[:port]...][/db]`
fn parse_hosts(text: &str) -> Result<Vec<(Address, RedisConnectionInfo)>> {
    let (authority, path) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
    if path.contains('@') {
        return fail!(InvalidArgument, "in a URL's password, write / ? # as %2F %3F %23");
    }
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let parse_host = |host: &str| parse_one(&format!("redis://{login}{}{path}", host.trim()), &[]);
    hosts.split(',').map(parse_host).collect()
}

fn parse_one(url: &str, parameters: &[&str]) -> Result<(Address, RedisConnectionInfo)> {
    let Some(url) = redis::parse_redis_url(url) else {
        return fail!(InvalidArgument, "the Redis URL is malformed");
    };
    // Ignoring one, such as `db` or `insecure`, would do something else than the user asked.
    if url.fragment().is_some() || url.query_pairs().any(|(name, _)| !parameters.contains(&&*name))
    {
        return fail!(InvalidArgument, "the Redis URL has a fragment or an unknown parameter");
    }
    let info = url.into_connection_info();
    let info = info.map_err(|error| {
        Error::new(ErrorKind::InvalidArgument, format_args!("the Redis URL: {error}"))
    })?;
    let address = match info.addr() {
        ConnectionAddr::Tcp(host, port) => Address::Tcp(host.clone(), *port),
        ConnectionAddr::Unix(path) => Address::Unix(path.clone()),
        _ => return fail!(InvalidArgument, "the Redis URL names no host or socket"),
    };
    Ok((address, info.redis_settings().clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let target = parse("REDISS+cluster://me:p%2F,w@d@a:1, [::1]:2,b/").unwrap();
        let addresses: Vec<_> = target.addresses.iter().map(Address::to_string).collect();
        assert_eq!(addresses, ["a:1", "[::1]:2", "b:6379"]);
        assert_eq!(
            (target.login.username(), target.login.password()),
            (Some("me"), Some("p/,w@d"))
        );
        assert!(target.tls && target.cluster);

        let target = parse("redis+unix:///run/a%20b.sock?db=3&pass=x").unwrap();
        assert_eq!(target.addresses[0].to_string(), "/run/a b.sock");
        assert_eq!((target.login.db(), target.tls), (3, false));
    }

    #[test]
    fn mistakes_are_refused_without_their_password() {
        for rest in [
            "",
            ":secret@",
            "secret:1#x@h",
            "u:1/secret@h",
            "u:secret",
            "h?password=secret",
            ":secret@h/x",
            ":secret@h#insecure",
            ":secret@a,b",
            ":secret@h:99999",
        ] {
            let error = parse(&format!("redis://{rest}")).err().unwrap();
            assert_eq!(error.kind(), crate::ErrorKind::InvalidArgument, "{rest}");
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
