//! Splits a row into its fields.
//!
//! rocprofv3 puts quotes around a text but does not escape those in it, so a CSV library misreads
//! the range `{"step":1,"rank":0}`. Each table has one column of free text, though. The fields to
//! its left and right are counted off from the ends of the row, and what remains is the text.

use memchr::memmem;
use wide::u8x32;

use super::rows::Fault;

const WORD_BYTES: usize = 32;

/// A bit for each place of `separator`. Fields are too short for `memchr`.
#[inline]
fn separators(word: [u8; WORD_BYTES], separator: u8) -> u32 {
    u8x32::from_array(word).simd_eq(u8x32::splat(separator)).to_bitmask()
}

/// Fills `starts` with the places after the first separators. Returns whether there are enough.
#[inline]
fn split_left(row: &[u8], separator: u8, starts: &mut [usize]) -> bool {
    let mut starts = starts.iter_mut().peekable();
    let (words, rest) = row.as_chunks::<WORD_BYTES>();
    for (index, word) in words.iter().enumerate() {
        if starts.peek().is_none() {
            return true;
        }
        let mut found = separators(*word, separator);
        while found != 0
            && let Some(start) = starts.next()
        {
            *start = index * WORD_BYTES + found.trailing_zeros() as usize + 1;
            found &= found - 1;
        }
    }
    let mut found = (row.len() - rest.len()..row.len()).filter(|at| row[*at] == separator);
    starts.all(|start| found.next().map(|at| *start = at + 1).is_some())
}

/// The same for the last separators, from `from` on.
#[inline]
fn split_right(row: &[u8], from: usize, separator: u8, starts: &mut [usize]) -> bool {
    let mut starts = starts.iter_mut().rev().peekable();
    let (rest, words) = row[from..].as_rchunks::<WORD_BYTES>();
    for (index, word) in words.iter().enumerate().rev() {
        if starts.peek().is_none() {
            return true;
        }
        let mut found = separators(*word, separator);
        while found != 0
            && let Some(start) = starts.next()
        {
            *start = from + rest.len() + index * WORD_BYTES + found.ilog2() as usize + 1;
            found ^= 1 << found.ilog2();
        }
    }
    let mut found = (from..from + rest.len()).rev().filter(|at| row[*at] == separator);
    starts.all(|start| found.next().map(|at| *start = at + 1).is_some())
}

/// Fills `starts` with where each field begins, and where a further one would.
#[inline]
pub(super) fn split(
    row: &[u8],
    separator: u8,
    free_text: Option<usize>,
    starts: &mut [usize],
) -> Result<(), Fault> {
    let width = starts.len() - 1;
    let text = free_text.unwrap_or(width - 1);
    starts[width] = row.len() + 1;
    let whole = split_left(row, separator, &mut starts[1..=text])
        && split_right(row, starts[text], separator, &mut starts[text + 1..width])
        // Without this, a field too many would pass for a part of the text and shift the rest.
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
