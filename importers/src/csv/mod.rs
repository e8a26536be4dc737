//! rocprofv3's CSV tables.

mod header;
mod rows;
mod split;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use header::Column;
pub(crate) use header::{Header, Layout};

use crate::Error;
use crate::input::{Input, Progress, for_each_file};
use crate::store::Store;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// Reads the tables of one run: those of calls on one thread, and the rest on another.
pub(crate) fn load(paths: &[PathBuf], progress: Progress<'_>) -> Result<Store, Error> {
    // Nothing is sent: the channel closes when both threads have ended.
    let (working, ended) = mpsc::channel::<()>();
    let done = [const { AtomicU64::new(0) }; 2];
    let [host, rest] = thread::scope(|scope| {
        let threads = [(0, working.clone()), (1, working)].map(|(side, working)| {
            let (is_wanted, done) =
                (move |layout| (layout == Layout::Calls) == (side == 0), &done[side]);
            scope.spawn(move || {
                let _working = working;
                read(paths, is_wanted, &|bytes| done.store(bytes, Relaxed))
            })
        });
        let mut is_read = false;
        while !is_read {
            is_read = ended.recv_timeout(PROGRESS_INTERVAL) != Err(RecvTimeoutError::Timeout);
            progress(done.iter().map(|bytes| bytes.load(Relaxed)).sum());
        }
        threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    Ok(host?.with_gpu_side_of(rest?))
}

fn read(
    paths: &[PathBuf],
    is_wanted: impl Fn(Layout) -> bool,
    progress: Progress<'_>,
) -> Result<Store, Error> {
    let mut reader = tables::Reader::new(Store::new(&paths[0]));
    let mut wanted = Vec::new();
    for path in paths {
        if is_wanted(take_header(&mut Input::text(path, &|_| {})?)?.layout) {
            wanted.push(path.clone());
        }
    }
    for_each_file(&wanted, progress, |path, progress| {
        let mut input = Input::text(path, progress)?;
        let header = take_header(&mut input)?;
        let cut = rows::for_each_row(&mut input, &header, |row| reader.take(header.layout, row))?;
        reader.store.warnings.extend(cut);
        reader.end_table(path);
        Ok(())
    })?;
    Ok(reader.store)
}

fn take_header(input: &mut Input<'_>) -> Result<Header, Error> {
    input.extend()?;
    input.accept_carriage_returns();
    let header = Header::find(input.window())
        .ok_or_else(|| Error::file(input.path, "no line has rocprofv3's column names"))?;
    if let Some(column) = header.missing {
        let cause = format!("the header lacks the column {}", column.name());
        return Err(Error::line(input.path, input.line_at(header.end - 1), cause));
    }
    input.consume(header.end);
    Ok(header)
}

/// The process of the table's first row, if it has a column for that.
pub(crate) fn first_pid(head: &[u8], header: &Header) -> Option<u32> {
    let row = head[header.end..].split(|byte| *byte == b'\n').next()?;
    let from_right = header.width - 1 - header.place(Column::Process)?;
    let mut fields = row.split(|byte| *byte == header.separator);
    let field = if header.place(Column::Process) < header.free_text() {
        fields.nth(header.place(Column::Process)?)
    } else {
        fields.nth_back(from_right)
    };
    str::from_utf8(rows::unquoted(field?)).ok()?.parse().ok()
}

/// The part of a table's file name that the tables of its run share.
pub(crate) fn prefix(path: &Path) -> Option<&str> {
    const ENDINGS: [&str; 9] = [
        "_api_trace",
        "kernel_trace",
        "memory_copy_trace",
        "memory_allocation_trace",
        "scratch_memory_trace",
        "counter_collection",
        "pc_sampling_host_trap",
        "pc_sampling_stochastic",
        "agent_info",
    ];
    let name = path.file_name()?.to_str()?;
    let (stem, _) = (name.strip_suffix(".gz").unwrap_or(name).rsplit_once('.'))
        .filter(|(_, extension)| extension.eq_ignore_ascii_case("csv"))?;
    let (ending, rest) = ENDINGS.iter().find_map(|end| Some((*end, stem.strip_suffix(end)?)))?;
    // An API's name precedes its ending.
    Some(if ending == ENDINGS[0] { rest.trim_end_matches(|letter| letter != '_') } else { rest })
}
