//! One server, and the connections that threads borrow to reach it.
//!
//! Nothing is ever sent twice. A connection that the server has closed is noticed before sending.

use super::connection::{Connection, Settings};
use super::resp::is_refusal;
use super::socket::{Address, Deadline};
use crate::backend::redis::{RedisCommands, RedisLike, RedisReply};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sys::fork::ForkSafeMutex;
use std::io;
use std::sync::{Arc, Condvar, PoisonError};

/// More callers than this wait their turn, rather than use up the host's file descriptors.
const MAX_CONNECTIONS: usize = 64;

pub struct Node {
    pub address: Address,
    settings: Arc<Settings>,
    /// The child of a fork starts with an empty one.
    pool: ForkSafeMutex<Pool>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Connection>,
    lent: usize,
    waiting: usize,
    returned: Arc<Condvar>,
}

/// One place in the pool. The connection goes back only if it is in `ready` at the end.
struct Loan<'a> {
    node: &'a Node,
    ready: Option<Connection>,
}

/// Commands that have been sent, and whose replies are due.
pub struct Exchange<'a> {
    connection: Connection,
    loan: Loan<'a>,
}

impl Node {
    pub fn new(address: Address, settings: Arc<Settings>) -> Self {
        Self { address, settings, pool: ForkSafeMutex::default() }
    }

    pub fn is_in_a_cluster(&self) -> Result<bool> {
        let Exchange { connection, mut loan } = self.borrow(self.deadline())?;
        Ok(loan.ready.insert(connection).in_a_cluster)
    }

    pub fn send(&self, wire: &[u8], deadline: Deadline) -> Result<Exchange<'_>> {
        if deadline.left().is_err() {
            return fail!(Unavailable, "no time was left to ask {}", self.address);
        }
        let mut exchange = self.borrow(deadline)?;
        exchange.connection.send(wire, deadline).map_err(|error| self.unanswered(&error))?;
        Ok(exchange)
    }

    pub fn run(&self, commands: &RedisCommands, deadline: Deadline) -> Result<Vec<RedisReply>> {
        self.send(commands.wire(0..commands.len()), deadline)?.receive(commands.len(), deadline)
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.settings.timeout)
    }

    fn borrow(&self, deadline: Deadline) -> Result<Exchange<'_>> {
        let mut pool = self.pool.lock();
        while pool.lent == MAX_CONNECTIONS {
            let Ok(left) = deadline.left() else {
                return fail!(Unavailable, "every connection to {} is busy", self.address);
            };
            let returned = pool.returned.clone();
            pool.waiting += 1;
            pool = returned.wait_timeout(pool, left).unwrap_or_else(PoisonError::into_inner).0;
            pool.waiting -= 1;
        }
        pool.lent += 1;
        let mut idle = pool.idle.pop();
        drop(pool);
        let loan = Loan { node: self, ready: None };
        let connection = match idle.take_if(Connection::is_usable) {
            Some(connection) => connection,
            None => Connection::open(&self.address, &self.settings, deadline)?,
        };
        Ok(Exchange { connection, loan })
    }

    fn unanswered(&self, error: &io::Error) -> Error {
        let kind = match error.kind() {
            io::ErrorKind::OutOfMemory => ErrorKind::Full,
            _ => ErrorKind::Timeout,
        };
        Error::new(kind, format_args!("no answer from {}: {error}", self.address))
    }
}

impl Exchange<'_> {
    pub fn receive(self, count: usize, deadline: Deadline) -> Result<Vec<RedisReply>> {
        let Self { mut connection, mut loan } = self;
        let replies =
            connection.receive(count, deadline).map_err(|error| loan.node.unanswered(&error))?;
        // After a failover, the name may lead to the new primary while this leads to the old one.
        let is_demoted = replies.iter().any(|reply| is_refusal(reply, "READONLY"));
        loan.ready = (!is_demoted).then_some(connection);
        Ok(replies)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut pool = self.node.pool.lock();
        pool.lent -= 1;
        pool.idle.extend(self.ready.take());
        if pool.waiting > 0 {
            pool.returned.notify_one();
        }
    }
}

impl RedisLike for Node {
    fn pipeline(&self, commands: &RedisCommands) -> Result<Vec<RedisReply>> {
        self.run(commands, self.deadline())
    }
}
