//! The slices of thread traces: each wave is followed by its instructions.

use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{Frame, GpuId, Location, Name, Place, TracedDispatch, Value};

use super::slices::{Owner, Slice};
use crate::store::{Store, WaveRow, index_for, lasting};

/// The indices of instructions, by name, source line and address.
pub(super) type Code = HashMap<(Name, Option<(Name, u32)>, Option<(u64, u64)>), u32>;

fn row(slice: &Slice, owner: Owner) -> WaveRow {
    WaveRow {
        start: slice.start,
        end: slice.end,
        start_cycle: if let Some(&Value::Signed(cycle)) = slice.get("start_cycle") {
            cycle
        } else {
            0
        },
        cycles: slice.number("cycles").unwrap_or(0),
        stall_cycles: slice.small("stall_cycles").unwrap_or(0),
        seat: owner.seat,
        ..WaveRow::default()
    }
}

pub(super) fn add_wave(store: &mut Store, slice: &Slice, owner: Owner) {
    let dispatch = TracedDispatch {
        gpu: GpuId(owner.gpu.unwrap_or(0)),
        dispatch_id: slice.number("dispatch_id").unwrap_or(0),
        kernel: Some(slice.name.clone()),
        fitted: slice.get("fitted").is_some(),
        partial: slice.get("partial").is_some(),
    };
    let facts =
        |of: &TracedDispatch| (of.gpu, of.dispatch_id, of.kernel.clone(), of.fitted, of.partial);
    let dispatches = &mut store.waves.tables.dispatches;
    if dispatches.last().is_none_or(|last| facts(last) != facts(&dispatch)) {
        dispatches.push(Arc::new(dispatch));
    }
    let index = dispatches.len() as u32 - 1;
    store.add_wave_row(WaveRow { index, ..row(slice, owner) });
}

pub(super) fn add_instruction(store: &mut Store, code: &mut Code, slice: &Slice, owner: Owner) {
    let line = slice.text("file").cloned().zip(slice.small("line"));
    let key = (slice.name.clone(), line, slice.number("code_object").zip(slice.number("address")));
    let index = index_for(code, key, &mut store.waves.tables.code, |(name, line, address)| {
        // One whose text is unknown is named by its kind, such as `VALU`.
        let is_kind = name.bytes().all(|letter| letter.is_ascii_uppercase());
        let frame = line.clone().map(|line| Frame { function: None, line: Some(line) });
        let instruction = (!is_kind).then(|| name.clone());
        let place = Place { frames: frame.into_iter().collect(), instruction, address: *address };
        (Location::new(place), if is_kind { lasting(name) } else { "OTHER" })
    });
    store.add_wave_row(WaveRow { index, is_instruction: 1, ..row(slice, owner) });
}
