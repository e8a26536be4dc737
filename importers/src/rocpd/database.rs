//! Opens a database without changing its folder, and queries the tables of one process.

use std::ffi::OsString;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Result, Row};

/// `immutable` makes SQLite create no file beside the database, but also ignore a log that holds
/// the newest rows.
pub(super) fn open(path: &Path) -> Result<Connection> {
    let has_log = ["-wal", "-journal"].iter().any(|ending| {
        let log = OsString::from_iter([path.as_os_str(), ending.as_ref()]);
        Path::new(&log).metadata().is_ok_and(|log| log.len() > 0)
    });
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let uri = format!("file:{escaped}?immutable={}", u8::from(!has_log));
    Connection::open_with_flags(
        uri,
        OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}

pub(super) struct Process {
    /// What the names of its tables end in. A merged database has a set of tables per run.
    suffix: String,
    pub(super) row: i64,
    pub(super) pid: u32,
}

pub(super) fn processes(connection: &Connection) -> Result<Vec<Process>> {
    const TABLE: &str = "rocpd_info_process";
    let mut tables =
        connection.prepare("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")?;
    let mut processes = Vec::new();
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        // Only such a name goes into a query.
        let is_plain =
            |suffix: &&str| suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if let Some(suffix) = table.strip_prefix(TABLE).filter(is_plain) {
            let mut rows =
                connection.prepare(&format!("SELECT id, pid FROM {table} ORDER BY id"))?;
            let process = |row: &Row<'_>| {
                Ok(Process { suffix: suffix.into(), row: row.get(0)?, pid: small(row, 1)? })
            };
            processes.extend(rows.query_map([], process)?.collect::<Result<Vec<_>>>()?);
        }
    }
    Ok(processes)
}

#[derive(Clone, Copy)]
pub(super) struct Database<'a> {
    pub(super) connection: &'a Connection,
    pub(super) process: &'a Process,
}

impl<'a> Database<'a> {
    /// In `query`, `@name@` is the process's table `rocpd_name`, and `?1` its row.
    pub(super) fn prepare(self, query: &str) -> Result<rusqlite::Statement<'a>> {
        let parts = query.split('@').enumerate().map(|(index, part)| match index % 2 {
            0 => part.to_owned(),
            _ => format!("rocpd_{part}{}", self.process.suffix),
        });
        self.connection.prepare(&parts.collect::<String>())
    }

    pub(super) fn each(
        self,
        query: &str,
        mut take: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.prepare(query)?;
        let mut rows = statement.query([self.process.row])?;
        while let Some(row) = rows.next()? {
            take(row)?;
        }
        Ok(())
    }
}

/// SQLite's integers are signed, and it keeps a larger one as a float.
pub(super) fn optional(row: &Row<'_>, column: usize) -> Result<Option<u64>> {
    match row.get_ref(column)? {
        ValueRef::Real(number) => Ok(Some(number as u64)),
        _ => Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned)),
    }
}

pub(super) fn number(row: &Row<'_>, column: usize) -> Result<u64> {
    Ok(optional(row, column)?.unwrap_or(0))
}

pub(super) fn small(row: &Row<'_>, column: usize) -> Result<u32> {
    Ok(row.get::<_, Option<u32>>(column)?.unwrap_or(0))
}

pub(super) fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<std::borrow::Cow<'a, str>> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()))
}
