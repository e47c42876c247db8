//! Which provider a location names.

use crate::error::{Quoted, Result, error, fail};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const REDIS_SCHEMES: [&str; 5] =
    ["redis", "rediss", "redis+unix", "redis+cluster", "rediss+cluster"];

#[derive(Debug, PartialEq, Eq)]
pub enum Location<'a> {
    File(&'a Path),
    Memory,
    Redis(&'a str),
}

impl<'a> Location<'a> {
    /// Errors never repeat more than a scheme: the rest may hold a password.
    pub fn parse(location: &'a OsStr) -> Result<Self> {
        // A URL from a file or a variable often brings a line ending along.
        let text = location.as_bytes().trim_ascii();
        let first_part = text.split(|&byte| byte == b'/').next().unwrap_or_default();
        let after_first_part = &text[first_part.len()..];
        let scheme = first_part.strip_suffix(b":").unwrap_or_default();

        if text.is_empty() {
            fail!(InvalidArgument, "the location is empty")
        } else if text.eq_ignore_ascii_case(b"memory:") {
            Ok(Self::Memory)
        } else if !scheme.is_empty() && after_first_part.starts_with(b"//") {
            Self::parse_url(scheme, text)
        } else if looks_like_another_provider(first_part) {
            fail!(
                InvalidArgument,
                "the location is neither a path, `memory:` nor a URL; \
                 put redis:// before a server's address, or ./ before a file name"
            )
        } else {
            Ok(Self::File(Path::new(location)))
        }
    }

    fn parse_url(scheme: &[u8], url: &'a [u8]) -> Result<Self> {
        if !REDIS_SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known.as_bytes())) {
            let name = scheme.split(|&byte| byte == b':').next().unwrap_or_default();
            let known = REDIS_SCHEMES.join(", ");
            return fail!(InvalidArgument, "the scheme {} is none of {known}", Quoted(name));
        }
        str::from_utf8(url)
            .map(Self::Redis)
            .map_err(|_| error!(InvalidArgument, "the URL is not UTF-8"))
    }
}

/// `host:port`, or a near miss of `memory:` or of a Redis URL.
fn looks_like_another_provider(first_part: &[u8]) -> bool {
    let mut fields = first_part.split(|&byte| byte == b':');
    let first = fields.next().unwrap_or_default();
    let Some(last) = fields.next_back() else {
        return false;
    };
    let mut providers = REDIS_SCHEMES.iter().chain(&["memory"]);
    (!last.is_empty() && last.iter().all(u8::is_ascii_digit))
        || first_part == b":memory:"
        || providers.any(|name| first.eq_ignore_ascii_case(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location<'_>> {
        Location::parse(OsStr::new(text))
    }

    #[test]
    fn paths_stay_paths() {
        for path in ["a.sc", "./host:6379", "/a://b", "dir/x:1", "a:b", "memory", "./memory:"] {
            assert_eq!(parse(path).unwrap(), Location::File(Path::new(path)));
        }
    }

    #[test]
    fn providers_are_recognised_as_typed() {
        assert_eq!(parse("memory:\n").unwrap(), Location::Memory);
        assert_eq!(parse(" Redis://h:1\r\n").unwrap(), Location::Redis("Redis://h:1"));
    }

    #[test]
    fn near_misses_are_refused_without_their_password() {
        let addresses = ["h:6379", "[::1]:6379", "h:6379/0", "u:secret@h:1", "http://u:secret@h"];
        let typos = ["", " ", ":memory:", "memory:x", "redis:/u:secret@h", "u:secret@redis://h"];
        for text in addresses.into_iter().chain(typos) {
            let error = parse(text).unwrap_err();
            assert_eq!(error.kind(), crate::ErrorKind::InvalidArgument, "{text}");
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
