//! A table, written either for a terminal or as JSON.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::harmless;

const GAP: &str = "  ";
/// Numbers are dropped from the right before text gets narrower than this.
const NARROWEST_TEXT: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Absent,
    Text(String),
    Count(u64),
    Nanos(u64),
    MeanNanos(f64),
    Bytes(u64),
    Percent(f64),
}

impl Cell {
    pub(super) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(super) fn share(part: u64, whole: u64) -> Self {
        if whole == 0 { Self::Absent } else { Self::Percent(100.0 * part as f64 / whole as f64) }
    }

    fn json(&self) -> Value {
        match self {
            Self::Absent => Value::Null,
            Self::Text(text) => json!(text),
            Self::Count(number) | Self::Nanos(number) | Self::Bytes(number) => json!(number),
            Self::MeanNanos(number) | Self::Percent(number) => json!(number),
        }
    }

    fn shown(&self) -> String {
        const TIME: [&str; 4] = ["ns", "µs", "ms", "s"];
        match self {
            Self::Absent => "-".into(),
            Self::Text(text) => harmless(text.strip_prefix("void ").unwrap_or(text)),
            Self::Count(count) => count.to_string(),
            Self::Nanos(nanos) => scaled(*nanos as f64, &TIME),
            Self::MeanNanos(nanos) => scaled(*nanos, &TIME),
            Self::Bytes(bytes) => scaled(*bytes as f64, &["B", "kB", "MB", "GB", "TB"]),
            Self::Percent(percent) => format!("{percent:.1}%"),
        }
    }
}

impl From<Option<Cell>> for Cell {
    fn from(cell: Option<Cell>) -> Self {
        cell.unwrap_or(Self::Absent)
    }
}

/// Three significant digits, in the fitting one of units that are a factor of 1000 apart.
fn scaled(number: f64, units: &[&str]) -> String {
    let in_unit = |index: usize| number / 1000f64.powi(index as i32);
    let index = (0..units.len()).find(|&index| in_unit(index) < 999.5).unwrap_or(units.len() - 1);
    let decimals = match in_unit(index) {
        _ if index == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{:.decimals$} {}", in_unit(index), units[index])
}

/// Keeps the beginning and the end: templates differ late, and a path ends in its line.
fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let fitting = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> usize {
        let fits = |character: &char| {
            room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
        };
        characters.take_while(fits).map(char::len_utf8).sum()
    };
    let tail_width = width / 3;
    let head = fitting(&mut text.chars(), width.saturating_sub(tail_width + 1));
    let tail = fitting(&mut text.chars().rev(), tail_width);
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

/// A value under its JSON key and its heading. One without a heading is only in JSON.
pub(super) type Field = (&'static str, &'static str, Cell);

pub(super) struct Table {
    pub(super) key: &'static str,
    pub(super) title: &'static str,
    pub(super) rows: Rows,
}

/// The first rows of a table. Each has the same fields, the most important first.
pub(super) struct Rows {
    shown: Vec<Vec<Field>>,
    all: usize,
}

impl Rows {
    pub(super) fn first(most: usize, rows: impl ExactSizeIterator<Item = Vec<Field>>) -> Self {
        Self { all: rows.len(), shown: rows.take(most).collect() }
    }

    pub(super) fn all(rows: Vec<Vec<Field>>) -> Self {
        Self { all: rows.len(), shown: rows }
    }
}

struct Column {
    /// From the heading down.
    lines: Vec<String>,
    width: usize,
    is_text: bool,
}

impl Table {
    pub(super) fn json(&self) -> Value {
        let object = |row: &Vec<Field>| -> Map<String, Value> {
            row.iter().map(|(key, _, cell)| (key.to_string(), cell.json())).collect()
        };
        self.rows.shown.iter().map(object).collect()
    }

    /// Writes nothing for no rows, and leaves out columns that are empty.
    pub(super) fn write(&self, out: &mut impl Write, width: usize) -> io::Result<()> {
        let rows = &self.rows.shown;
        let Some(first) = rows.first() else { return Ok(()) };
        let column = |(index, (_, heading, _)): (usize, &Field)| {
            let cells = || rows.iter().map(|row| &row[index].2);
            let filled = cells().find(|cell| **cell != Cell::Absent && !heading.is_empty())?;
            let lines: Vec<_> =
                [heading.to_string()].into_iter().chain(cells().map(Cell::shown)).collect();
            let width = lines.iter().map(|line| line.width()).max()?;
            Some(Column { lines, width, is_text: matches!(filled, Cell::Text(_)) })
        };
        let mut columns: Vec<Column> = first.iter().enumerate().filter_map(column).collect();
        fit(&mut columns, width);

        match self.rows.all {
            all if all > rows.len() => writeln!(out, "{} ({} of {all})", self.title, rows.len())?,
            _ => writeln!(out, "{}", self.title)?,
        }
        for index in 0..=rows.len() {
            let mut line = String::new();
            for Column { lines, width, is_text } in &columns {
                let text = shortened(&lines[index], *width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                line.extend(if *is_text { [GAP, &text, &padding] } else { [GAP, &padding, &text] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out)
    }
}

/// Narrows the widest text until the columns fit.
fn fit(columns: &mut Vec<Column>, width: usize) {
    let needed = |columns: &[Column], text_width: usize| -> usize {
        let own = |column: &Column| {
            if column.is_text { column.width.min(text_width) } else { column.width }
        };
        columns.iter().map(|column| GAP.len() + own(column)).sum()
    };
    while needed(columns, NARROWEST_TEXT) > width
        && let Some(last_number) = columns.iter().rposition(|column| !column.is_text)
        && last_number > 1
    {
        columns.remove(last_number);
    }
    let text_width = (1..=width).rfind(|&text_width| needed(columns, text_width) <= width);
    for column in columns.iter_mut().filter(|column| column.is_text) {
        column.width = column.width.min(text_width.unwrap_or(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_digits() {
        let shown = [0, 999, 1000, 9_996, 999_499, 999_500, 4_441_741_378, 86_400_000_000_000]
            .map(|nanos| Cell::Nanos(nanos).shown());
        let expected =
            ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "4.44 s", "86400 s"];
        assert_eq!(shown, expected);
    }

    #[test]
    fn every_line_fits_any_width() {
        let row = |name: String| {
            let numbers = ["a", "b", "c", "d", "e"].map(|key| (key, key, Cell::Nanos(123_456)));
            numbers.into_iter().chain([("name", "Name", Cell::Text(name))]).collect()
        };
        let rows = vec![row("行列".repeat(90)), row("k".repeat(5000)), row("short".into())];
        let table = Table { key: "t", title: "Title", rows: Rows::all(rows) };
        for width in 24..200 {
            let mut out = Vec::new();
            table.write(&mut out, width).unwrap();
            let widest = String::from_utf8(out).unwrap().lines().map(|line| line.width()).max();
            assert_eq!(widest, Some(width));
        }
    }
}
