//! Decodes thread traces into waves.

use std::error::Error;
use std::sync::OnceLock;

use crossbeam_channel::{Receiver, Sender};
use roctap_decode::{CodeObjects, Decoder, Placed, Placement};
use roctap_options::ThreadTraceOptions;
use roctap_timeline::ThreadTraceSummary;

use super::captures::{Gathered, Stored};
use super::findings::Finding;
use super::selection;
use crate::guest::say;

/// The events that the worker takes at a time.
const BATCH_EVENTS: usize = 2048;

static DECODER: OnceLock<Option<Decoder>> = OnceLock::new();

/// Says at the start of a run, not at its end, that the decoder is missing.
pub(super) fn find_decoder(options: &ThreadTraceOptions) {
    let find = || Decoder::find(options.att_library_path.as_slice());
    DECODER.get_or_init(|| find().inspect_err(|error| say(error)).ok());
}

/// The thread's work. It ends early if the worker is gone.
pub(super) fn decode_all(traces: &Receiver<Gathered>, worker: &Sender<Finding>) -> Option<()> {
    for trace in traces {
        let dispatch_id = trace.selected.dispatch_id;
        let decoder = DECODER.get().and_then(Option::as_ref).filter(|_| !trace.engines.is_empty());
        let summary = decoder.and_then(|decoder| {
            let complain =
                |error| say(format_args!("dispatch {dispatch_id} has no waves: {error}"));
            decode(decoder, &trace, worker).map_err(complain).ok()
        });
        let is_saved = !trace.engines.is_empty()
            && trace.engines.iter().all(|(_, stored)| matches!(stored, Stored::File(_)));
        worker.send(Finding::TraceEnded { dispatch_id, is_saved, summary }).ok()?;
    }
    Some(())
}

fn decode(
    decoder: &Decoder,
    trace: &Gathered,
    worker: &Sender<Finding>,
) -> Result<ThreadTraceSummary, Box<dyn Error>> {
    let selected = &trace.selected;
    let ran = trace.ran.ok_or("rocprofiler-sdk did not report when it ran")?;
    let (ran, _) = ran.repaired(ran.end);
    let read = |(engine, stored): &(u8, Stored)| match stored {
        Stored::File(path) => std::fs::read(path)
            .map(|bytes| (*engine, bytes))
            .map_err(|error| format!("cannot read {}: {error}", path.display())),
        Stored::Memory(chunks) => {
            Ok((*engine, chunks.iter().flat_map(|chunk| chunk.iter().copied()).collect()))
        }
    };
    let engines: Vec<(u8, Vec<u8>)> = trace.engines.iter().map(read).collect::<Result<_, _>>()?;
    let mut objects = CodeObjects::default();
    if let Some(object) = &selected.code_object {
        objects.insert(object.code_object());
    }
    let data = engines.iter().map(|(engine, bytes)| (*engine, bytes));
    let mut capture = decoder.decode(data, &mut objects, Some(&selected.kernel), ran.start)?;
    drop(engines);
    capture.name_counters(selection::counter_names());
    if trace.is_partial {
        capture.mark_partial();
    }

    let (gpu, kernel) = (selected.gpu.description.id, Some(selected.kernel.clone()));
    let (mut batch, mut events) = (Vec::new(), 0);
    // If the worker is gone, the caller's next send fails too.
    let pass_on = |batch| drop(worker.send(Finding::Waves(batch)));
    capture.place(Placement { gpu, dispatch_id: selected.dispatch_id, kernel, ran }, |placed| {
        events += match &placed {
            Placed::Wave(wave) => 1 + wave.instructions.len(),
            Placed::Occupancy(_) | Placed::Counter(_) => 1,
        };
        batch.push(placed);
        if events >= BATCH_EVENTS {
            events = 0;
            pass_on(std::mem::take(&mut batch));
        }
    })?;
    pass_on(batch);
    Ok(capture.summary().clone())
}
