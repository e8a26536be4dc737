//! Perfetto traces, as roctap and rocprofv3 write them. `docs/trace-layout.md` describes roctap's.

mod process;
mod sequence;
mod slices;
mod waves;

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use process::Reader;
use roctap_protos::marker::Kind;
use roctap_protos::{FORMAT, Packets, ReadError, TracePacket};

use crate::input::{Input, Progress, cut_off, for_each_file};
use crate::{Error, Loaded};

/// rocprofv3's traces begin with a few packets about the tracing session.
const MOST_OPENING_PACKETS: usize = 64;

/// Who wrote a trace.
pub(crate) enum Writer {
    /// With the process and the segment that the file begins with.
    Roctap {
        part: (u64, u32),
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
        return Some(Writer::Roctap { part: (marker.process, marker.segment) });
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
    Ok(traces.loaded)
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
