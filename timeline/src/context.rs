//! W3C trace context, as an application passes it in the text of a range or mark.

use std::fmt;

use crate::Name;

/// An OpenTelemetry trace id; displays as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceId(pub u128);

impl fmt::Display for TraceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

/// A span of the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceContext {
    /// Its trace.
    pub trace_id: TraceId,
    /// Its own id.
    pub span_id: u64,
    /// The W3C trace flags.
    pub flags: u8,
}

const TRACEPARENT_LENGTH: usize = 55;

fn lower_hex(digits: &str, length: usize) -> Option<u128> {
    let valid =
        digits.len() == length && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    valid.then(|| u128::from_str_radix(digits, 16).ok())?
}

impl TraceContext {
    /// Reads a `traceparent` value. Versions after 00 may append fields.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.split('-');
        let version = lower_hex(fields.next()?, 2).filter(|&version| version != 0xff)?;
        let trace_id = lower_hex(fields.next()?, 32).filter(|&id| id != 0)?;
        let span_id = lower_hex(fields.next()?, 16).filter(|&id| id != 0)? as u64;
        let flags = lower_hex(fields.next()?, 2)? as u8;
        (version > 0 || fields.next().is_none()).then_some(Self {
            trace_id: TraceId(trace_id),
            span_id,
            flags,
        })
    }

    /// Splits a marker's text into its name and the traceparents that stand in it as words, each
    /// bare or after `traceparent=` or `traceparent:`.
    pub(crate) fn split_off(text: Name) -> (Name, Vec<Self>) {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        if text.len() < TRACEPARENT_LENGTH {
            return (text, Vec::new());
        }
        let contexts: Vec<Self> = text.split(is_separator).filter_map(Self::parse).collect();
        if contexts.is_empty() {
            return (text, contexts);
        }
        let mut name = String::new();
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            if !word.eq_ignore_ascii_case("traceparent") && Self::parse(word).is_none() {
                name.push_str(piece);
            }
        }
        let name = name.trim_matches(|c: char| c.is_whitespace() || "|,;:=[({".contains(c));
        (Name::new(if name.is_empty() { "traceparent" } else { name }), contexts)
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "00-{}-{:016x}-{:02x}", self.trace_id, self.span_id, self.flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    const SECOND: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";

    fn split(text: &str) -> (String, Vec<String>) {
        let (name, contexts) = TraceContext::split_off(Name::new(text));
        (name.to_string(), contexts.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn contexts_leave_the_name() {
        for (text, name) in [
            (FIRST.to_owned(), "traceparent"),
            (format!("decode traceparent={FIRST}"), "decode"),
            (format!("traceparent: {FIRST} decode step"), "decode step"),
            (format!("decode [{FIRST}]"), "decode"),
        ] {
            assert_eq!(split(&text), (name.to_owned(), vec![FIRST.to_owned()]), "{text}");
        }
        assert_eq!(split(&format!("step {FIRST},{SECOND}")).1, [FIRST, SECOND]);
    }

    #[test]
    fn invalid_contexts_stay_text() {
        let zero_span = FIRST.replace("00f067aa0ba902b7", "0000000000000000");
        for text in
            [FIRST.to_uppercase(), zero_span, format!("{FIRST}-x"), format!("ff{}", &FIRST[2..])]
        {
            assert_eq!(split(&text), (text.clone(), Vec::new()));
        }
    }
}
