//! Joins traces without decoding their events. Only the few uncompressed packets are changed: clock
//! snapshots, to align hosts, and process and thread ids, to keep equal ones apart. PC samples name
//! their process, and so follow a changed id.

mod copies;
mod survey;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use roctap_protos::marker::Kind;
use roctap_protos::{BOOTTIME, Skimmed, TracePacket};

use crate::Pids;
use crate::deflate::Deflater;
use survey::{Part, Survey};

const SHRUNK: &str = "it became shorter while it was read";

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

fn bad_input(path: &Path, cause: impl ToString) -> MergeError {
    MergeError::Input { path: path.to_owned(), cause: cause.to_string() }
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

/// What is changed in all segments of a process.
struct Changes<'a> {
    /// Added to its times.
    shift: i64,
    /// The boot whose clock they are then on.
    boot_id: Option<&'a str>,
    /// Added to its ids.
    id_offset: u32,
}

impl Changes<'_> {
    fn apply(&self, mut packet: TracePacket) -> TracePacket {
        if let Some(mut begin) = packet.marker().filter(|marker| marker.kind() == Kind::Begin) {
            begin.boot_id = self.boot_id.map(Into::into);
            return begin.into();
        }
        ids_in(&mut packet).for_each(|id| *id = id.wrapping_add_unsigned(self.id_offset));
        let of_sample = packet.perf_sample.iter_mut().flat_map(|it| [&mut it.pid, &mut it.tid]);
        of_sample.flatten().for_each(|id| *id = id.wrapping_add(self.id_offset));
        let clocks = packet.clock_snapshot.iter_mut().flat_map(|snapshot| &mut snapshot.clocks);
        for boot in clocks.filter(|clock| clock.clock_id() == BOOTTIME) {
            boot.timestamp = Some(boot.timestamp().saturating_add_signed(self.shift));
        }
        packet
    }

    /// Appends the compressed packet at `bytes`, with the packets inside it changed.
    fn apply_inside(
        &self,
        path: &Path,
        bytes: Range<u64>,
        out: &mut Vec<u8>,
    ) -> Result<(), MergeError> {
        let (mut packets, mut changed) = (survey::packets_in(path, bytes)?, Vec::new());
        while let Some(packet) = packets.next_packet().map_err(|error| bad_input(path, error))? {
            self.apply(packet).append_to(&mut changed);
        }
        Deflater::new().append(&changed, out);
        Ok(())
    }

    /// `continues` says that the whole segment before has been copied.
    fn copy(
        &self,
        &Part { path, ref bytes, .. }: &Part<'_>,
        continues: bool,
        out: &mut impl Write,
    ) -> Result<(), MergeError> {
        let mut frames = survey::frames_at(path, bytes.start)?;
        let mut file = survey::open_at(path, bytes.start)?;
        let (mut changed, mut announced) = (Vec::new(), None);
        // What has been passed and is still to be copied as it is.
        let mut kept = bytes.start..bytes.start;
        while kept.end < bytes.end {
            let skimmed = frames.skim().map_err(|error| bad_input(path, error))?;
            let frame = kept.end..bytes.start + frames.offset();
            changed.clear();
            match skimmed.ok_or_else(|| bad_input(path, SHRUNK))? {
                Skimmed::Plain(packet) => {
                    announced = packet.marker().map(|marker| marker.kind()).or(announced);
                    if !(continues && announced == Some(Kind::CarriedOver)) {
                        self.apply(*packet).append_to(&mut changed);
                    }
                }
                Skimmed::Compressed => match announced.take() {
                    Some(Kind::CarriedOver) if continues => {}
                    Some(Kind::Samples) if self.id_offset != 0 => {
                        self.apply_inside(path, frame.clone(), &mut changed)?;
                    }
                    _ => {
                        kept.end = frame.end;
                        continue;
                    }
                },
            }
            copy_bytes(&mut file, path, std::mem::replace(&mut kept, frame.end..frame.end), out)?;
            out.write_all(&changed)?;
        }
        copy_bytes(&mut file, path, kept, out)
    }
}

/// If `out` is a file, the kernel does it.
fn copy_bytes(
    file: &mut File,
    path: &Path,
    bytes: Range<u64>,
    out: &mut impl Write,
) -> Result<(), MergeError> {
    if bytes.is_empty() {
        return Ok(());
    }
    file.seek(SeekFrom::Start(bytes.start)).map_err(|error| bad_input(path, error))?;
    let length = bytes.end - bytes.start;
    if io::copy(&mut file.take(length), out)? < length {
        return Err(bad_input(path, SHRUNK));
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

    let mut processes: Vec<&[Part<'_>]> =
        parts.chunk_by(|a, b| a.begin.process == b.begin.process).collect();
    copies::keep_one_of_each(&mut processes, &mut warnings);

    // Processes of one boot share a clock exactly, whatever the wall clock did between them.
    let mut boot_epochs: HashMap<&str, i64> = HashMap::default();
    let epochs: Vec<Option<i64>> = (processes.iter())
        .map(|segments| {
            let own = segments.iter().find_map(|part| part.boot_epoch);
            let Some(boot) = segments[0].begin.boot_id.as_deref() else { return own };
            own.map(|own| *boot_epochs.entry(boot).or_insert(own))
        })
        .collect();
    let boots = processes.iter().map(|segments| segments[0].begin.boot_id.as_deref());
    let earliest =
        epochs.iter().zip(boots).filter_map(|(epoch, boot)| Some(((*epoch)?, boot))).min();

    let mut pids = Pids::default();
    for (segments, epoch) in processes.iter().zip(&epochs) {
        let first = &segments[0];
        let (shift, boot_id) = match (epoch, earliest) {
            (Some(epoch), Some((earliest, boot_id))) => (epoch.wrapping_sub(earliest), boot_id),
            _ => (0, first.begin.boot_id.as_deref()),
        };
        if epoch.is_none() && earliest.is_some() {
            let path = first.path.display();
            warnings.push(format!(
                "{path}: has no wall-clock time, so it is not aligned with the others"
            ));
        }
        let own_ids: Vec<u32> = ids[&first.begin.process].iter().copied().collect();
        let changes = Changes { shift, boot_id, id_offset: pids.claim(&own_ids) };
        changes.copy(first, false, out)?;
        for [previous, part] in segments.array_windows() {
            let follows = previous.begin.segment.checked_add(1) == Some(part.begin.segment);
            if !follows {
                warnings.push(format!("{}: the segment before it is missing", part.path.display()));
            }
            changes.copy(part, follows && previous.is_whole(), out)?;
        }
    }
    Ok(MergeReport { processes: processes.len(), warnings })
}
