//! What the span of each event says.

use roctap_timeline::{
    Argument, Category, CorrelationId, Execution, KernelSymbol, Oddities, Parent, RangeWork,
    ThreadId, Value, Work,
};

use super::interior::Interior;
use super::leaf::Leaf;
use super::wire::Body;
use crate::names::{LONGEST_NAME, kernel_label, shorten};

/// The most bytes of a kernel's full name or an argument.
const LONGEST_TEXT: usize = 512;

/// Starts the span of one event, or of many with one name.
pub(super) fn begin(body: &mut Body, kind: Category, name: &str, symbol: Option<&KernelSymbol>) {
    let label = symbol.map_or_else(|| shorten(name, LONGEST_NAME), kernel_label);
    body.begin(&label, kind.label());
    if symbol.is_some() && !name.ends_with(&*label) {
        body.text("roctap.kernel.signature", &shorten(name, LONGEST_TEXT));
    }
}

pub(super) fn describe(body: &mut Body, leaf: &Leaf<'_>) {
    begin(body, leaf.category(), leaf.name(), leaf.symbol().map(AsRef::as_ref));
    body.optional("roctap.gpu.index", leaf.gpu().map(|gpu| gpu.0));
    match *leaf {
        Leaf::Call(call) => {
            origin(body, Some(call.thread), call.correlation, call.parent, call.oddities);
            body.optional("roctap.stream", call.stream.map(|stream| stream.0));
            arguments(body, &call.arguments);
        }
        Leaf::Execution(execution) => gpu_work(body, &execution),
        Leaf::Mark(mark) => origin(body, Some(mark.thread), None, mark.parent, mark.oddities),
        Leaf::Range(range, ending, work) => {
            origin(body, Some(range.thread), range.correlation, None, ending.oddities);
            match work {
                Some(work) => range_work(body, work),
                None => body.flag("roctap.overdue", true),
            }
        }
        Leaf::Allocation(allocation) => {
            origin(body, allocation.thread, allocation.correlation, None, allocation.oddities);
            body.optional("roctap.bytes", allocation.bytes);
        }
        Leaf::Transfer(transfer) => {
            origin(body, Some(transfer.thread), transfer.correlation, None, transfer.oddities);
            if transfer.arguments.iter().all(|argument| argument.key != "bytes") {
                body.number("roctap.bytes", transfer.bytes);
            }
            arguments(body, &transfer.arguments);
        }
    }
}

fn origin(
    body: &mut Body,
    thread: Option<ThreadId>,
    correlation: Option<CorrelationId>,
    parent: Option<Parent>,
    oddities: Oddities,
) {
    body.optional("thread.id", thread.map(|thread| thread.0));
    body.optional("roctap.corr_id", correlation.map(|id| id.0));
    body.flag("roctap.parent_inferred", parent.is_some_and(|parent| parent.inferred));
    if !oddities.is_empty() {
        body.text("roctap.oddities", &oddities.to_string());
    }
}

fn arguments(body: &mut Body, arguments: &[Argument]) {
    for Argument { key, value } in arguments {
        let key = &["roctap.", key].concat();
        match value {
            Value::Unsigned(number) => body.number(key, *number),
            Value::Signed(number) => body.signed(key, *number),
            Value::Pointer(bits) => body.text(key, &format!("{bits:#x}")),
            Value::Text(text) => body.text(key, &shorten(text, LONGEST_TEXT)),
        }
    }
}

fn gpu_work(body: &mut Body, execution: &Execution<'_>) {
    let launch = execution.launch;
    origin(body, launch.thread, launch.correlation, launch.parent, execution.oddities);
    body.optional("roctap.stream", launch.stream.map(|stream| stream.0));
    body.optional("roctap.launch_delay_ns", execution.launch_delay());
    body.flag("roctap.overdue", execution.was_overdue);
    match &launch.work {
        Work::Kernel(kernel) => {
            body.number("roctap.grid_size", kernel.grid.total());
            body.number("roctap.workgroup_size", kernel.workgroup.total());
        }
        Work::Copy(copy) => body.optional("roctap.bytes", copy.bytes),
    }
    if Interior::exists_in(execution) {
        let mut interior = Interior::default();
        interior.add(execution);
        interior.describe(body);
    }
}

fn range_work(body: &mut Body, work: &RangeWork) {
    body.number("roctap.gpu_time_ns", work.kernel_nanos);
    body.number("roctap.kernel_count", work.kernels);
    body.optional("roctap.launch_delay_ns", work.launch_delay_nanos.checked_div(work.kernels));
    if work.copies > 0 {
        body.number("roctap.copy_time_ns", work.copy_nanos);
        body.number("roctap.copy_count", work.copies);
    }
}
