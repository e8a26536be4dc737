//! Joins traces without decoding their events. Only the few uncompressed packets are changed: clock
//! snapshots, to align hosts, and process and thread ids, to keep equal ones apart.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use roctap_protos::marker::Kind;
use roctap_protos::{BOOTTIME, FORMAT, Frames, Marker, ReadError, TracePacket};

use crate::Pids;
use crate::wire::{self, field};

/// How a packet starts that holds nothing but compressed ones.
const COMPRESSED: [u8; 2] = [0x92, 0x03];

/// Why traces could not be merged.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// An input cannot be read.
    #[error("{}: {cause}", path.display())]
    Input {
        /// The input.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The output cannot be written.
    #[error("cannot write the merged trace: {0}")]
    Output(#[from] io::Error),
}

/// What was merged.
#[derive(Debug, Default)]
pub struct MergeReport {
    /// The processes in the result.
    pub processes: usize,
    /// What was cut, repeated or could not be aligned, each naming its file.
    pub warnings: Vec<String>,
}

/// One segment of one process, somewhere in a file.
struct Part<'a> {
    path: &'a Path,
    bytes: std::ops::Range<u64>,
    begin: Marker,
    /// Whether it ends in a marker.
    whole: bool,
}

#[derive(Default)]
struct Survey<'a> {
    parts: Vec<Part<'a>>,
    /// Each process's pid and thread ids.
    ids: HashMap<u64, HashSet<u32>>,
    warnings: Vec<String>,
}

fn bad_input(path: &Path, cause: impl ToString) -> MergeError {
    MergeError::Input { path: path.to_owned(), cause: cause.to_string() }
}

fn open_at(path: &Path, offset: u64) -> Result<BufReader<File>, MergeError> {
    let open = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(BufReader::new(file))
    };
    open().map_err(|error: io::Error| bad_input(path, error))
}

/// The ids in a packet that describes a process or thread.
fn ids_in(packet: &mut TracePacket) -> impl Iterator<Item = &mut i32> {
    let (process, thread) = packet
        .track_descriptor
        .as_mut()
        .map_or((None, None), |track| (track.process.as_mut(), track.thread.as_mut()));
    let of_thread = thread.into_iter().flat_map(|thread| [&mut thread.pid, &mut thread.tid]);
    process.map(|process| &mut process.pid).into_iter().chain(of_thread).flatten()
}

impl<'a> Survey<'a> {
    fn add_file(&mut self, path: &'a Path) -> Result<(), MergeError> {
        let mut frames = Frames::new(open_at(path, 0)?);
        let first = self.parts.len();
        let problem = self.add_parts(path, &mut frames).err();
        match (problem, self.parts[first..].iter().all(|part| part.whole)) {
            (Some(Ok(ReadError::Torn(at))), _) => self
                .warnings
                .push(format!("{}: cut off at byte {at}; all before it is kept", path.display())),
            (Some(Ok(error)), _) => return Err(bad_input(path, error)),
            (Some(Err(cause)), _) => return Err(bad_input(path, cause)),
            (None, _) if frames.offset() == 0 => {
                self.warnings.push(format!("{}: is empty", path.display()))
            }
            (None, false) => self.warnings.push(format!(
                "{}: has no end marker; its process was killed or is still running",
                path.display()
            )),
            (None, true) => {}
        }
        Ok(())
    }

    fn add_parts(
        &mut self,
        path: &'a Path,
        frames: &mut Frames<impl BufRead>,
    ) -> Result<(), Result<ReadError, &'static str>> {
        let first = self.parts.len();
        loop {
            let start = frames.offset();
            let Some(frame) = frames.next_frame().map_err(Ok)? else { return Ok(()) };
            let mut packet = if frame.starts_with(&COMPRESSED) {
                TracePacket::default()
            } else {
                frames.decode().map_err(Ok)?
            };
            let marker = packet.marker();
            if marker.as_ref().is_some_and(|marker| marker.roctap_format > FORMAT) {
                return Err(Err("written by a newer roctap"));
            }
            if let Some(begin) = marker.clone().filter(|marker| marker.kind() == Kind::Begin) {
                self.parts.push(Part { path, bytes: start..start, begin, whole: false });
            }
            let part = self.parts[first..].last_mut().ok_or(Err(
                "not a trace of roctap's; `roctap convert` turns other recordings into one",
            ))?;
            part.bytes.end = frames.offset();
            part.whole =
                marker.is_some_and(|marker| matches!(marker.kind(), Kind::SegmentEnd | Kind::End));
            self.ids
                .entry(part.begin.process)
                .or_default()
                .extend(ids_in(&mut packet).map(|id| *id as u32));
        }
    }
}

/// Copies a part, adding `shift` to its times and `id_offset` to its ids.
fn copy_part(
    part: &Part<'_>,
    follows_previous: bool,
    shift: i64,
    id_offset: u32,
    out: &mut impl Write,
) -> Result<(), MergeError> {
    let mut frames = Frames::new(open_at(part.path, part.bytes.start)?);
    let (mut buffer, mut skip_compressed) = (Vec::new(), false);
    while frames.offset() < part.bytes.end - part.bytes.start {
        let frame = frames
            .next_frame()
            .map_err(|error| bad_input(part.path, error))?
            .ok_or_else(|| bad_input(part.path, "shrank during the merge"))?;
        buffer.clear();
        if frame.starts_with(&COMPRESSED) {
            if !std::mem::take(&mut skip_compressed) {
                wire::bytes(&mut buffer, field::PACKET, frame);
            }
        } else {
            let mut packet = frames.decode().map_err(|error| bad_input(part.path, error))?;
            if let Some(mut marker) = packet.marker() {
                skip_compressed = follows_previous && marker.kind() == Kind::CarriedOver;
                if skip_compressed {
                    continue;
                }
                // The result has one clock, and can be merged again.
                if shift != 0 {
                    (marker.boot_epoch, marker.boot_id) =
                        (marker.boot_epoch.map(|epoch| epoch.wrapping_sub(shift)), None);
                }
                packet = marker.into();
            }
            ids_in(&mut packet).for_each(|id| *id = id.wrapping_add_unsigned(id_offset));
            let clocks = packet.clock_snapshot.iter_mut().flat_map(|snapshot| &mut snapshot.clocks);
            for boot in clocks.filter(|clock| clock.clock_id() == BOOTTIME) {
                boot.timestamp = Some(boot.timestamp().saturating_add_signed(shift));
            }
            packet.append_to(&mut buffer);
        }
        out.write_all(&buffer)?;
    }
    Ok(())
}

/// Writes the traces at `paths` as one. Times are those of the host that booted first.
pub fn merge(paths: &[PathBuf], out: &mut impl Write) -> Result<MergeReport, MergeError> {
    let mut survey = Survey::default();
    paths.iter().try_for_each(|path| survey.add_file(path))?;
    let Survey { mut parts, ids, mut warnings } = survey;
    // Of two copies of a segment the longer comes first, and is kept.
    parts.sort_by_key(|part| {
        (
            part.begin.rank,
            part.begin.process,
            part.begin.segment,
            std::cmp::Reverse(part.bytes.end - part.bytes.start),
        )
    });
    parts.dedup_by(|again, first| {
        let same = (again.begin.process, again.begin.segment)
            == (first.begin.process, first.begin.segment);
        warnings.extend(same.then(|| {
            format!("{}: repeats {}; it is taken once", again.path.display(), first.path.display())
        }));
        same
    });

    // Processes of one boot share a clock exactly, whatever the wall clock did between them.
    let mut boot_epochs: HashMap<&str, i64> = HashMap::default();
    let processes: Vec<&[Part<'_>]> =
        parts.chunk_by(|a, b| a.begin.process == b.begin.process).collect();
    let mut epochs: Vec<Option<i64>> = Vec::new();
    for first in processes.iter().map(|segments| &segments[0]) {
        let shared = first
            .begin
            .boot_id
            .as_deref()
            .zip(first.begin.boot_epoch)
            .map(|(boot, epoch)| *boot_epochs.entry(boot).or_insert(epoch));
        epochs.push(shared.or(first.begin.boot_epoch));
    }
    let earliest = epochs.iter().flatten().min().copied();

    let mut pids = Pids::default();
    for (segments, epoch) in processes.iter().zip(&epochs) {
        if epoch.is_none() && earliest.is_some() {
            warnings.push(format!(
                "{}: has no wall-clock time, so it is not aligned with the others",
                segments[0].path.display()
            ));
        }
        let shift = epoch.zip(earliest).map_or(0, |(epoch, earliest)| epoch.wrapping_sub(earliest));
        let id_offset = pids.claim(
            &ids.get(&segments[0].begin.process).into_iter().flatten().copied().collect::<Vec<_>>(),
        );
        let mut previous: Option<&Part<'_>> = None;
        for part in *segments {
            let follows_previous =
                previous.is_some_and(|previous| previous.begin.segment + 1 == part.begin.segment);
            copy_part(part, follows_previous, shift, id_offset, out)?;
            previous = Some(part);
        }
    }
    Ok(MergeReport { processes: processes.len(), warnings })
}
