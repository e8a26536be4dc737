//! Finds the segments in the inputs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use roctap_protos::marker::Kind;
use roctap_protos::{
    BOOTTIME, FORMAT, Frames, Marker, Packets, REALTIME, ReadError, Skimmed, TracePacket,
};

use super::{MergeError, bad_input, ids_in};

/// One segment of one process, somewhere in a file.
pub(super) struct Part<'a> {
    pub(super) path: &'a Path,
    pub(super) bytes: Range<u64>,
    pub(super) begin: Marker,
    /// The marker that is its last packet, if one is.
    pub(super) ending: Option<Kind>,
    /// Unix time less boot time.
    pub(super) boot_epoch: Option<i64>,
    last_packet: u64,
}

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub(super) parts: Vec<Part<'a>>,
    /// Each process's pid and thread ids.
    pub(super) ids: HashMap<u64, HashSet<u32>>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn open_at(path: &Path, start: u64) -> Result<File, MergeError> {
    let open = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(start))?;
        Ok(file)
    };
    open().map_err(|error: io::Error| bad_input(path, error))
}

pub(super) fn frames_at(path: &Path, start: u64) -> Result<Frames<BufReader<File>>, MergeError> {
    Ok(Frames::new(BufReader::new(open_at(path, start)?)))
}

pub(super) fn packets_in(
    path: &Path,
    bytes: Range<u64>,
) -> Result<Packets<impl BufRead>, MergeError> {
    Ok(Packets::new(BufReader::new(open_at(path, bytes.start)?.take(bytes.end - bytes.start))))
}

fn boot_epoch(packet: &TracePacket) -> Option<i64> {
    let clocks = &packet.clock_snapshot.as_ref()?.clocks;
    let read = |id| clocks.iter().find(|clock| clock.clock_id() == id)?.timestamp;
    Some(read(REALTIME)?.wrapping_sub(read(BOOTTIME)?) as i64)
}

impl Part<'_> {
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.ending, Some(Kind::SegmentEnd | Kind::End))
    }

    /// Leaves out a last packet of the right length that does not inflate, as a machine that goes
    /// down leaves one. Perfetto would refuse the whole trace for it.
    fn drop_damaged_end(&mut self) -> Result<Option<u64>, MergeError> {
        let mut packets = packets_in(self.path, self.last_packet..self.bytes.end)?;
        let damaged = packets.next_packet().is_err();
        if damaged {
            self.bytes.end = self.last_packet;
        }
        Ok(damaged.then_some(self.last_packet))
    }
}

impl<'a> Survey<'a> {
    pub(super) fn add_file(&mut self, path: &'a Path) -> Result<(), MergeError> {
        let first = self.parts.len();
        let mut torn_at = self.add_parts(path)?;
        if let Some(last) = self.parts[first..].last_mut().filter(|part| !part.is_whole()) {
            torn_at = last.drop_damaged_end()?.or(torn_at);
        }
        let warning = match (torn_at, &self.parts[first..]) {
            (Some(at), _) => format!("cut off at byte {at}; all before it is kept"),
            (None, []) => "is empty".into(),
            (None, parts) if parts.iter().all(Part::is_whole) => return Ok(()),
            (None, _) => {
                "has no end marker; its process was killed, could not write, or is still running"
                    .into()
            }
        };
        self.warnings.push(format!("{}: {warning}", path.display()));
        Ok(())
    }

    /// Returns where the file is torn.
    fn add_parts(&mut self, path: &'a Path) -> Result<Option<u64>, MergeError> {
        let foreign = || {
            bad_input(path, "not a trace of roctap's; `roctap convert` turns recordings into one")
        };
        let (first, mut frames) = (self.parts.len(), frames_at(path, 0)?);
        loop {
            let start = frames.offset();
            let mut packet = match frames.skim() {
                Ok(None) => return Ok(None),
                Ok(Some(Skimmed::Compressed)) => TracePacket::default(),
                Ok(Some(Skimmed::Plain(packet))) => *packet,
                Err(ReadError::Torn(at)) => return Ok(Some(at)),
                Err(ReadError::Malformed(at, _)) if frames.only_zeros_follow() => {
                    return Ok(Some(at));
                }
                Err(ReadError::Malformed(0, _)) => return Err(foreign()),
                Err(error) => return Err(bad_input(path, error)),
            };
            let marker = packet.marker();
            if marker.as_ref().is_some_and(|marker| marker.roctap_format > FORMAT) {
                return Err(bad_input(path, "written by a newer roctap"));
            }
            if let Some(begin) = marker.clone().filter(|marker| marker.kind() == Kind::Begin) {
                self.parts.push(Part {
                    path,
                    bytes: start..start,
                    begin,
                    ending: None,
                    boot_epoch: None,
                    last_packet: start,
                });
            }
            let Some(part) = self.parts[first..].last_mut() else {
                return if frames.only_zeros_follow() { Ok(Some(0)) } else { Err(foreign()) };
            };
            (part.last_packet, part.bytes.end) = (start, frames.offset());
            part.boot_epoch = part.boot_epoch.or(boot_epoch(&packet));
            part.ending = marker.map(|marker| marker.kind());
            let ids = ids_in(&mut packet).map(|id| *id as u32);
            self.ids.entry(part.begin.process).or_default().extend(ids);
        }
    }
}
