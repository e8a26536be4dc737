//! rocprofv3's JSON, streamed. Its sections may come in any order, so names are looked up last.

mod records;
pub(crate) mod schema;
mod stream;

use std::path::Path;

use records::Reader;
use roctap_timeline::{AllocationOperation, Category};
use stream::{Stop, Stream};

use crate::input::{Input, Progress, cut_off};
use crate::{Error, Loaded};

const PROCESSES: &str = "rocprofiler-sdk-tool";

/// Whether a file begins as rocprofv3's output does, or as an excerpt of its samples.
pub(crate) fn recognise(head: &[u8]) -> bool {
    let keys = [PROCESSES, "pc_sample_host_trap", "pc_sample_stochastic", "record", "inst_index"];
    let Some(members) = head.trim_ascii_start().strip_prefix(b"{") else { return false };
    keys.iter().any(|key| members.trim_ascii_start().starts_with(format!("\"{key}\"").as_bytes()))
}

/// The id of the first process, if it is near the beginning.
pub(crate) fn first_pid(head: &[u8]) -> Option<u32> {
    const KEY: &[u8] = b"\"pid\":";
    let rest = head[memchr::memmem::find(head, KEY)? + KEY.len()..].trim_ascii_start();
    Some(atoi_simd::parse_prefix_pos::<u32, false>(rest).ok()?.0)
}

pub(crate) fn load(path: &Path, progress: Progress<'_>) -> Result<Vec<Loaded>, Error> {
    let mut stream = Stream { input: Input::text(path, progress)? };
    let mut loaded = Vec::new();
    // The last process stays open, for the warning if the file turns out to be cut off.
    let mut last: Option<Reader> = None;
    let mut document = |stream: &mut Stream<'_>| {
        stream.members(|stream, key| {
            if key != PROCESSES {
                return excerpt(stream, key, last.get_or_insert_with(|| Reader::new(path)));
            }
            stream.elements(|stream| {
                if let Some(done) = last.take() {
                    loaded.push(Loaded::new(done.finish()?)?);
                }
                let reader = last.insert(Reader::new(path));
                stream.members(|stream, key| section(stream, key, reader))
            })
        })
    };
    // Files may have been concatenated.
    let cut = loop {
        match document(&mut stream).map(|()| stream.peek()) {
            Ok(Ok(_)) => {}
            Ok(Err(Stop::CutOff)) => break stream.input.is_torn(),
            Err(Stop::CutOff) => break true,
            Ok(Err(Stop::Failed(error))) | Err(Stop::Failed(error)) => return Err(error),
        }
    };
    let mut store = last.unwrap_or_else(|| Reader::new(path)).finish()?;
    if cut {
        store.warnings.push(cut_off(path, format_args!("after byte {}", stream.input.position())));
    }
    loaded.push(Loaded::new(store)?);
    Ok(loaded)
}

/// A member of a document that is only some samples, or one.
fn excerpt(stream: &mut Stream<'_>, key: &str, reader: &mut Reader) -> Result<(), Stop> {
    match key {
        "record" => stream.borrowed::<schema::Sample<'_>, _>(|sample| reader.sample(&sample, -1)),
        "pc_sample_host_trap" | "pc_sample_stochastic" => records(stream, key, reader),
        _ => stream.skip().map(drop),
    }
}

fn section(stream: &mut Stream<'_>, key: &str, reader: &mut Reader) -> Result<(), Stop> {
    match key {
        "metadata" => stream.value().map(|metadata| reader.metadata(metadata)),
        "agents" => stream.each(|agent| reader.agent(agent)),
        "counters" => stream.each(|counter: schema::CounterInfo| {
            reader.strings.counters.insert(counter.id.handle, counter.name);
        }),
        "kernel_symbols" => stream.elements(|stream| {
            stream.borrowed::<schema::Symbol<'_>, _>(|symbol| reader.symbol(&symbol))
        }),
        "strings" => stream.members(|stream, key| match key {
            "buffer_records" => stream.each(|kind| reader.strings.kinds.push(kind)),
            "marker_api" => stream.each(|message| reader.message(&message)),
            "pc_sample_instructions" => stream.each(|text| reader.strings.instructions.push(text)),
            "pc_sample_comments" => stream.each(|text| reader.strings.comments.push(text)),
            _ => stream.skip().map(drop),
        }),
        "buffer_records" | "callback_records" => {
            stream.members(|stream, key| records(stream, key, reader))
        }
        _ => stream.skip().map(drop),
    }
}

fn records(stream: &mut Stream<'_>, kind: &str, reader: &mut Reader) -> Result<(), Stop> {
    use AllocationOperation::*;
    // In the SDK's order, from 1.
    const MEMORY: &[AllocationOperation] = &[Allocate, VmemAllocate, Free, VmemFree];
    const SCRATCH: &[AllocationOperation] = &[ScratchAllocate, ScratchFree, ScratchReclaim];
    let api = Category::ALL.into_iter().find(|api| api.label() == kind && kind.ends_with("_api"));
    match (kind, api) {
        (_, Some(api)) => stream.elements(|stream| {
            stream.borrowed::<schema::Api<'_>, _>(|call| reader.call(api, &call))
        }),
        ("kernel_dispatch", _) => stream.each(|dispatch| reader.kernel(&dispatch)),
        ("memory_copy", _) => stream.each(|copy| reader.copy(&copy)),
        ("memory_allocation", _) => stream.each(|record| reader.allocation(MEMORY, record)),
        ("scratch_memory", _) => stream.each(|record| reader.allocation(SCRATCH, record)),
        ("counter_collection", _) => stream.each(|collection| reader.counters(collection)),
        ("pc_sample_host_trap" | "pc_sample_stochastic", _) => stream.elements(|stream| {
            stream.borrowed::<schema::Sampled<'_>, _>(|sampled| {
                reader.sample(&sampled.record, sampled.inst_index);
            })
        }),
        _ => stream.skip().map(|records| {
            if records > 0 {
                reader.store.leave_out(&format!("unknown kind {kind:?}"), records);
            }
        }),
    }
}
