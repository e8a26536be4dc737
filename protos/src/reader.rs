//! Reads a trace packet by packet, in flat memory.

use std::io::{self, BufRead, Cursor, Read};

use flate2::bufread::ZlibDecoder;
use prost::Message;

use crate::{PACKET_KEY, TracePacket};

/// Perfetto's own limit for a message. It also holds for what a packet inflates to.
const LARGEST_PACKET: u64 = 256 << 20;

/// Why the rest of a trace cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The input failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The bytes are not a packet.
    #[error("no valid Perfetto packet at byte {offset}: {cause}")]
    Malformed {
        /// Where the packet starts, or the compressed one that holds it.
        offset: u64,
        /// What is wrong.
        cause: String,
    },
}

/// Yields each packet's bytes as the file has them, compressed or not.
pub struct FrameReader<R> {
    input: R,
    frame: Vec<u8>,
    offset: u64,
    next_offset: u64,
    torn: bool,
}

impl<R: BufRead> FrameReader<R> {
    /// Reads from the start of a trace.
    pub fn new(input: R) -> Self {
        Self { input, frame: Vec::new(), offset: 0, next_offset: 0, torn: false }
    }

    /// The next whole packet, without its key and length.
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, ReadError> {
        self.offset = self.next_offset;
        match self.byte()? {
            None => return Ok(None),
            Some(PACKET_KEY) => self.torn = true,
            Some(_) => return Err(self.malformed("another field stands there")),
        }
        let mut length = 0;
        for shift in (0..).step_by(7) {
            let Some(byte) = self.byte()? else { return Ok(None) };
            length |= u64::from(byte & 0x7f) << shift;
            if length > LARGEST_PACKET || shift > 28 {
                return Err(self.malformed("it is longer than 256 MiB"));
            }
            if byte < 0x80 {
                break;
            }
        }
        self.frame.clear();
        let read = self.input.by_ref().take(length).read_to_end(&mut self.frame)? as u64;
        self.next_offset += read;
        self.torn = read < length;
        Ok((!self.torn).then_some(&self.frame))
    }

    /// Whether the input ended inside a packet.
    pub fn is_torn(&self) -> bool {
        self.torn
    }

    /// The error for the latest packet.
    pub fn malformed(&self, cause: impl ToString) -> ReadError {
        ReadError::Malformed { offset: self.offset, cause: cause.to_string() }
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.input.by_ref().bytes().next().transpose()?;
        self.next_offset += u64::from(byte.is_some());
        Ok(byte)
    }
}

/// The packets in a `compressed_packets` field, framed as in a file.
pub fn inflate(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut packets = Vec::new();
    ZlibDecoder::new(compressed).take(LARGEST_PACKET + 1).read_to_end(&mut packets)?;
    if packets.len() as u64 > LARGEST_PACKET {
        return Err(io::Error::other("it inflates to more than 256 MiB"));
    }
    Ok(packets)
}

/// Yields decoded packets, with those inside a compressed packet in its place.
pub struct PacketReader<R> {
    outer: FrameReader<R>,
    inner: FrameReader<Cursor<Vec<u8>>>,
}

impl<R: BufRead> PacketReader<R> {
    /// Reads from the start of a trace.
    pub fn new(input: R) -> Self {
        Self { outer: FrameReader::new(input), inner: FrameReader::new(Cursor::default()) }
    }

    /// The next whole packet.
    pub fn next_packet(&mut self) -> Result<Option<TracePacket>, ReadError> {
        loop {
            let inner = self.inner.next_frame().map_err(|error| self.outer.malformed(error))?;
            if let Some(frame) = inner {
                let packet = TracePacket::decode(frame);
                return packet.map(Some).map_err(|error| self.outer.malformed(error));
            }
            if self.inner.is_torn() {
                return Err(self.outer.malformed("its compressed packets are cut off"));
            }
            let Some(frame) = self.outer.next_frame()? else { return Ok(None) };
            let packet = TracePacket::decode(frame).map_err(|error| self.outer.malformed(error))?;
            if packet.zstd_compressed_packets.is_some() {
                return Err(self.outer.malformed("it is compressed with zstd, not deflate"));
            }
            let Some(compressed) = &packet.compressed_packets else { return Ok(Some(packet)) };
            let packets = inflate(compressed).map_err(|error| self.outer.malformed(error))?;
            self.inner = FrameReader::new(Cursor::new(packets));
        }
    }

    /// Whether the input ended inside a packet. A file cut between packets is known only by its
    /// missing [`EndMarker`](crate::EndMarker).
    pub fn is_torn(&self) -> bool {
        self.outer.is_torn()
    }
}
