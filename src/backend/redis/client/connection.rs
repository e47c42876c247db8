//! One connection, logged in and on the right database.

use super::resp::{is_refusal, read_replies};
use super::socket::{Address, Deadline, Socket};
use crate::backend::redis::{RedisCommands, RedisReply};
use crate::error::{Error, ErrorKind, Result};
use redis::RedisConnectionInfo;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

const READ_BUFFER: usize = 64 << 10;

/// What every connection of one cache has in common.
pub struct Settings {
    pub login: RedisConnectionInfo,
    pub tls: Option<Arc<ClientConfig>>,
    pub timeout: Duration,
}

/// After any error it is out of step, and must be dropped.
pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    /// Whether the server is a node of a cluster.
    pub in_a_cluster: bool,
}

impl Connection {
    pub fn open(address: &Address, settings: &Settings, deadline: Deadline) -> Result<Self> {
        let greeting = greeting(&settings.login)?;
        let greet = || {
            let stream =
                BufReader::with_capacity(READ_BUFFER, stream(address, settings, deadline)?);
            let mut connection = Self { stream, in_a_cluster: false };
            connection.send(greeting.wire(0..greeting.len()), deadline)?;
            connection.receive(greeting.len(), deadline).map(|replies| (connection, replies))
        };
        let (mut connection, mut replies) = greet().map_err(|error: io::Error| {
            Error::new(ErrorKind::Unavailable, format_args!("connect to {address}: {error}"))
        })?;
        // A proxy may not know `HELLO`, so its failure counts only if it asks for a password.
        let hello = replies.pop_if(|hello| !is_refusal(hello, "NOAUTH"));
        for reply in replies {
            reply.ok().map_err(|error| refused_login(address, settings, &error))?;
        }
        if let Some(RedisReply::Array(facts)) = hello {
            let is_cluster =
                |fact: &_| matches!(fact, RedisReply::Bytes(mode) if mode == b"cluster");
            connection.in_a_cluster = facts.iter().any(is_cluster);
        }
        Ok(connection)
    }

    /// Whether an idle connection is still open, as far as can be told without sending.
    pub fn is_usable(&mut self) -> bool {
        self.stream.buffer().is_empty() && self.stream.get_mut().socket().is_quiet()
    }

    pub fn send(&mut self, wire: &[u8], deadline: Deadline) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.socket().deadline = deadline;
        stream.write_all(wire)?;
        stream.flush()
    }

    pub fn receive(&mut self, count: usize, deadline: Deadline) -> io::Result<Vec<RedisReply>> {
        self.stream.get_mut().socket().deadline = deadline;
        read_replies(&mut self.stream, count)
    }
}

fn greeting(login: &RedisConnectionInfo) -> Result<RedisCommands> {
    let mut commands = RedisCommands::default();
    match (login.username().map(str::as_bytes), login.password().map(str::as_bytes)) {
        (Some(user), password) => commands.push(&[b"AUTH", user, password.unwrap_or_default()])?,
        (None, Some(password)) => commands.push(&[b"AUTH", password])?,
        (None, None) => {}
    }
    if login.db() != 0 {
        commands.push(&[b"SELECT", login.db().to_string().as_bytes()])?;
    }
    commands.push(&[b"HELLO", b"2"])?;
    Ok(commands)
}

fn refused_login(address: &Address, settings: &Settings, error: &Error) -> Error {
    // A server that does not know `AUTH` quotes its arguments, perhaps cut short.
    let message = error.to_string();
    let mut message = message.split(", with args").next().unwrap_or_default().to_owned();
    if let Some(password) = settings.login.password().filter(|password| !password.is_empty()) {
        message = message.replace(password, "***");
    }
    Error::new(ErrorKind::CommandFailed, format_args!("log in to {address}: {message}"))
}

trait Stream: Read + Write + Send {
    fn socket(&mut self) -> &mut Socket;
}

impl Stream for Socket {
    fn socket(&mut self) -> &mut Socket {
        self
    }
}

impl Stream for StreamOwned<ClientConnection, Socket> {
    fn socket(&mut self) -> &mut Socket {
        &mut self.sock
    }
}

fn stream(
    address: &Address,
    settings: &Settings,
    deadline: Deadline,
) -> io::Result<Box<dyn Stream>> {
    let socket = Socket::connect(address, deadline)?;
    let (Some(tls), Address::Tcp(host, _)) = (&settings.tls, address) else {
        return Ok(Box::new(socket));
    };
    let name = host.clone().try_into().map_err(io::Error::other)?;
    let session = ClientConnection::new(tls.clone(), name).map_err(io::Error::other)?;
    Ok(Box::new(StreamOwned::new(session, socket)))
}
