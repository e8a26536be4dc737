//! Decodes the bytes of a dispatch with AMD's decoder and our code objects.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use roctap_timeline::{Name, Timestamp};

use super::library::{Functions, Receiver};
use super::{
    Capture, CaptureBuilder, DecoderNotFound, Gfx9Header, RecordedInstruction, RecordedWave, abi,
};
use crate::CodeObjects;

/// AMD's rocprof-trace-decoder.
#[derive(Clone)]
pub struct Decoder {
    functions: Functions,
    path: PathBuf,
}

/// Why a dispatch has no capture.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The decoder read nothing from any shader engine's bytes.
    #[error("not a thread trace that AMD's decoder can read")]
    Refused,
    /// A large capture is kept in a temporary file, which failed.
    #[error("cannot use a temporary file in {}: {}", std::env::temp_dir().display(), .0)]
    Temporary(#[from] io::Error),
}

impl Decoder {
    /// Looks in `first`, then in `ROCPROF_ATT_LIBRARY_PATH`, `ROCM_PATH/lib`, `/opt/rocm/lib` and on
    /// the loader's path. Each of `first` is a folder or the library, or a list of such with colons.
    pub fn find(first: &[PathBuf]) -> Result<Self, DecoderNotFound> {
        Functions::find(first).map(|(functions, path)| Self { functions, path })
    }

    /// The library that was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Decodes one dispatch. `engines` yields the number and the bytes of each shader engine, and
    /// may be gone through twice. `time` is any moment of the dispatch: it tells which code objects
    /// were loaded. The name of the `kernel` helps to place those of unknown address.
    pub fn decode<B: AsRef<[u8]>>(
        &self,
        engines: impl Iterator<Item = (u8, B)> + Clone,
        objects: &mut CodeObjects,
        kernel: Option<&str>,
        time: Timestamp,
    ) -> Result<Capture, DecodeError> {
        let mut attempt = |may_infer| {
            let mut session = Session {
                capture: CaptureBuilder::default(),
                objects,
                kernel,
                time,
                engine: 0,
                places: HashMap::default(),
                readings: Vec::new(),
                may_infer,
                inferred: None,
            };
            let capture = self.read(engines.clone(), &mut session);
            let capture = capture.and_then(|()| Ok(session.capture.finish()?));
            // Code that is not what ran soon fails to match the trace.
            let refuted = session.inferred.filter(|_| {
                capture.as_ref().is_ok_and(|capture| capture.unlocated_instructions() > 0)
            });
            // No dispatch depends on which others were decoded before it.
            session.inferred.inspect(|id| session.objects.unplace(*id));
            (capture, refuted.is_some())
        };
        match attempt(true) {
            (_, true) => attempt(false).0,
            (capture, false) => capture,
        }
    }

    fn read<B: AsRef<[u8]>>(
        &self,
        engines: impl Iterator<Item = (u8, B)>,
        session: &mut Session<'_>,
    ) -> Result<(), DecodeError> {
        let mut any_read = false;
        for (engine, trace) in engines {
            let trace = trace.as_ref();
            session.engine = engine;
            let header = Gfx9Header::parse(trace);
            if let Some(name) = header.and_then(|header| header.family(None).architecture()) {
                session.objects.assume_processor(name);
            }
            let was_read = match trace.len() {
                ..Gfx9Header::BYTES => false,
                // No tokens follow the header, and the decoder would throw.
                Gfx9Header::BYTES => header.is_some(),
                _ => self.functions.parse(trace, session),
            };
            session.capture.add_counters(engine, std::mem::take(&mut session.readings));
            if !was_read {
                session.capture.mark_partial();
            }
            any_read |= was_read;
        }
        if any_read || !session.capture.is_empty() { Ok(()) } else { Err(DecodeError::Refused) }
    }
}

struct Session<'a> {
    capture: CaptureBuilder,
    objects: &'a mut CodeObjects,
    kernel: Option<&'a str>,
    time: Timestamp,
    engine: u8,
    /// The capture's number for each address.
    places: HashMap<abi::Pc, u32>,
    /// Those of the engine that is being read.
    readings: Vec<abi::CounterReading>,
    may_infer: bool,
    /// The code object whose load address was worked out from this trace.
    inferred: Option<u64>,
}

impl Receiver for Session<'_> {
    fn generation(&mut self, gfx_major: usize) {
        match gfx_major {
            10 => self.objects.assume_processor("gfx1030"),
            11 => self.objects.assume_processor("gfx1100"),
            12 => self.objects.assume_processor("gfx1200"),
            _ => {}
        }
    }

    fn occupancy(&mut self, events: &[abi::Occupancy]) {
        let changes = events.iter().map(|event| (event.time as i64, event.flags & 1 == 1));
        self.capture.add_occupancy(self.engine, changes);
    }

    fn counters(&mut self, readings: &[abi::CounterReading]) {
        self.readings.extend_from_slice(readings);
    }

    fn wave(&mut self, wave: &abi::Wave, instructions: &[abi::Instruction]) {
        for abi::Instruction { category_and_stall, duration, time, pc } in instructions {
            let place = *self.places.entry(*pc).or_insert_with(|| match pc {
                abi::Pc { address: 0, code_object_id: 0 } => RecordedInstruction::NOWHERE,
                _ => {
                    let found = self.objects.describe(pc.code_object_id, pc.address, self.time);
                    self.capture.add_place(found.location)
                }
            });
            self.capture.add_instruction(RecordedInstruction {
                place,
                category: *category_and_stall as u8,
                start_cycle: *time,
                cycles: (*duration).max(0) as u32,
                stall_cycles: category_and_stall >> 8,
            });
        }
        self.capture.end_wave(RecordedWave {
            engine: self.engine,
            cu: wave.cu,
            simd: wave.simd,
            slot: wave.wave_id,
            start_cycle: wave.begin_time,
            end_cycle: wave.end_time,
        });
    }

    fn info(&mut self, info: u32) {
        if matches!(info, abi::INFO_DATA_LOST | abi::INFO_WAVE_INCOMPLETE) {
            self.capture.mark_partial();
        }
    }

    fn realtime(&mut self, pair: &abi::Realtime) {
        self.capture.add_clock_pair(self.engine, pair.shader_clock, pair.realtime_clock);
    }

    fn realtime_frequency(&mut self, hertz: u64) {
        self.capture.set_realtime_hertz(hertz);
    }

    fn instruction(&mut self, pc: abi::Pc) -> Option<(Name, u8)> {
        // The first address that the decoder asks for is where a wave began.
        if std::mem::take(&mut self.may_infer)
            && pc.code_object_id == 0
            && self.objects.locate(0, pc.address, self.time).address == Some((0, pc.address))
        {
            self.inferred = self.objects.infer_load_address(pc.address, self.kernel);
        }
        self.objects.instruction(pc.code_object_id, pc.address, self.time)
    }
}
