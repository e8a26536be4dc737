//! Splits a table into rows and fields.
//!
//! rocprofv3 puts quotes around a text but does not escape those in it, so a CSV library misreads
//! the range `{"step":1,"rank":0}`. Each table has one column of free text, though. The fields to
//! its left and right are counted off from the ends of the row, and what remains is the text.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memmem, memrchr_iter};

use super::header::{Column, Header};
use crate::Error;
use crate::input::{Input, cut_off};

/// The lines that one row's text may span.
const MOST_LINES: usize = 1000;

/// What is wrong with a row.
pub(super) type Fault = Box<str>;

pub(super) struct Fields<'a> {
    header: &'a Header,
    row: &'a [u8],
    /// Where each field begins, and where a further one would.
    starts: &'a [usize],
    /// Whether no line break ends the row, so that its last field may be cut short.
    unterminated: bool,
}

/// Hands each row to `take`. Returns the warning if the file is cut off.
pub(super) fn for_each_row(
    input: &mut Input<'_>,
    header: &Header,
    mut take: impl FnMut(&Fields<'_>) -> Result<(), Fault>,
) -> Result<Option<String>, Error> {
    let mut starts = vec![0; header.width + 1];
    let free_text = header.free_text();
    // The bytes of the lines that the row has so far, and what is wrong with the first alone.
    let (mut taken, mut lines, mut first_fault) = (0, 0, None);
    loop {
        let found = memchr(b'\n', &input.window()[taken..]);
        if found.is_none() && input.extend()? {
            continue;
        }
        let window = input.window();
        let end = found.map_or(window.len(), |length| taken + length);
        let row = window[..end].strip_suffix(b"\r").unwrap_or(&window[..end]);
        let unterminated = found.is_none();
        let result = split(row, header.separator, free_text, &mut starts)
            .and_then(|()| take(&Fields { header, row, starts: &starts, unterminated }));
        let fault = result.err().filter(|_| !is_filler(row, header));
        if unterminated && (fault.is_some() || input.is_torn()) && first_fault.is_none() {
            return Ok(Some(cut_off(input.path, format_args!("in line {}", input.line_at(0)))));
        }
        if let Some(fault) = fault {
            let fault = first_fault.take().unwrap_or(fault);
            if unterminated || lines >= MOST_LINES || !ends_in_text(row, header) {
                return Err(Error::line(input.path, input.line_at(0), fault));
            }
            (taken, lines, first_fault) = (end + 1, lines + 1, Some(fault));
        } else if unterminated {
            return Ok(None);
        } else {
            input.consume(end + 1);
            (taken, lines, first_fault) = (0, 0, None);
        }
    }
}

/// An empty row, or the header again.
fn is_filler(row: &[u8], header: &Header) -> bool {
    row == header.text
        || row.iter().all(|byte| *byte == header.separator || byte.is_ascii_whitespace())
}

/// Whether the row is a marker whose text goes on in the next line.
fn ends_in_text(row: &[u8], header: &Header) -> bool {
    let mut lines = row.split(|byte| *byte == b'\n');
    let is_marker = |line: &[u8]| line.strip_prefix(b"\"").unwrap_or(line).starts_with(b"MARKER_");
    header.place(Column::Function).is_some()
        && lines.next().is_some_and(is_marker)
        && !lines.next_back().is_some_and(is_marker)
}

#[inline]
fn split(
    row: &[u8],
    separator: u8,
    free_text: Option<usize>,
    starts: &mut [usize],
) -> Result<(), Fault> {
    let width = starts.len() - 1;
    let (left, right) = starts[1..width].split_at_mut(free_text.unwrap_or(width - 1));
    let (mut found, mut from) = (0, 0);
    for (start, at) in left.iter_mut().zip(memchr_iter(separator, row)) {
        (*start, from, found) = (at + 1, at + 1, found + 1);
    }
    for (start, at) in right.iter_mut().rev().zip(memrchr_iter(separator, &row[from..])) {
        (*start, found) = (from + at + 1, found + 1);
    }
    starts[width] = row.len() + 1;
    // Without this, a field too many would pass for a part of the text and shift the rest.
    let text = free_text.unwrap_or(width - 1);
    let whole = found == width - 1
        && match row[starts[text]..starts[text + 1] - 1].trim_ascii() {
            [b'"', .., b'"'] => true,
            [b'"', rest @ ..] => memmem::find(rest, &[b'"', separator, b'"']).is_some(),
            unquoted => !unquoted.contains(&separator),
        };
    if whole {
        return Ok(());
    }
    let fields =
        row.split(|byte| *byte == b'"').step_by(2).flatten().filter(|byte| **byte == separator);
    Err(match fields.count() + 1 {
        fields if fields != width => {
            format!("the row has {fields} fields, but the header has {width}")
        }
        _ => "a number has separators between its digits, or a quote is missing".into(),
    }
    .into())
}

#[inline]
pub(super) fn unquoted(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        _ => field,
    }
}

/// A text in which every quote is doubled has been through a spreadsheet.
pub(super) fn unescaped(text: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(text);
    if text.contains('"') && !text.split("\"\"").any(|part| part.contains('"')) {
        return text.replace("\"\"", "\"").into();
    }
    text
}

impl<'a> Fields<'a> {
    #[inline]
    pub(super) fn has(&self, column: Column) -> bool {
        self.header.place(column).is_some()
    }

    /// Empty if the table lacks the column.
    #[inline]
    pub(super) fn bytes(&self, column: Column) -> &'a [u8] {
        self.header.place(column).map_or(&[], |place| unquoted(self.span(place, place)))
    }

    #[inline]
    fn span(&self, first: usize, last: usize) -> &'a [u8] {
        &self.row[self.starts[first]..self.starts[last + 1] - 1]
    }

    pub(super) fn text(&self, column: Column) -> Cow<'a, str> {
        unescaped(self.bytes(column).trim_ascii())
    }

    /// The name of a function or kernel, which has no quotes unless it has swallowed a field.
    pub(super) fn name(&self, column: Column) -> Result<Cow<'a, str>, Fault> {
        let name = self.text(column);
        if name.contains(&format!("\"{}", char::from(self.header.separator))) {
            return Err(
                format!("the row has more fields than the header's {}", self.header.width).into()
            );
        }
        Ok(name)
    }

    /// A sample's instruction and comment. A separator in the comment has misled the split.
    pub(super) fn instruction(&self) -> (&'a [u8], &'a [u8]) {
        if let Some(place) = self.header.place(Column::Instruction)
            && self.header.place(Column::Comment) == Some(place + 1)
            && let both = self.span(place, place + 1)
            && let Some(at) = memmem::find(both, &[b'"', self.header.separator, b'"'])
        {
            return (unquoted(&both[..=at]), unquoted(&both[at + 2..]));
        }
        (self.bytes(Column::Instruction), self.bytes(Column::Comment))
    }

    /// 0 if the table lacks the column.
    #[inline]
    pub(super) fn number<T: TryFrom<u64>>(&self, column: Column) -> Result<T, Fault> {
        let number = match self.header.place(column) {
            None => 0,
            Some(place) => {
                let field = unquoted(self.span(place, place));
                atoi_simd::parse_pos::<u64, false>(field)
                    .or_else(|_| unusual_number(column, field))?
            }
        };
        T::try_from(number).map_err(|_| format!("{} {number} is too large", column.name()).into())
    }

    #[inline]
    pub(super) fn times(&self) -> Result<(u64, u64), Fault> {
        let (start, end) = (self.number(Column::Start)?, self.number(Column::End)?);
        if self.unterminated && end < start / 2 {
            return Err("End_Timestamp is cut short".into());
        }
        Ok((start, end))
    }

    pub(super) fn decimal(&self, column: Column) -> Result<f64, Fault> {
        let text = self.text(column);
        // Where the separator is a semicolon, the comma is the decimal point.
        let number = if self.header.separator == b';' {
            text.replace(',', ".").parse()
        } else {
            text.parse()
        };
        number.map_err(|_| wrong(column, &text, "is not a number"))
    }
}

pub(super) fn wrong(column: Column, value: &str, why: &str) -> Fault {
    let shown = &value[..value.floor_char_boundary(60)];
    format!("{} {shown:?} {why}", column.name()).into()
}

#[cold]
fn unusual_number(column: Column, field: &[u8]) -> Result<u64, Fault> {
    let text = String::from_utf8_lossy(field.trim_ascii());
    // pandas writes a column of whole numbers as `7.0` once it has had a gap.
    if let Ok(number) = text.strip_suffix(".0").unwrap_or(&text).parse() {
        return Ok(number);
    }
    let why = if text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok() {
        "has lost its digits to a spreadsheet's rounding; use the file as rocprofv3 wrote it"
    } else if text.is_empty() {
        "is empty"
    } else {
        "is not a whole number"
    };
    Err(wrong(column, &text, why))
}
