//! The `events.bin` of a HIP Record & Replay archive. A call has one time, taken as it returned.
//!
//! The archive's blobs and a kernel's arguments are the program's data, and are never looked at.

mod names;

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use roctap_timeline::{Category, Dim3, Value, demangle};

use crate::input::{Input, Progress, cut_off};
use crate::store::{Function, HostRow, Role, Store, Table};
use crate::{Error, Loaded};

pub(crate) const FILE_NAME: &str = "events.bin";
pub(crate) const MAGIC: &[u8] = b"EHRR";
const VERSION: u16 = 8;
const TRAILER_ID: u16 = 0xffff;
const TRAILER_MAGIC: &[u8] = b"HEOF";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct FileHeader {
    magic: [u8; 4],
    version: u16,
    _flags: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct EventHeader {
    function: u16,
    _sequence: u64,
    time: u64,
    thread: u64,
    /// With this header.
    bytes: u32,
    _reserved: u16,
}

/// What follows the kernel's name in a launch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Shape {
    _code_object: [u64; 2],
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// The process whose `pid-*` folder holds the file.
pub(crate) fn pid(path: &Path) -> Option<u32> {
    let path = std::path::absolute(path).ok()?;
    path.parent()?.file_name()?.to_str()?.strip_prefix("pid-")?.parse().ok()
}

pub(crate) fn load(path: &Path, progress: Progress<'_>) -> Result<Loaded, Error> {
    let mut input = Input::binary(path, progress)?;
    let mut reader = Reader { store: Store::new(path), ..Reader::default() };
    reader.store.setting.process.pid = pid(path).unwrap_or(0);
    let warning = reader.read(&mut input)?;
    let Reader { mut store, functions, ids, .. } = reader;
    store.warnings.extend(warning);
    store.tables.functions.extend(ids.iter().map(|&id| {
        let name = functions.name(id).map_or_else(|| format!("HIP call {id}"), str::to_owned);
        Function::new(Role::Call(Category::HipApi), &name)
    }));
    Loaded::new(store)
}

#[derive(Default)]
struct Reader {
    store: Store,
    functions: names::Functions,
    ids: Table<u16>,
    /// The addresses of streams; a stream's number is its index plus 1.
    streams: Table<u64>,
    kernels: foldhash::HashMap<Box<str>, String>,
}

impl Reader {
    /// Returns what is missing, if anything is.
    fn read(&mut self, input: &mut Input<'_>) -> Result<Option<String>, Error> {
        let path = input.path;
        input.extend()?;
        if !input.window().starts_with(&MAGIC[..MAGIC.len().min(input.window().len())]) {
            return Err(Error::file(
                path,
                "not the events of an HRR archive: the magic number is wrong",
            ));
        }
        let Some(FileHeader { version, .. }) = take(&mut input.window()) else {
            return Ok(Some(cut_off(path, "in its header")));
        };
        if version != VERSION {
            return Err(Error::file(
                path,
                format!("HRR format version {version}; roctap reads version {VERSION}"),
            ));
        }
        input.consume(size_of::<FileHeader>());
        for events in 0_u64.. {
            let torn = |part| {
                Ok(Some(cut_off(path, format_args!("in the {part} of event {}", events + 1))))
            };
            if !input.fill(size_of::<EventHeader>())? {
                return if input.window().is_empty() { break } else { torn("header") };
            }
            let header: EventHeader =
                bytemuck::pod_read_unaligned(&input.window()[..size_of::<EventHeader>()]);
            let bytes = header.bytes as usize;
            // A file system can leave zeros where a crash kept it from writing.
            if bytes < size_of::<EventHeader>() {
                return torn("header");
            }
            if !input.fill(bytes)? {
                return torn("payload");
            }
            let mut payload = &input.window()[size_of::<EventHeader>()..bytes];
            if header.function == TRAILER_ID && payload.ends_with(TRAILER_MAGIC) {
                let counted: u64 = take(&mut payload).unwrap_or(events);
                let differs = || {
                    format!(
                        "{}: the trailer counts {counted} events, but there are {events}",
                        path.display()
                    )
                };
                return Ok((counted != events).then(differs));
            }
            self.call(header, payload);
            input.consume(bytes);
        }
        let cause = "it has no trailer, so the process died or the capture dropped events";
        Ok(Some(format!("{}: {cause}; every event in it is kept", path.display())))
    }

    fn call(&mut self, EventHeader { function, time, thread, .. }: EventHeader, payload: &[u8]) {
        self.functions.see(function, payload.len());
        let launches = |name: &str| {
            name.contains("Launch") && (name.contains("Kernel") || name.ends_with("ByPtr"))
        };
        if self.functions.name(function).is_some_and(launches) {
            self.launch(payload);
        }
        let (details, function) = (self.store.details.end_arguments(), self.ids.index_of(function));
        self.store.add_host(HostRow {
            start: time,
            end: time,
            correlation: 0,
            details,
            thread: thread as u32,
            function,
        });
    }

    /// Adds a launch's arguments. Some launch functions store their plain parameters, which give none.
    fn launch(&mut self, mut payload: &[u8]) -> Option<()> {
        let stream: u64 = take(&mut payload)?;
        let length: u16 = take(&mut payload)?;
        let symbol = str::from_utf8(payload.split_off(..length.into())?).ok()?;
        let Shape { grid, block, shared_bytes, .. } = take(&mut payload)?;
        if symbol.is_empty() || symbol.contains(char::is_control) {
            return None;
        }
        if !self.kernels.contains_key(symbol) {
            self.kernels.insert(symbol.into(), demangle(symbol));
        }
        let details = &mut self.store.details;
        details.stream(if stream == 0 { 0 } else { u64::from(self.streams.index_of(stream)) + 1 });
        details.text_argument("kernel", &self.kernels[symbol]);
        details.text_argument("grid", &Dim3(grid).to_string());
        details.text_argument("block", &Dim3(block).to_string());
        details.argument("shared_bytes", &Value::Unsigned(shared_bytes.into()));
        details.argument("stream_handle", &Value::Pointer(stream));
        Some(())
    }
}
