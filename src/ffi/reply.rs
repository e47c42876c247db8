//! How a host's callback answers: it lends bytes, and the library copies them.

use super::boundary::{bytes, guard, required, text};
use super::status::{SC_NOT_FOUND, SC_OK, kind_of, sc_status};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sys::output::Output;
use std::ffi::{c_char, c_void};

/// Where a loader or a storage callback puts its answer. Valid only during that callback.
#[derive(Default)]
pub struct sc_reply {
    values: Vec<Vec<u8>>,
    message: Option<String>,
    /// A value that could not be taken fails the call, even if the callback ignores that.
    refusal: Option<Error>,
}

/// Answers with a copy of these bytes.
///
/// Errors: SC_FULL (memory).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_reply_value(
    reply: *mut sc_reply,
    data: *const c_void,
    len: usize,
) -> sc_status {
    guard(|| {
        // SAFETY: the caller's pointers are as the header describes.
        let (reply, data) =
            unsafe { (required(reply.as_mut(), "reply")?, bytes(data, len, "data")) };
        let pushed = data.and_then(|data| reply.push(data));
        pushed.map(|()| SC_OK).inspect_err(|error| reply.refusal = Some(error.clone()))
    })
}

/// Says why the callback is about to return an error. The message is copied, and becomes part of
/// `sc_last_error`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sc_reply_error(reply: *mut sc_reply, message: *const c_char) -> sc_status {
    guard(|| {
        // SAFETY: the caller's pointers are as the header describes.
        let (reply, message) = unsafe { (reply.as_mut(), text(message)) };
        let message = String::from_utf8_lossy(required(message, "message")?);
        required(reply, "reply")?.message = Some(message.into_owned());
        Ok(SC_OK)
    })
}

impl sc_reply {
    fn push(&mut self, data: &[u8]) -> Result<()> {
        let mut value = Vec::new();
        Output::vector(&mut value).set(data)?;
        self.values.try_reserve(1)?;
        self.values.push(value);
        Ok(())
    }

    /// Runs a callback, and gives its values, or `None` if it returned SC_NOT_FOUND.
    pub(super) fn collect(
        name: &str,
        call: impl FnOnce(*mut Self) -> sc_status,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let mut reply = Self::default();
        let status = call(&mut reply);
        match (status, reply.refusal, reply.message) {
            (_, Some(refusal), _) => Err(refusal.during(format_args!("the {name}'s reply"))),
            (SC_OK, _, None) => Ok(Some(reply.values)),
            (SC_NOT_FOUND, _, None) if reply.values.is_empty() => Ok(None),
            (_, _, message) => {
                let reason = message.unwrap_or_else(|| format!("status {status}"));
                let kind = kind_of(status).unwrap_or(ErrorKind::CommandFailed);
                Err(Error::new(kind, format_args!("the {name} failed: {reason}")))
            }
        }
    }

    /// Runs a callback that owes exactly one value, or SC_NOT_FOUND.
    pub(super) fn collect_one(
        name: &str,
        call: impl FnOnce(*mut Self) -> sc_status,
    ) -> Result<Option<Vec<u8>>> {
        match Self::collect(name, call)? {
            Some(values) if values.len() != 1 => {
                fail!(CommandFailed, "the {name} gave {} values instead of one", values.len())
            }
            values => Ok(values.and_then(|mut values| values.pop())),
        }
    }
}
