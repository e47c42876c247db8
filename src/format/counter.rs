//! Counters: decimal text, as strict as Redis's so that both agree on what is a number.

use crate::error::{Quoted, Result, fail};

/// Adds `delta` to the number that `text` spells.
pub fn add(text: &[u8], delta: i64) -> Result<i64> {
    let canonical = matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
    let Some(number) = number.filter(|_| canonical) else {
        return fail!(InvalidData, "the value is not a 64-bit decimal integer");
    };
    match number.checked_add(delta) {
        Some(sum) => Ok(sum),
        None => fail!(InvalidData, "adding {delta} to {} overflows", Quoted(text)),
    }
}
