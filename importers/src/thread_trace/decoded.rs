//! The folder of JSON files that rocprofv3 decodes a dispatch to, for ROCm's own viewer.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use foldhash::HashMap;
use roctap_decode::{CaptureBuilder, RecordedInstruction, RecordedWave};
use roctap_timeline::{Frame, Location, Name, Place, demangle};
use serde::de::{DeserializeOwned, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Found, partial_warning, read_text};
use crate::Error;
use crate::sdk_names::location;

pub(super) const INDEX: &str = "filenames.json";
pub(super) const CODE: &str = "code.json";

/// Such as `se0_sm1_sl2_wv3.json`.
pub(super) fn is_engine_file(name: &str) -> bool {
    let rest = name.strip_prefix("se").filter(|_| name.ends_with(".json"));
    rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

type Numbered<T> = BTreeMap<u32, T>;
/// By SIMD, slot and wave: the file's name, then the wave's first and last cycle.
type EngineFiles = Numbered<Numbered<Numbered<Vec<Value>>>>;

#[derive(Deserialize)]
struct Index {
    wave_filenames: Option<BTreeMap<u8, EngineFiles>>,
}

#[derive(Deserialize)]
struct Code {
    /// The text, 0, the line's number, the source, the code object, the address, and statistics.
    code: Option<Vec<Vec<Value>>>,
}

#[derive(Deserialize)]
struct WaveFile {
    wave: Wave,
}

#[derive(Deserialize)]
struct Wave {
    cu: u8,
    simd: u8,
    slot: u8,
    begin: i64,
    end: i64,
    /// The cycle, the category, the stall, the latency and the number of the line of code.
    instructions: Option<Vec<Leading<5>>>,
}

/// The first numbers of an array, to which later versions add.
struct Leading<const N: usize>([i64; N]);

impl<'de, const N: usize> Deserialize<'de> for Leading<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self([0; N]))
    }
}

impl<'de, const N: usize> Visitor<'de> for Leading<N> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{N} numbers or more")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        for index in 0..N {
            let number = array.next_element()?;
            self.0[index] = number.ok_or_else(|| serde::de::Error::invalid_length(index, &self))?;
        }
        while array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(self)
    }
}

/// A value of `occupancy.json` or `realtime.json`: an engine's rows, or something else.
enum Entry<const N: usize> {
    Rows(Vec<Leading<N>>),
    Other(Value),
}

/// Reads the rows of each key that is `prefix` and an engine's number.
fn by_engine<const N: usize>(
    path: &Path,
    prefix: &str,
    mut take: impl FnMut(Option<u8>, Entry<N>),
) -> Result<bool, Error> {
    let Some(entries) = json::<BTreeMap<String, Box<serde_json::value::RawValue>>>(path)? else {
        return Ok(false);
    };
    for (key, value) in entries {
        let engine = key.strip_prefix(prefix).and_then(|number| number.parse().ok());
        let entry = match engine {
            Some(_) => serde_json::from_str::<Option<_>>(value.get())
                .map(|rows| Entry::Rows(rows.unwrap_or_default())),
            None => serde_json::from_str(value.get()).map(Entry::Other),
        };
        take(engine, entry.map_err(|error| Error::file(path, format!("in \"{key}\": {error}")))?);
    }
    Ok(true)
}

/// `None` if the file is missing or cut off.
fn json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    if !path.exists() {
        return Ok(None);
    }
    match serde_json::from_slice(&read_text(path)?) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_eof() => Ok(None),
        Err(error) => Err(Error::file(path, error)),
    }
}

fn whole<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    json(path)?.ok_or_else(|| Error::file(path, "the file is cut off"))
}

pub(super) fn read(folder: &Path) -> Result<Found, Error> {
    let mut capture = CaptureBuilder::default();
    let mut lines = lines(&folder.join(CODE))?;
    let (mut listed, mut missing) = (0, 0);
    for (engine, simds) in whole::<Index>(&folder.join(INDEX))?.wave_filenames.unwrap_or_default() {
        for entry in simds.values().flat_map(Numbered::values).flat_map(Numbered::values) {
            listed += 1;
            let name =
                entry.first().and_then(Value::as_str).and_then(|name| Path::new(name).file_name());
            match name.map_or(Ok(None), |name| json(&folder.join(name)))? {
                Some(WaveFile { wave }) => add_wave(&mut capture, engine, wave, &mut lines),
                None => missing += 1,
            }
        }
    }
    let has_occupancy = by_engine::<5>(&folder.join("occupancy.json"), "", |engine, entry| {
        if let (Some(engine), Entry::Rows(rows)) = (engine, entry) {
            capture.add_occupancy(
                engine,
                rows.iter().map(|Leading([cycle, .., starts])| (*cycle, *starts != 0)),
            );
        }
    })?;
    by_engine::<2>(&folder.join("realtime.json"), "SE", |engine, entry| match (engine, entry) {
        (Some(engine), Entry::Rows(rows)) => {
            rows.iter().for_each(|Leading([cycle, ticks])| {
                capture.add_clock_pair(engine, *cycle, *ticks as u64)
            });
        }
        (_, Entry::Other(other)) if let Some(hertz) = other["frequency"].as_u64() => {
            capture.set_realtime_hertz(hertz)
        }
        _ => {}
    })?;
    let mut warnings = Vec::new();
    if missing > 0 || !has_occupancy {
        capture.mark_partial();
        let what = if missing > 0 {
            format!("{missing} of {listed} wave files are")
        } else {
            "occupancy.json is".into()
        };
        warnings.push(format!(
            "{}: {what} missing or cut off; the trace is marked as partial",
            folder.display()
        ));
    }
    let capture = capture.finish().map_err(|cause| Error::Temporary { cause })?;
    if capture.summary().partial && warnings.is_empty() {
        warnings.push(partial_warning(folder));
    }
    Ok(Found { capture, warnings, architecture: None, kernel: None, dispatch_id: None })
}

/// A line of code, and the capture's number for it once a wave has executed it.
type Lines = HashMap<i64, (Location, Option<u32>)>;

fn lines(path: &Path) -> Result<Lines, Error> {
    let mut lines = Lines::default();
    let mut function = None;
    for (index, row) in whole::<Code>(path)?.code.unwrap_or_default().iter().enumerate() {
        let fields = || {
            let [text, _, number, source, object, address, ..] = &row[..] else { return None };
            Some((
                text.as_str()?,
                number.as_i64()?,
                source.as_str()?,
                (object.as_u64()?, address.as_u64()?),
            ))
        };
        let (text, number, source, address) =
            fields().ok_or_else(|| Error::file(path, format!("row {index} is no line of code")))?;
        if let Some(symbol) = text.strip_prefix("; ") {
            function = Some(Name::new(&demangle(symbol)));
            continue;
        }
        let mut place = Place::clone(&location(text, source, Some(address)));
        match place.frames.first_mut() {
            Some(outermost) => outermost.function.clone_from(&function),
            None => place
                .frames
                .extend(function.clone().map(|name| Frame { function: Some(name), line: None })),
        }
        lines.insert(number, (Location::new(place), None));
    }
    Ok(lines)
}

fn add_wave(capture: &mut CaptureBuilder, engine: u8, wave: Wave, lines: &mut Lines) {
    let cycles = |number: i64| number.clamp(0, u32::MAX.into()) as u32;
    for Leading([start_cycle, category, stall, latency, line]) in
        wave.instructions.unwrap_or_default()
    {
        let place =
            lines.get_mut(&line).map_or(RecordedInstruction::NOWHERE, |(location, place)| {
                *place.get_or_insert_with(|| capture.add_place(location.clone()))
            });
        capture.add_instruction(RecordedInstruction {
            place,
            category: category as u8,
            start_cycle,
            cycles: cycles(latency),
            stall_cycles: cycles(stall),
        });
    }
    let Wave { cu, simd, slot, begin, end, .. } = wave;
    capture.end_wave(RecordedWave { engine, cu, simd, slot, start_cycle: begin, end_cycle: end });
}
