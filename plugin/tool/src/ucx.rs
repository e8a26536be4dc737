//! The entry that `libroctap_ucx.so` reports to. It starts the plugin if no SDK has.

use std::sync::atomic::{AtomicBool, Ordering};

use roctap_ucx_report::{Entry, Report};

use crate::binding::Binding;
use crate::guest::contained;
use crate::record::{NO_STREAM, Site, What};
use crate::{clock, gate, plugin, producer, session};

/// Takes a report on the thread where it happened; see [`Entry`].
#[unsafe(no_mangle)]
pub extern "C" fn roctap_ucx_report(report: &Report) -> u64 {
    contained(|| {
        if !REPORTED.load(Ordering::Relaxed) {
            REPORTED.store(true, Ordering::Relaxed);
        }
        // Also during a pause, so that there is a worker to end it.
        producer::with(|producer| {
            match *report {
                Report::Enter(function) if gate::is_open() => {
                    return producer.enter_call(Site::ucx(function), NO_STREAM);
                }
                Report::Exit(serial, call) => {
                    producer.exit_call_as(
                        serial,
                        |_, end| What::UcxCall { call, end },
                        What::UcxEnd(call),
                    );
                }
                // Also during a pause: the transfer may have begun before it.
                Report::Completed(completion) => {
                    producer.send(clock::stamp(), What::UcxCompleted(completion));
                }
                Report::Polled(polls) if gate::is_open() => {
                    producer.send(clock::stamp(), What::UcxPolled(polls));
                }
                Report::Enter(_) | Report::Polled(_) => {}
            }
            0
        })
        .unwrap_or(0)
    })
}

const _: Entry = roctap_ucx_report;

static REPORTED: AtomicBool = AtomicBool::new(false);

/// Without an SDK nobody finalizes us. A library's destructor runs after the program's exit
/// handlers, which may still call UCX.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = {
    extern "C" fn finish() {
        if REPORTED.load(Ordering::Relaxed) && plugin::bindings().all(Binding::is_finalized) {
            contained(session::finish);
        }
    }
    finish
};
