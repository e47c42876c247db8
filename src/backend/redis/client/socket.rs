//! A socket that keeps a deadline and raises no SIGPIPE.

use socket2::{Domain, SockAddr, Type};
use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How far a wait may miss its deadline. It spares a quick call from setting timeouts.
const SLACK: Duration = Duration::from_millis(5);

/// On macOS, `socket2` sets `SO_NOSIGPIPE` instead.
#[cfg(target_vendor = "apple")]
const SEND_FLAGS: libc::c_int = 0;
#[cfg(not(target_vendor = "apple"))]
const SEND_FLAGS: libc::c_int = libc::MSG_NOSIGNAL;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    /// `host:port` as a cluster node spells it. Without a host, it is on this address's.
    pub fn neighbour(&self, text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = match (host, self) {
            ("", Self::Tcp(own, _)) => own,
            _ => host,
        };
        Some(Self::Tcp(host.to_owned(), port.parse().ok()?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(out, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(out, "{}:{port}", host.escape_debug()),
            Self::Unix(path) => write!(out, "{}", path.to_string_lossy().escape_debug()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
        Self(Instant::now() + timeout.min(FOREVER))
    }

    pub fn left(self) -> io::Result<Duration> {
        let left = self.0.checked_duration_since(Instant::now());
        // A socket takes a timeout under a microsecond for none.
        left.filter(|left| left.as_micros() > 0).ok_or(ErrorKind::TimedOut.into())
    }

    /// The deadline for one attempt, which leaves time for the others if there are any.
    pub fn share(self, is_last: bool) -> Self {
        if is_last { self } else { Self::after(self.left().unwrap_or_default() / 2) }
    }
}

pub struct Socket {
    socket: socket2::Socket,
    pub deadline: Deadline,
    /// What the socket's own timeouts are set to.
    timeout: Option<Duration>,
}

impl Socket {
    pub fn connect(address: &Address, deadline: Deadline) -> io::Result<Self> {
        let candidates = match address {
            Address::Tcp(host, port) => {
                (&**host, *port).to_socket_addrs()?.map(From::from).collect()
            }
            Address::Unix(path) => vec![SockAddr::unix(path)?],
        };
        let mut outcome = Err(io::Error::other("the name has no address"));
        for (index, candidate) in candidates.iter().enumerate() {
            let deadline = deadline.share(index + 1 == candidates.len());
            outcome = outcome.or_else(|_| open(candidate, deadline));
        }
        Ok(Self { socket: outcome?, deadline, timeout: None })
    }

    /// Whether the peer has neither closed the connection nor sent anything.
    pub fn is_quiet(&self) -> bool {
        let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
        let peeked = self.socket.recv_with_flags(&mut [MaybeUninit::uninit()], flags);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Runs a blocking call until it gets somewhere or the deadline passes, through any signal.
    fn wait(
        &mut self,
        mut call: impl FnMut(&socket2::Socket) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let left = self.deadline.left()?;
            if self.timeout.is_none_or(|timeout| timeout.abs_diff(left) > SLACK) {
                self.socket.set_read_timeout(Some(left))?;
                self.socket.set_write_timeout(Some(left))?;
                self.timeout = Some(left);
            }
            match call(&self.socket) {
                Err(e) if matches!(e.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                outcome => return outcome,
            }
        }
    }
}

fn open(address: &SockAddr, deadline: Deadline) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(address, deadline.left()?)?;
    if address.domain() != Domain::UNIX {
        socket.set_tcp_nodelay(true)?;
        // Or a firewall may forget an idle connection, and cost the next call its whole timeout.
        let keepalive = socket2::TcpKeepalive::new().with_time(Duration::from_secs(60));
        socket.set_tcp_keepalive(&keepalive)?;
    }
    Ok(socket)
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(|mut socket| socket.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|socket| socket.send_with_flags(bytes, SEND_FLAGS))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
