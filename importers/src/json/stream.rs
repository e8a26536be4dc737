//! Walks the outer objects and arrays of a document too large for memory; serde reads the rest.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Error;
use crate::input::Input;

/// Why the walk ends early.
pub(super) enum Stop {
    /// The file does.
    CutOff,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A type that borrows from the text, named without its lifetime.
pub(super) trait Borrowing {
    type Value<'a>: Deserialize<'a>;
}

struct Owned<T>(std::marker::PhantomData<T>);

impl<T: DeserializeOwned> Borrowing for Owned<T> {
    type Value<'a> = T;
}

pub(super) struct Stream<'a> {
    pub(super) input: Input<'a>,
}

impl Stream<'_> {
    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            let window = self.input.window();
            let rest = window.trim_ascii_start();
            let next = rest.first().copied();
            self.input.consume(window.len() - rest.len());
            match next {
                Some(byte) => return Ok(byte),
                None if self.input.extend()? => {}
                None => return Err(Stop::CutOff),
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Result<bool, Stop> {
        let found = self.peek()? == byte;
        self.input.consume(found.into());
        Ok(found)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Stop> {
        if self.take(byte)? {
            return Ok(());
        }
        Err(self.fail(0, format_args!("expected `{}`", char::from(byte))))
    }

    pub(super) fn fail(&self, offset: usize, cause: impl std::fmt::Display) -> Stop {
        let (line, byte) = (self.input.line_at(offset), self.input.position() + offset as u64);
        Error::line(self.input.path, line, format_args!("{cause} (at byte {byte})")).into()
    }

    /// Calls `read` for each element of an array.
    #[inline]
    pub(super) fn elements(
        &mut self,
        read: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.list(*b"[]", read)
    }

    /// Calls `read` with each key of an object.
    pub(super) fn members(
        &mut self,
        mut read: impl FnMut(&mut Self, &str) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.list(*b"{}", |stream| {
            let key: String = stream.value()?;
            stream.expect(b':')?;
            read(stream, &key)
        })
    }

    #[inline]
    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut read: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.expect(open)?;
        if self.take(close)? {
            return Ok(());
        }
        loop {
            read(self)?;
            if !self.take(b',')? {
                return self.expect(close);
            }
        }
    }

    /// Passes over a value. Returns how many elements it had, if it is an array.
    pub(super) fn skip(&mut self) -> Result<u64, Stop> {
        let mut count = 0;
        if self.peek()? == b'[' {
            self.each(|_: IgnoredAny| count += 1)?;
        } else {
            self.value::<IgnoredAny>()?;
        }
        Ok(count)
    }

    /// Hands each element of an array to `take`.
    pub(super) fn each<T: DeserializeOwned>(
        &mut self,
        mut take: impl FnMut(T),
    ) -> Result<(), Stop> {
        self.elements(|stream| stream.value().map(&mut take))
    }

    pub(super) fn value<T: DeserializeOwned>(&mut self) -> Result<T, Stop> {
        self.borrowed::<Owned<T>, T>(|value| value)
    }

    /// Hands the next value to `take`.
    #[inline]
    pub(super) fn borrowed<B: Borrowing, R>(
        &mut self,
        take: impl FnOnce(B::Value<'_>) -> R,
    ) -> Result<R, Stop> {
        let (result, end) = loop {
            let error = {
                let window = self.input.window();
                let mut values = serde_json::Deserializer::from_slice(window).into_iter();
                match (values.next(), values.byte_offset()) {
                    // A number at the window's end may go on.
                    (Some(Ok(value)), end)
                        if end < window.len() || !window[end - 1].is_ascii_digit() =>
                    {
                        break (take(value), end);
                    }
                    (Some(Err(error)), _) if !error.is_eof() => Some(error),
                    _ => None,
                }
            };
            match error {
                Some(error) => self.recover(&error)?,
                None if self.input.extend()? => {}
                None => return Err(Stop::CutOff),
            }
        };
        self.input.consume(end);
        Ok(result)
    }

    /// Mends the whole window, so that a record is not parsed again for each of its faults.
    #[cold]
    fn recover(&mut self, error: &serde_json::Error) -> Result<(), Stop> {
        let window = self.input.window();
        let lines =
            window.split_inclusive(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
        let at = (lines.map(<[u8]>::len).sum::<usize>() + error.column()).saturating_sub(1);
        let at = at.min(window.len());
        if error.is_syntax() {
            // The window may end inside a character.
            let whole = window.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
            let mended = mended(&window[..whole]);
            if mended != window[..whole] {
                self.input.replace(0..whole, &mended);
                return Ok(());
            }
            if at + "Infinity".len() > whole && self.input.extend()? {
                return Ok(());
            }
        }
        let message = error.to_string();
        Err(self.fail(at, message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause)))
    }
}

/// Without what rocprofv3 writes although it is not JSON: a counter that is no finite number, and
/// a marker's text that is not UTF-8. `text` begins outside a string.
fn mended(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text);
    let (mut rest, mut mended, mut in_string) = (text.as_bytes(), Vec::new(), false);
    while let Some(&byte) = rest.first() {
        let strip = |word: &str| rest.strip_prefix(word.as_bytes());
        if !in_string
            && let Some(after) =
                ["NaN", "-NaN", "Infinity", "-Infinity"].into_iter().find_map(strip)
        {
            mended.extend_from_slice(b"null");
            rest = after;
            continue;
        }
        let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        mended.extend_from_slice(taken);
        (rest, in_string) = (after, in_string != (byte == b'"'));
    }
    mended
}
