//! Reading replies. Their sizes are the server's choice, so every allocation may fail.

use crate::backend::redis::RedisReply;
use std::io::{self, BufRead, ErrorKind, Read};

/// Far longer than any status or error message.
const MAX_LINE: u64 = 64 << 10;

/// Reads `count` replies.
pub fn read_replies(input: &mut impl BufRead, count: usize) -> io::Result<Vec<RedisReply>> {
    read_array(input, count, &mut Vec::with_capacity(32), 0)
}

/// Whether the reply is an error with this code.
pub fn is_refusal(reply: &RedisReply, code: &str) -> bool {
    matches!(reply, RedisReply::Error(error) if error.to_string().starts_with(code))
}

fn read_array(
    input: &mut impl BufRead,
    count: usize,
    line: &mut Vec<u8>,
    depth: usize,
) -> io::Result<Vec<RedisReply>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count)?;
    for _ in 0..count {
        items.push(read_one(input, line, depth)?);
    }
    Ok(items)
}

fn read_one(input: &mut impl BufRead, line: &mut Vec<u8>, depth: usize) -> io::Result<RedisReply> {
    line.clear();
    input.by_ref().take(MAX_LINE).read_until(b'\n', line)?;
    Ok(match &line[..] {
        [b'+', status @ .., b'\r', b'\n'] => RedisReply::Bytes(status.to_vec()),
        [b'-', message @ .., b'\r', b'\n'] => RedisReply::refusal(message),
        [b':', digits @ .., b'\r', b'\n'] => RedisReply::Integer(number(digits)?),
        b"$-1\r\n" | b"*-1\r\n" => RedisReply::Nil,
        [b'$', len @ .., b'\r', b'\n'] => RedisReply::Bytes(read_string(input, number(len)?)?),
        [b'*', count @ .., b'\r', b'\n'] if depth < RedisReply::MAX_DEPTH => {
            RedisReply::Array(read_array(input, number(count)?, line, depth + 1)?)
        }
        [.., b'\n'] => return Err(malformed()),
        _ => return Err(closed()),
    })
}

fn read_string(input: &mut impl BufRead, len: usize) -> io::Result<Vec<u8>> {
    let with_ending = len.saturating_add(2);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(with_ending)?;
    while bytes.len() < with_ending {
        let arrived = input.fill_buf()?;
        let taken = arrived.len().min(with_ending - bytes.len());
        if taken == 0 {
            return Err(closed());
        }
        bytes.extend_from_slice(&arrived[..taken]);
        input.consume(taken);
    }
    if !bytes.ends_with(b"\r\n") {
        return Err(malformed());
    }
    bytes.truncate(len);
    Ok(bytes)
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> io::Result<T> {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the answer is not in the Redis protocol")
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(wire: &str) -> io::Result<Vec<RedisReply>> {
        read_replies(&mut io::BufReader::with_capacity(3, wire.as_bytes()), 1)
    }

    #[test]
    fn a_reply_is_read_whole_or_not_at_all() {
        let wire = "*5\r\n+OK\r\n:-7\r\n$-1\r\n$0\r\n\r\n$2\r\n\r\n\r\n";
        assert_eq!(
            format!("{:?}", read(wire).unwrap()),
            "[Array([Bytes([79, 75]), Integer(-7), Nil, Bytes([]), Bytes([13, 10])])]"
        );
        for cut in 0..wire.len() {
            assert_eq!(read(&wire[..cut]).unwrap_err().kind(), ErrorKind::UnexpectedEof, "{cut}");
        }
    }

    #[test]
    fn impossible_replies_are_errors() {
        for wire in ["$9000000000000000000\r\n", "*90000000000000000\r\n"] {
            assert_eq!(read(wire).unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
        for wire in ["HTTP/1.1 400\r\n", "$-2\r\n", "$1\r\nabc", ":x\r\n", &"*1\r\n".repeat(99)] {
            assert_eq!(read(wire).unwrap_err().kind(), ErrorKind::InvalidData, "{wire}");
        }
    }
}
