//! What the program's threads do.

use crate::{
    CallId, Category, CorrelationId, GpuId, Interval, Name, Oddities, RangeId, StreamId, ThreadId,
    Timestamp, TraceContext,
};

/// A ROCTx range.
#[derive(Clone, Debug)]
pub struct Range {
    /// Its id.
    pub id: RangeId,
    /// The range that was open on its thread when it began. A push/pop range is done before its
    /// parent; a start/stop range may outlive it.
    pub parent: Option<RangeId>,
    /// The number of its ancestors.
    pub depth: u32,
    /// How it is closed.
    pub kind: RangeKind,
    /// The thread that opened it.
    pub thread: ThreadId,
    /// When it was opened.
    pub start: Timestamp,
    /// Its text, less the traceparents.
    pub name: Name,
    /// The traceparents in its text.
    pub contexts: Vec<TraceContext>,
    /// A recording's id for it.
    pub correlation: Option<CorrelationId>,
}

/// How a range is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeKind {
    /// By its own thread, innermost first.
    PushPop,
    /// By any thread, in any order.
    StartStop,
}

/// The range that an event belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    /// The range.
    pub range: RangeId,
    /// Whether it is the main thread's, taken because the event's own thread had none open.
    pub inferred: bool,
}

/// The GPU work that a range and the ranges inside it launched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeWork {
    /// The number of kernels.
    pub kernels: u64,
    /// Their summed duration.
    pub kernel_nanos: u64,
    /// The number of copies.
    pub copies: u64,
    /// Their summed duration.
    pub copy_nanos: u64,
    /// The summed time from launch to start of the kernels.
    pub launch_delay_nanos: u64,
    /// On each GPU, from the first start to the last end.
    pub extents: Vec<(GpuId, Interval)>,
}

/// A ROCTx mark.
#[derive(Clone, Debug)]
pub struct Mark {
    /// The thread.
    pub thread: ThreadId,
    /// When.
    pub time: Timestamp,
    /// Its text, less the traceparents.
    pub name: Name,
    /// The traceparents in its text.
    pub contexts: Vec<TraceContext>,
    /// The range around it.
    pub parent: Option<Parent>,
    /// What is wrong with it.
    pub oddities: Oddities,
}

/// An API call.
#[derive(Clone, Debug)]
pub struct Call {
    /// The API.
    pub category: Category,
    /// The function.
    pub name: Name,
    /// The calling thread.
    pub thread: ThreadId,
    /// When it ran.
    pub interval: Interval,
    /// The source's id for it.
    pub correlation: Option<CorrelationId>,
    /// The stream that it was given.
    pub stream: Option<StreamId>,
    /// What else is known, such as a failure's `result` or a collective's `bytes`.
    pub arguments: Vec<Argument>,
    /// Set by the timeline: its id.
    pub id: CallId,
    /// Set by the timeline: the range around it.
    pub parent: Option<Parent>,
    /// Set by the timeline: the number of kernels and copies that it launched.
    pub launches: u32,
    /// Set by the timeline: what is wrong with it.
    pub oddities: Oddities,
}

impl Call {
    /// A call of which nothing else is known.
    pub fn new(category: Category, name: Name, thread: ThreadId, interval: Interval) -> Self {
        Self {
            category,
            name,
            thread,
            interval,
            correlation: None,
            stream: None,
            arguments: Vec::new(),
            id: CallId(0),
            parent: None,
            launches: 0,
            oddities: Oddities::NONE,
        }
    }
}

/// A named detail of a call or transfer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Such as `bytes`.
    pub key: &'static str,
    /// Its value.
    pub value: Value,
}

/// The value of an [`Argument`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A count or size.
    Unsigned(u64),
    /// A number that can be negative.
    Signed(i64),
    /// A handle or bit pattern, shown in hexadecimal.
    Pointer(u64),
    /// Text.
    Text(Name),
}

/// A network transfer. A thread's transfers overlap freely.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// The function that submitted it.
    pub name: Name,
    /// The submitting thread.
    pub thread: ThreadId,
    /// From submission to completion.
    pub interval: Interval,
    /// Its size.
    pub bytes: u64,
    /// The id of the submitting call.
    pub correlation: Option<CorrelationId>,
    /// What else is known, such as `tag` and `endpoint`.
    pub arguments: Vec<Argument>,
    /// What is wrong with it.
    pub oddities: Oddities,
}
