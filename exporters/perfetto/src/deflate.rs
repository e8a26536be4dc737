//! Compresses chunks, on the caller's thread or on threads of their own.

use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

use flate2::{Compress, Compression, FlushCompress, Status};

use crate::Chunk;
use crate::wire::{self, field};

/// The fastest level that fits its codes to the data.
const LEVEL: u32 = 2;
/// Twice as fast and a third larger.
const HURRIED_LEVEL: u32 = 1;

/// Whole packets, of which some stretches are still to be compressed.
#[derive(Default)]
pub(crate) struct RawChunk {
    pub(crate) bytes: Vec<u8>,
    to_compress: Vec<Range<usize>>,
    pub(crate) events: u64,
    /// Whether it has samples or instructions, which come by the million.
    pub(crate) is_hurried: bool,
}

impl RawChunk {
    /// Moves `parts` to the end, as one stretch to compress.
    pub(crate) fn append_to_compress<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a mut Vec<u8>>,
    ) {
        let start = self.bytes.len();
        parts.into_iter().for_each(|part| self.bytes.append(part));
        self.to_compress
            .extend(Some(start..self.bytes.len()).filter(|stretch| !stretch.is_empty()));
    }
}

pub(crate) struct Deflater {
    usual: Compress,
    hurried: Option<Compress>,
}

fn zlib(level: u32) -> Compress {
    Compress::new(Compression::new(level), true)
}

fn append(compress: &mut Compress, packets: &[u8], out: &mut Vec<u8>) {
    let packet = wire::open(out, field::PACKET);
    let compressed = wire::open(out, field::COMPRESSED_PACKETS);
    out.reserve(packets.len() + packets.len() / 8 + 64);
    compress.reset();
    let status = compress.compress_vec(packets, out, FlushCompress::Finish);
    assert!(matches!(status, Ok(Status::StreamEnd)), "deflate fits in what was reserved");
    wire::close(out, compressed);
    wire::close(out, packet);
}

impl Deflater {
    pub(crate) fn new() -> Self {
        Self { usual: zlib(LEVEL), hurried: None }
    }

    /// Appends one packet that holds `packets`.
    pub(crate) fn append(&mut self, packets: &[u8], out: &mut Vec<u8>) {
        append(&mut self.usual, packets, out);
    }

    pub(crate) fn pack(&mut self, raw: &RawChunk) -> Chunk {
        let compress = if raw.is_hurried {
            self.hurried.get_or_insert_with(|| zlib(HURRIED_LEVEL))
        } else {
            &mut self.usual
        };
        let (mut bytes, mut done) = (Vec::new(), 0);
        for stretch in &raw.to_compress {
            bytes.extend_from_slice(&raw.bytes[done..stretch.start]);
            append(compress, &raw.bytes[stretch.clone()], &mut bytes);
            done = stretch.end;
        }
        bytes.extend_from_slice(&raw.bytes[done..]);
        // The destination bounds its queue by length, not by capacity.
        bytes.shrink_to_fit();
        Chunk { bytes, events: raw.events }
    }
}

/// Threads that compress chunks in turn, and so return them in order.
pub(crate) struct DeflateThreads {
    threads: Vec<(Sender<RawChunk>, Receiver<Chunk>)>,
    sent: usize,
    received: usize,
}

impl DeflateThreads {
    /// More than this many would wait for the one that encodes.
    const MOST: usize = 3;

    /// `None` if the system has no thread to give.
    pub(crate) fn start() -> Option<Self> {
        let start = |_| {
            let ((raw, to_pack), (done, packed)) = (channel(), channel());
            let work = move || {
                let mut deflater = Deflater::new();
                to_pack.iter().try_for_each(|raw| done.send(deflater.pack(&raw)))
            };
            std::thread::Builder::new().name("roctap-deflate".into()).spawn(work).ok()?;
            Some((raw, packed))
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = (0..cores.min(Self::MOST)).map(start).collect::<Option<_>>()?;
        Some(Self { threads, sent: 0, received: 0 })
    }

    pub(crate) fn send(&mut self, raw: RawChunk) {
        let (thread, _) = &self.threads[self.sent % self.threads.len()];
        thread.send(raw).expect("the thread runs while it is held");
        self.sent += 1;
    }

    /// Waits for the oldest chunk, if more than `backlog` are under way.
    pub(crate) fn receive(&mut self, backlog: usize) -> Option<Chunk> {
        (self.sent - self.received > backlog).then(|| {
            let (_, thread) = &self.threads[self.received % self.threads.len()];
            self.received += 1;
            thread.recv().expect("the thread runs while it is held")
        })
    }
}
