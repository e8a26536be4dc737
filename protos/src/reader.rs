//! Reads a trace packet by packet, in bounded memory.

use std::io::{self, BufRead, Cursor, Read, Seek};

use prost::Message;

use crate::TracePacket;

/// Far above what Perfetto's own tools write, before or after inflating.
const LARGEST_PACKET: u64 = 64 << 20;
/// Field 1 of `Trace`, length-delimited.
const PACKET_TAG: u8 = 0x0a;
/// How a packet starts that holds nothing but compressed ones.
const COMPRESSED: [u8; 2] = [0x92, 0x03];

/// Why a trace cannot be read further. The offsets are those of the packet in the file.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file ends inside a packet. All packets before it were whole.
    #[error("cut off inside the packet at byte {0}")]
    Torn(u64),
    /// The bytes are not a packet.
    #[error("no valid Perfetto packet at byte {0}: {1}")]
    Malformed(u64, String),
    /// The system failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A trace's top-level packets, undecoded.
pub struct Frames<R> {
    source: R,
    frame: Vec<u8>,
    start: u64,
    offset: u64,
}

impl<R: BufRead> Frames<R> {
    /// Reads from the start of a trace.
    pub fn new(source: R) -> Self {
        Self { source, frame: Vec::new(), start: 0, offset: 0 }
    }

    /// The bytes read so far.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next packet's bytes, without their framing; `None` at a clean end.
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, ReadError> {
        let Some(length) = self.next_length()? else { return Ok(None) };
        self.read(length)?;
        Ok(Some(&self.frame))
    }

    fn next_length(&mut self) -> Result<Option<u64>, ReadError> {
        self.start = self.offset;
        self.frame.clear();
        match self.byte()? {
            None => return Ok(None),
            Some(PACKET_TAG) => {}
            // What a file system leaves where data had not been written when the machine went down.
            Some(0) if self.start > 0 => return Err(ReadError::Torn(self.start)),
            Some(_) => return Err(self.malformed("wrong tag")),
        }
        let mut length = 0;
        for shift in (0..).step_by(7) {
            let byte = self.byte()?.ok_or(ReadError::Torn(self.start))?;
            length |= u64::from(byte & 0x7f) << shift;
            if length > LARGEST_PACKET || shift > 56 {
                return Err(self.malformed("longer than 64 MiB"));
            }
            if byte < 0x80 {
                break;
            }
        }
        Ok(Some(length))
    }

    /// Appends to the frame. It grows by what is there, not by what a damaged length claims.
    fn read(&mut self, mut bytes: u64) -> Result<(), ReadError> {
        while bytes > 0 {
            let ready = self.source.fill_buf()?;
            let taken = ready.len().min(bytes as usize);
            if taken == 0 {
                return Err(ReadError::Torn(self.start));
            }
            self.frame.extend_from_slice(&ready[..taken]);
            self.source.consume(taken);
            (bytes, self.offset) = (bytes - taken as u64, self.offset + taken as u64);
        }
        Ok(())
    }

    /// Decodes the frame that was read last.
    pub fn decode(&self) -> Result<TracePacket, ReadError> {
        TracePacket::decode(self.frame.as_slice()).map_err(|error| self.malformed(error))
    }

    /// Whether the rest of the source is zeros, so that a malformed packet is its end.
    pub fn only_zeros_follow(&mut self) -> bool {
        let mut zeros = self.source.by_ref().bytes().map(|byte| matches!(byte, Ok(0)));
        zeros.next() == Some(true) && zeros.all(|zero| zero)
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.source.fill_buf()?.first().copied();
        self.source.consume(byte.is_some().into());
        self.offset += u64::from(byte.is_some());
        Ok(byte)
    }

    fn malformed(&self, cause: impl ToString) -> ReadError {
        ReadError::Malformed(self.start, cause.to_string())
    }
}

/// What [`Frames::skim`] found.
pub enum Skimmed {
    /// Compressed packets, of which only the length was checked.
    Compressed,
    /// Any other packet.
    Plain(Box<TracePacket>),
}

impl<R: BufRead + Seek> Frames<R> {
    /// Decodes the next packet, or seeks past it if it is compressed; `None` at a clean end.
    pub fn skim(&mut self) -> Result<Option<Skimmed>, ReadError> {
        let Some(length) = self.next_length()? else { return Ok(None) };
        let head = length.min(COMPRESSED.len() as u64);
        self.read(head)?;
        if self.frame == COMPRESSED && length > head {
            // The last byte is read, since seeking past the end of a torn file is no error.
            let skipped = length - head - 1;
            self.source.seek_relative(skipped as i64)?;
            self.offset += skipped;
            return self.read(1).map(|()| Some(Skimmed::Compressed));
        }
        self.read(length - head)?;
        Ok(Some(Skimmed::Plain(self.decode()?.into())))
    }
}

/// A trace's packets, with compressed ones inflated.
pub struct Packets<R> {
    outer: Frames<R>,
    inflated: Frames<Cursor<Vec<u8>>>,
}

impl<R: BufRead> Packets<R> {
    /// Reads from the start of a trace.
    pub fn new(source: R) -> Self {
        Self { outer: Frames::new(source), inflated: Frames::new(Cursor::default()) }
    }

    /// The bytes of the file read so far.
    pub fn offset(&self) -> u64 {
        self.outer.offset()
    }

    /// The next packet; `None` at a clean end.
    pub fn next_packet(&mut self) -> Result<Option<TracePacket>, ReadError> {
        loop {
            if self.inflated.next_frame().map_err(|error| self.outer.malformed(error))?.is_some() {
                return self
                    .inflated
                    .decode()
                    .map(Some)
                    .map_err(|error| self.outer.malformed(error));
            }
            if self.outer.next_frame()?.is_none() {
                return Ok(None);
            }
            let packet = self.outer.decode()?;
            let Some(compressed) = &packet.compressed_packets else { return Ok(Some(packet)) };
            let mut bytes = Vec::new();
            let inflater = flate2::bufread::ZlibDecoder::new(compressed.as_slice());
            inflater
                .take(LARGEST_PACKET)
                .read_to_end(&mut bytes)
                .map_err(|error| self.outer.malformed(error))?;
            self.inflated = Frames::new(Cursor::new(bytes));
        }
    }
}
