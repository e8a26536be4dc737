//! Inside kernels: PC samples as callstacks, and the waves of thread traces.

use std::sync::LazyLock;

use foldhash::HashMap;
use roctap_protos::{Callstack, Frame, InternedString, Mapping};
use roctap_timeline::{Category, Launch, Location, Name, Sample, Wave, WaveState, Work};

use super::Canvas;
use crate::stream::{EventWriter, Stream, Table};
use crate::tracks::Key;
use crate::wire::field;

/// Perfetto wants each frame in a mapping; one serves for all.
const MAPPING: u64 = 1;

static UNKNOWN_KERNEL: LazyLock<Name> = LazyLock::new(|| Name::new("(unknown kernel)"));

#[derive(Default)]
pub(super) struct Callstacks {
    /// By kernel, place and state; 0 until it is defined.
    stacks: HashMap<Name, HashMap<Location, [u32; WaveState::ALL.len()]>>,
    defined: u32,
    /// A frame has the id of its name.
    frames: HashMap<String, u64>,
}

fn source_line((file, line): &(Name, u32)) -> String {
    format!("{file}:{line}")
}

/// Kernel, functions, source line, instruction and state, as far as they are known.
fn frame_names(kernel: &Name, location: &Location, state: WaveState) -> Vec<String> {
    let mut names = vec![kernel.to_string()];
    names.extend(
        location
            .frames
            .iter()
            .filter_map(|frame| frame.function.as_deref())
            .map(roctap_timeline::short_name),
    );
    names.dedup();
    names.extend(location.line().map(source_line));
    let address =
        location.address.map(|(object, address)| format!("code object {object} + {address:#x}"));
    names.extend(location.instruction.as_ref().map(ToString::to_string).or(address));
    names.extend((state != WaveState::Unknown).then(|| state.label().to_owned()));
    names
}

impl Callstacks {
    #[inline]
    fn intern(&mut self, stream: &mut Stream, kernel: &Name, sample: &Sample) -> u32 {
        let known = self.stacks.get(kernel).and_then(|places| places.get(&sample.location));
        match known.map_or(0, |states| states[sample.state as usize]) {
            0 => self.define(stream, kernel, sample),
            iid => iid,
        }
    }

    #[cold]
    fn define(&mut self, stream: &mut Stream, kernel: &Name, sample: &Sample) -> u32 {
        let interned = &mut stream.interned;
        if self.defined == 0 {
            let data = interned.unwritten();
            data.mapping_paths
                .push(InternedString { iid: Some(MAPPING), text: Some("GPU".into()) });
            data.mappings.push(Mapping { iid: Some(MAPPING), path_string_ids: vec![MAPPING] });
        }
        let frame = |name: String| {
            *self.frames.entry(name).or_insert_with_key(|name| {
                let iid = interned.define(Table::Functions, name);
                let frame = Frame {
                    iid: Some(iid),
                    function_name_id: Some(iid),
                    mapping_id: Some(MAPPING),
                };
                interned.unwritten().frames.push(frame);
                iid
            })
        };
        let names = frame_names(kernel, &sample.location, sample.state);
        let frame_ids = names.into_iter().map(frame).collect();
        self.defined += 1;
        interned.remember(0);
        interned
            .unwritten()
            .callstacks
            .push(Callstack { iid: Some(self.defined.into()), frame_ids });
        let places = self.stacks.entry(kernel.clone()).or_default();
        places.entry(sample.location.clone()).or_default()[sample.state as usize] = self.defined;
        self.defined
    }
}

impl EventWriter<'_> {
    fn place(&mut self, location: &Location) {
        self.category(Category::Instruction.label());
        if let Some(text) = &location.instruction {
            self.name(text);
        }
        if let Some((file, line)) = location.line() {
            self.text("file", file).unsigned("line", u64::from(*line));
        }
        if let Some((object, address)) = location.address {
            self.unsigned("code_object", object).unsigned("address", address);
        }
    }
}

impl Canvas {
    pub(super) fn sample(&mut self, sample: &Sample, launch: Option<&Launch>) {
        self.events += 1;
        let kernel = launch.and_then(|launch| match &launch.work {
            Work::Kernel(kernel) => Some(&kernel.symbol.short_name),
            Work::Copy(_) => None,
        });
        let tid = launch
            .and_then(|launch| launch.thread)
            .map_or(self.tracks.pid, |thread| self.tracks.tid(thread));
        let kernel = kernel.unwrap_or_else(|| &UNKNOWN_KERNEL);
        let callstack = self.callstacks.intern(&mut self.stream, kernel, sample);
        self.stream.hurry();
        self.stream
            .sample(sample.time)
            .number(field::CALLSTACK_IID, callstack.into())
            .number(field::SAMPLE_PID, self.tracks.pid.into())
            .number(field::SAMPLE_TID, tid.into());
    }

    pub(super) fn wave(&mut self, wave: &Wave) {
        self.events += 1 + wave.instructions.len() as u64;
        let dispatch = &wave.dispatch;
        let track = self.tracks.flat(
            &mut self.stream,
            &Key::Wave(dispatch.gpu, wave.engine, wave.cu, wave.simd, wave.slot),
            wave.interval,
        );
        Self::slice(&mut self.stream, track, wave.interval, |event| {
            event
                .category(Category::Wave.label())
                .passing_name(dispatch.kernel.as_deref().unwrap_or("wave"))
                .unsigned("dispatch_id", dispatch.dispatch_id);
            event
                .argument("start_cycle", field::SIGNED, wave.start_cycle as u64)
                .unsigned("cycles", wave.cycles);
            event
                .unsigned("fitted", dispatch.fitted.then_some(1))
                .unsigned("partial", dispatch.partial.then_some(1));
        });
        let key = Key::Instructions(dispatch.gpu, wave.engine, wave.cu, wave.simd, wave.slot);
        self.stream.hurry();
        let keys = ["stall_cycles", "cycles", "start_cycle"];
        let [stall_cycles, cycles, start_cycle] = keys.map(|key| self.stream.argument_name(key));
        for instruction in &wave.instructions {
            let track = self.tracks.flat(&mut self.stream, &key, instruction.interval);
            Self::slice(&mut self.stream, track, instruction.interval, |event| {
                let location = &instruction.location;
                if location.instruction.is_none() {
                    event.fixed_name(instruction.kind);
                }
                event.cached(&mut self.places, location, |event| event.place(location));
                event
                    .named(stall_cycles, field::UNSIGNED, instruction.stall_cycles.into())
                    .named(cycles, field::UNSIGNED, instruction.cycles.into())
                    .named(start_cycle, field::SIGNED, instruction.start_cycle as u64);
            });
        }
    }
}
