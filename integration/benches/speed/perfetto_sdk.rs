//! The same slices and arguments through Perfetto's own SDK, in process and uncompressed.

use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::{
    EventContext, TrackEvent, TrackEventDebugArg, TrackEventTimestamp, TrackEventType,
};
use perfetto_sdk::{track_event, track_event_categories};
use prost::encoding::{bytes, uint32};
use roctap_timeline::{Call, Timestamp};

track_event_categories! {
    pub(crate) mod perfetto_te_ns {
        ("hip_api", "HIP calls", []),
    }
}

/// A `TraceConfig` with one buffer of 256 MiB and the data source `track_event`, with our
/// category enabled.
fn configuration() -> Vec<u8> {
    let field = |number, content: Vec<u8>| {
        let mut field = Vec::new();
        bytes::encode(number, &content, &mut field);
        field
    };
    let mut size = Vec::new();
    uint32::encode(1, &(256 << 10), &mut size);
    let source = [field(1, b"track_event".into()), field(113, field(2, b"hip_api".into()))];
    [field(1, size), field(2, field(1, source.concat()))].concat()
}

fn at(time: Timestamp) -> TrackEventTimestamp {
    TrackEventTimestamp::Boot(Duration::from_nanos(time.0))
}

/// A function that writes `calls` to a file.
pub(crate) fn writer(calls: &[Call]) -> impl FnMut(File) {
    // With a smaller shared buffer it drops events.
    let arguments = ProducerInitArgsBuilder::new().backends(Backends::IN_PROCESS);
    Producer::init(arguments.shmem_size_hint_kb(32 << 10).build());
    TrackEvent::init();
    perfetto_te_ns::register().expect("the category is new");
    let names: Vec<CString> = calls.iter().map(|call| CString::new(&*call.name).unwrap()).collect();
    move |file| {
        let mut session = TracingSession::in_process().expect("a session starts");
        session.setup(&configuration());
        session.start_blocking();
        for (call, name) in calls.iter().zip(&names) {
            let id = TrackEventDebugArg::Uint64(call.id.0);
            track_event!(
                "hip_api",
                TrackEventType::SliceBegin(name.as_ptr()),
                |event: &mut EventContext| {
                    event.set_timestamp(at(call.interval.start)).add_debug_arg("corr_id", id);
                }
            );
            track_event!("hip_api", TrackEventType::SliceEnd, |event: &mut EventContext| {
                event.set_timestamp(at(call.interval.end));
            });
        }
        session.stop_blocking();
        session.read_trace_blocking(move |bytes, _| {
            (&file).write_all(bytes).expect("the disk has room")
        });
    }
}
