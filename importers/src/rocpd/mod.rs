//! rocpd, the SQLite database that rocprofv3 writes by default.
//!
//! A process's row holds its environment and command line. They have secrets, and no query here
//! selects them.

mod database;
mod tables;

use std::path::Path;

use database::{Database, open, processes};
use tables::Reader;

use crate::input::Progress;
use crate::{Error, Loaded};

pub(crate) const MAGIC: &[u8] = b"SQLite format 3\0";

/// The id of the first process; `None` for a database of something else.
pub(crate) fn first_pid(path: &Path) -> Result<Option<u32>, Error> {
    let first = || Ok(processes(&open(path)?)?.first().map(|process| process.pid));
    first().map_err(|error| failed(path, &error))
}

pub(crate) fn load(path: &Path, progress: Progress<'_>) -> Result<Vec<Loaded>, Error> {
    let failed = |error| failed(path, &error);
    let connection = open(path).map_err(failed)?;
    let processes = processes(&connection).map_err(failed)?;
    let steps = (processes.len() * Reader::TABLES.len()) as u64;
    let (size, mut done) = (path.metadata().map_or(0, |file| file.len()), 0);
    let mut loaded = Vec::new();
    for process in &processes {
        let mut reader = Reader::new(Database { connection: &connection, process }, path);
        for read in Reader::TABLES {
            read(&mut reader).map_err(failed)?;
            done += 1;
            progress(size / steps * done);
        }
        loaded.push(Loaded::new(reader.store)?);
    }
    Ok(loaded)
}

fn failed(path: &Path, error: &rusqlite::Error) -> Error {
    if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) {
        return Error::file(path, "the database is cut off or damaged");
    }
    let cause = match error {
        // Its full text repeats the query.
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        _ => error.to_string(),
    };
    Error::file(path, format!("cannot read it as rocpd: {}", cause.replace(char::is_control, " ")))
}
