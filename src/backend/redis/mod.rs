//! The cache on Redis, written once for every client.

mod batch;
#[cfg(feature = "redis")]
pub mod client;
mod commands;
mod encoding;
mod key_space;
mod lease;
mod like;
mod reply;

pub use commands::RedisCommands;
pub use like::RedisLike;
pub use reply::RedisReply;
pub(crate) use reply::exactly;

use super::{Backend, Condition, KeyVisitor, Lease, NewEntry};
use crate::clock::Clock;
use crate::error::{ErrorKind, Result, fail};
use crate::format::header::EntryHeader;
use crate::options::Options;
use crate::outcome::{EntryInfo, Lookup};
use crate::sys::{output::Output, time};
use encoding::{Encoding, clamp};
use key_space::{KeySpace, starting_with};
use like::{PageVisitor, commands, set_with, transaction};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

/// What `PTTL` says of a key that is not there.
const NO_KEY: i64 = -2;

pub struct RedisBackend {
    redis: Arc<dyn RedisLike>,
    key_prefix: Vec<u8>,
    names: KeySpace,
    encoding: Encoding,
    /// Never asked, but its context must live as long as a handle does.
    clock: Clock,
}

impl RedisBackend {
    pub fn new(redis: Arc<dyn RedisLike>, options: &Options) -> Result<Self> {
        redis.check()?;
        Ok(Self {
            redis,
            key_prefix: options.key_prefix.clone(),
            names: KeySpace::new(&options.key_prefix, &options.namespace),
            encoding: Encoding::of(options),
            clock: options.clock.clone(),
        })
    }

    /// The back end over the built-in client.
    #[cfg(feature = "redis")]
    pub fn connect(url: &str, options: &Options) -> Result<Self> {
        Self::new(client::connect(url, options)?, options)
    }

    fn deliver(&self, stored: Option<Vec<u8>>, out: &mut Output<'_>) -> Result<Lookup<()>> {
        let Some(stored) = stored else {
            return Ok(Lookup::Missing);
        };
        out.set_owned(self.encoding.decode(stored)?).map(Lookup::Hit)
    }

    /// Describes an entry from its size and its `PTTL`.
    fn describe(&self, size: u64, ttl_ms: i64) -> Option<EntryInfo> {
        let remaining_ms = u64::try_from(ttl_ms).map_or(0, |ttl_ms| ttl_ms.max(1));
        (ttl_ms != NO_KEY).then(|| EntryInfo {
            created_at_ms: 0,
            expires_at_ms: if remaining_ms == 0 { 0 } else { time::now_ms() + remaining_ms },
            remaining_ms,
            size,
            flags: if self.encoding == Encoding::Json { EntryHeader::CODEC_JSON } else { 0 },
        })
    }

    /// Visits the names that start with `prefix`, a page at a time.
    fn scan(&self, prefix: &[u8], visit: PageVisitor<'_>) -> Result<()> {
        let mut checked = |mut names: Vec<Vec<u8>>| {
            // A host that matches loosely must not cost a neighbour its entries.
            names.retain(|name| name.starts_with(prefix));
            if names.is_empty() { Ok(ControlFlow::Continue(())) } else { visit(names) }
        };
        self.redis.scan_all(&starting_with(prefix), &mut checked).map(drop)
    }

    /// A scan of one node of a cluster would pass for a whole one. Such a node gives itself away
    /// by refusing keys of two slots, which takes no permission that the cache does not need.
    fn refuse_a_cluster_node(&self) -> Result<()> {
        if self.redis.is_cluster() {
            return Ok(());
        }
        match self.redis.exists(&[&self.names.entry(b"a")?, &self.names.entry(b"b")?]) {
            Err(error)
                if ["CROSSSLOT", "MOVED"].iter().any(|is| error.to_string().contains(is)) =>
            {
                Err(error.during("the server is one node of a cluster"))
            }
            outcome => outcome.map(drop),
        }
    }
}

impl Backend for RedisBackend {
    fn in_namespace(&self, namespace: &[u8]) -> Box<dyn Backend> {
        Box::new(Self {
            redis: self.redis.clone(),
            key_prefix: self.key_prefix.clone(),
            names: KeySpace::new(&self.key_prefix, namespace),
            encoding: self.encoding,
            clock: self.clock.clone(),
        })
    }

    fn read(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<()>> {
        self.deliver(self.redis.get(&self.names.entry(key)?)?, out)
    }

    fn read_with_info(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<EntryInfo>> {
        let name = self.names.entry(key)?;
        let both = transaction(&*self.redis, &[b"GET", &name], &[b"PTTL", &name]);
        let (stored, ttl_ms) = match supported(both)? {
            Some([stored, ttl_ms]) => (stored.value()?, ttl_ms.integer()?),
            None => (self.redis.get(&name)?, self.redis.ttl(&name)?),
        };
        let found = self.deliver(stored.filter(|_| ttl_ms != NO_KEY), out)?.hit();
        Ok(found.and_then(|()| self.describe(out.bytes().len() as u64, ttl_ms)).into())
    }

    fn info(&self, key: &[u8]) -> Result<Option<EntryInfo>> {
        let name = self.names.entry(key)?;
        if self.encoding != Encoding::Base64
            && let Some([size, ttl_ms]) =
                supported(transaction(&*self.redis, &[b"STRLEN", &name], &[b"PTTL", &name]))?
        {
            return Ok(self.describe(size.count()?, ttl_ms.integer()?));
        }
        Ok(self.read_with_info(key, &mut Output::vector(&mut Vec::new()))?.hit())
    }

    fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.redis.exists(&[&self.names.entry(key)?])? > 0)
    }

    fn write(&self, entry: &NewEntry<'_>) -> Result<()> {
        let value = self.encoding.encode(entry.value)?;
        self.redis.set(&self.names.entry(entry.key)?, &value, clamp(entry.ttl_ms))
    }

    fn delete(&self, key: &[u8]) -> Result<bool> {
        let (name, lease) = (self.names.entry(key)?, self.names.lease(key));
        // The lease goes first, so that no load lands afterwards. Its reply does not matter: a
        // user who may not delete it could not have taken it.
        match supported(commands(&*self.redis, [&[b"DEL", &lease], &[b"DEL", &name]]))? {
            Some([_, deleted]) => Ok(deleted.count()? > 0),
            None => Ok(self.redis.del(&[&name, &lease])? > 0),
        }
    }

    fn clear(&self) -> Result<()> {
        if !self.names.has_namespace() {
            return fail!(CommandFailed, "Redis may hold other data; name a namespace");
        }
        self.refuse_a_cluster_node()?;
        let mut delete = |names: Vec<Vec<u8>>| {
            self.redis.del(&borrowed(&names)).map(|_| ControlFlow::Continue(()))
        };
        // Leases go first, or a load could land behind the scan.
        self.scan(&self.names.lease(b""), &mut delete)?;
        self.scan(&self.names.entry(b"")?, &mut delete)
    }

    fn keys(&self, prefix: &[u8], visit: KeyVisitor<'_>) -> Result<()> {
        self.refuse_a_cluster_node()?;
        self.scan(&self.names.entry(prefix)?, &mut |names| {
            Ok(names.iter().filter_map(|name| self.names.key_of(name)).try_for_each(&mut *visit))
        })
    }

    fn write_if(&self, entry: &NewEntry<'_>, condition: Condition) -> Result<bool> {
        let (name, value) = (self.names.entry(entry.key)?, self.encoding.encode(entry.value)?);
        let flag = if condition == Condition::Absent { b"NX" } else { b"XX" };
        Ok(set_with(&*self.redis, &name, &value, clamp(entry.ttl_ms), &[flag])?.value()?.is_some())
    }

    fn touch(&self, key: &[u8], ttl_ms: u64) -> Result<bool> {
        // `PERSIST` also answers 0 for a key that had no expiry.
        Ok(self.redis.expire(&self.names.entry(key)?, clamp(ttl_ms))?
            || ttl_ms == 0 && self.has(key)?)
    }

    fn take(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if self.encoding == Encoding::Base64 {
            // A value that cannot be decoded must stay where it is.
            self.read(key, &mut Output::vector(&mut Vec::new()))?;
        }
        let (name, lease) = (self.names.entry(key)?, self.names.lease(key));
        let [_, taken] = commands(&*self.redis, [&[b"DEL", &lease], &[b"GETDEL", &name]])?;
        taken.value()?.map(|stored| self.encoding.decode(stored)).transpose()
    }

    fn incr(&self, key: &[u8], delta: i64, ttl_ms: u64, _flags: u32) -> Result<i64> {
        let (name, delta) = (self.names.entry(key)?, delta.to_string());
        let add: &[&[u8]] = &[b"INCRBY", &name, delta.as_bytes()];
        if ttl_ms == 0 {
            return like::command(&*self.redis, add)?.integer();
        }
        let ttl_ms = clamp(ttl_ms).to_string();
        let start: &[&[u8]] = &[b"SET", &name, b"0", b"NX", b"PX", ttl_ms.as_bytes()];
        let [started, sum] = transaction(&*self.redis, start, add)?;
        started.ok().and(sum.integer())
    }

    fn lease<'a>(&'a self, key: &'a [u8], lease_ms: u64) -> Result<Option<Box<dyn Lease + 'a>>> {
        Ok(lease::acquire(self, key, lease_ms)?.map(|lease| Box::new(lease) as _))
    }

    fn read_many(&self, keys: &[&[u8]], values: &mut Vec<u8>) -> Vec<Result<Lookup<Range<usize>>>> {
        let append = |stored: Result<_>| super::append_to(values, |out| self.deliver(stored?, out));
        batch::get(self, keys).into_iter().map(append).collect()
    }

    fn write_many(&self, entries: &[NewEntry<'_>]) -> Vec<Result<()>> {
        batch::write(self, entries)
    }

    fn delete_many(&self, keys: &[&[u8]]) -> Vec<Result<bool>> {
        batch::delete(self, keys)
    }
}

/// `None` if the client lacks the operation, and so sent nothing.
fn supported<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn borrowed(names: &[Vec<u8>]) -> Vec<&[u8]> {
    names.iter().map(Vec::as_slice).collect()
}
