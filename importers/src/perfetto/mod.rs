//! Perfetto traces, as roctap and rocprofv3 write them. `docs/trace-layout.md` describes roctap's.

mod process;
mod sequence;
mod slices;
mod waves;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use process::Reader;
use roctap_protos::marker::Kind;
use roctap_protos::{FORMAT, Packets, ReadError, TracePacket};
use roctap_timeline::Process;

use crate::input::{Input, Progress, cut_off, for_each_file};
use crate::{Error, Loaded};

/// rocprofv3's traces begin with a few packets about the tracing session.
const MOST_OPENING_PACKETS: usize = 64;

/// Who wrote a trace.
pub(crate) enum Writer {
    /// With the process and the segment that the file begins with.
    Roctap {
        part: (u64, u32),
        pid: u32,
    },
    Other {
        pid: Option<u32>,
    },
}

pub(crate) fn recognise(head: &[u8]) -> Option<Writer> {
    let mut packets = Packets::new(head);
    let packets = std::iter::from_fn(|| packets.next_packet().ok().flatten());
    let packets: Vec<TracePacket> = packets.take(MOST_OPENING_PACKETS).collect();
    if let Some(marker) = packets.first()?.marker() {
        return Some(Writer::Roctap { part: (marker.process, marker.segment), pid: marker.pid() });
    }
    let pid =
        packets.iter().find_map(|packet| packet.track_descriptor.as_ref()?.process.as_ref()?.pid);
    let is_trace = packets
        .iter()
        .any(|packet| packet.clock_snapshot.is_some() || packet.track_descriptor.is_some());
    is_trace.then_some(Writer::Other { pid: pid.map(i32::cast_unsigned) })
}

/// Reads traces that are in the order of their processes and segments.
pub(crate) fn load(paths: &[PathBuf], progress: Progress<'_>) -> Result<Vec<Loaded>, Error> {
    let mut traces = Traces::default();
    for_each_file(paths, progress, |path, progress| traces.read(path, progress))?;
    let last = traces.current.unwrap_or_else(|| Reader::new(&paths[0], None));
    traces.loaded.push(Loaded::new(last.finish())?);
    Ok(without_copies(traces.loaded))
}

/// A trace that `convert` made of another has a new id, but begins at the same nanosecond. Of such
/// copies the fullest stays, which is the one with the decoded thread traces.
fn without_copies(all: Vec<Loaded>) -> Vec<Loaded> {
    let (mut kept, mut places) = (Vec::<Loaded>::new(), HashMap::default());
    for loaded in all {
        let Process { host, boot_id, pid, rank, .. } = loaded.process().clone();
        let who = (host, boot_id, pid, rank.map(|rank| rank.index));
        let place =
            loaded.span().map(|span| *places.entry((who, span.start)).or_insert(kept.len()));
        match place.and_then(|place| kept.get_mut(place)) {
            Some(copy) if copy.summary().events < loaded.summary().events => *copy = loaded,
            Some(_) => {}
            None => kept.push(loaded),
        }
    }
    kept
}

#[derive(Default)]
struct Traces {
    loaded: Vec<Loaded>,
    current: Option<Reader>,
    /// A merged trace repeats the segments that it was made of.
    parts: HashSet<(u64, u32)>,
}

impl Traces {
    fn read(&mut self, path: &Path, progress: Progress<'_>) -> Result<(), Error> {
        let mut packets = Packets::new(Input::binary(path, progress)?.into_reader());
        let mut repeated = false;
        loop {
            let packet = match packets.next_packet() {
                Ok(Some(packet)) => packet,
                Ok(None) => return Ok(()),
                Err(ReadError::Torn(at)) => {
                    let reader = self.current.get_or_insert_with(|| Reader::new(path, None));
                    reader.cut_off(cut_off(path, format_args!("at byte {at}")));
                    return Ok(());
                }
                Err(error) => return Err(Error::file(path, error)),
            };
            if let Some(begin) = packet.marker().filter(|marker| marker.kind() == Kind::Begin) {
                if begin.roctap_format > FORMAT {
                    return Err(Error::file(path, "written by a newer roctap"));
                }
                repeated = !self.parts.insert((begin.process, begin.segment));
                if repeated {
                    continue;
                }
                if let Some(done) = self.current.take_if(|reader| !reader.goes_on_in(&begin)) {
                    self.loaded.push(Loaded::new(done.finish())?);
                }
                self.current
                    .get_or_insert_with(|| Reader::new(path, Some(&begin)))
                    .begin_segment(path, &begin);
            } else if !repeated {
                self.current.get_or_insert_with(|| Reader::new(path, None)).packet(&packet);
            }
        }
    }
}
