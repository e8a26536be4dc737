//! Goes through the rows of a table, and reads their fields.

use std::borrow::Cow;

use memchr::{memchr, memmem};

use super::header::{Column, Header};
use super::split::split;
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
        if let Some(fault) =
            first_fault.take_if(|_| lines > MOST_LINES || domain(&window[taken..end]).is_some())
        {
            return Err(Error::line(input.path, input.line_at(0), fault));
        }
        let result = split(row, header.separator, free_text, &mut starts)
            .and_then(|()| take(&Fields { header, row, starts: &starts, unterminated }));
        let fault =
            result.err().filter(|_| !is_filler(row, header)).map(|fault| explained(fault, row));
        if unterminated {
            let cut = || cut_off(input.path, format_args!("in line {}", input.line_at(0)));
            return Ok((fault.is_some() || input.is_torn()).then(cut));
        }
        match fault {
            None => {
                input.consume(end + 1);
                (taken, lines, first_fault) = (0, 0, None);
            }
            // A marker's text may go on in the next line.
            Some(fault) if domain(row).is_some_and(|domain| domain.starts_with(b"MARKER")) => {
                (taken, lines) = (end + 1, lines + 1);
                first_fault.get_or_insert(fault);
            }
            Some(fault) => {
                return Err(Error::line(
                    input.path,
                    input.line_at(0),
                    first_fault.unwrap_or(fault),
                ));
            }
        }
    }
}

/// A number such as `"1,100"` misleads the split, so that the fault shows in some other field.
#[cold]
fn explained(fault: Fault, row: &[u8]) -> Fault {
    let is_grouped = |text: &&[u8]| {
        let mut groups = text.split(|byte| *byte == b',');
        text.contains(&b',')
            && groups.clone().flatten().all(u8::is_ascii_digit)
            && groups.next().is_some_and(|first| (1..=3).contains(&first.len()))
            && groups.all(|group| group.len() == 3)
    };
    row.split(|byte| *byte == b'"').find(is_grouped).map_or(fault, |number| {
        let number = String::from_utf8_lossy(&number[..number.len().min(60)]);
        format!("the number {number} has separators between its digits; save it without them")
            .into()
    })
}

/// An empty row, or the header again.
fn is_filler(row: &[u8], header: &Header) -> bool {
    row == header.text
        || row.iter().all(|byte| *byte == header.separator || byte.is_ascii_whitespace())
}

/// The API that a line begins with, such as `MARKER_CORE_API`.
fn domain(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let word = line.split(|byte| !byte.is_ascii_uppercase() && *byte != b'_').next()?;
    (word.ends_with(b"_API") || word.ends_with(b"_API_EXT")).then_some(word)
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
    #[inline(always)]
    pub(super) fn number<T: TryFrom<u64>>(&self, column: Column) -> Result<T, Fault> {
        let number = match self.header.place(column) {
            None => 0,
            Some(place) => {
                let field = match self.span(place, place) {
                    [b'"', digits @ .., b'"'] | digits => digits,
                };
                atoi_simd::parse_pos::<u64, false>(field)
                    .or_else(|_| unusual_number(column, field))?
            }
        };
        T::try_from(number).map_err(|_| too_large(column, number))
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
fn too_large(column: Column, number: u64) -> Fault {
    format!("{} {number} is too large", column.name()).into()
}

/// A number such as `1.024E+03`, in which no digit is missing.
fn exact_scientific(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (fraction, zeros) = fraction.split_at_checked(exponent.parse().ok()?)?;
    format!("{whole}{fraction}").parse().ok().filter(|_| zeros.bytes().all(|digit| digit == b'0'))
}

#[cold]
fn unusual_number(column: Column, field: &[u8]) -> Result<u64, Fault> {
    let text = String::from_utf8_lossy(unquoted(field).trim_ascii());
    // pandas writes a column of whole numbers as `7.0` once it has had a gap.
    if let Some(number) =
        text.strip_suffix(".0").unwrap_or(&text).parse().ok().or_else(|| exact_scientific(&text))
    {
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
