//! What the program's threads send to the worker.

use roctap_timeline::{AllocationOperation, CopyDirection, WorkKey};
use roctap_ucx_report as ucx;

use crate::clock::Ruler;

/// The bytes of text in one record.
pub(crate) const TEXT_PIECE: usize = 45;
/// A call's stream if it takes none.
pub(crate) const NO_STREAM: u64 = u64::MAX;

/// With the channel's own stamp, a record fills one cache line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    /// When it happened, or began. Threads are merged by it.
    pub(crate) time: u64,
    pub(crate) what: What,
}

const _: () = assert!(size_of::<Record>() == 56);

impl Record {
    /// Its times may be stamps until the worker has done this.
    #[inline]
    pub(crate) fn measure(&mut self, ruler: &mut Ruler) {
        self.time = ruler.nanos(self.time);
        if let What::Call { end, .. } | What::UcxCall { end, .. } = &mut self.what {
            *end = ruler.nanos(*end);
        }
    }
}

/// A function: the SDK's kind of its API, and its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site(pub(crate) u16);

impl Site {
    /// The kind of UCX's functions, which the SDK knows nothing of.
    pub(crate) const UCX: u32 = 0;

    pub(crate) fn ucx(function: ucx::Function) -> Self {
        Self::new(Self::UCX, function as usize)
    }

    pub(crate) fn new(kind: u32, operation: usize) -> Self {
        Self((kind as u16) << 12 | operation as u16 & 0xfff)
    }

    pub(crate) fn kind(self) -> u32 {
        (self.0 >> 12).into()
    }

    pub(crate) fn operation(self) -> usize {
        (self.0 & 0xfff).into()
    }
}

/// GPUs are the program's numbers for them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum What {
    /// A whole call with nothing inside it.
    Call {
        site: Site,
        stream: u64,
        end: u64,
        result: i32,
    },
    /// A call with something inside it, sent before the first such thing.
    Begin {
        site: Site,
        stream: u64,
    },
    End {
        result: i32,
    },
    /// The stream of the next launch, whose call is not traced.
    NextStream(u64),
    StreamDestroyed(u64),
    /// The last piece of a text says what the text is for.
    Text {
        bytes: [u8; TEXT_PIECE],
        length: u8,
        purpose: Purpose,
    },
    Pop,
    /// These three use the text before them.
    Start(u64),
    StreamName(u64),
    GpuName(u32),
    Stop(u64),
    Dispatch {
        id: u64,
        kernel: u32,
        queue: u32,
        gpu: Option<u8>,
        grid: [u32; 3],
        workgroup: [u16; 3],
        lds: u32,
        scratch: u32,
    },
    Copy {
        id: u64,
        direction: CopyDirection,
        bytes: u64,
        source: Option<u8>,
        destination: Option<u8>,
    },
    /// The dispatch that the thread has just sent is thread-traced.
    ThreadTraced(u64),
    /// The record's time is the end.
    Finished {
        key: WorkKey,
        start: u64,
    },
    /// `shown` is false during a pause.
    Allocation {
        operation: AllocationOperation,
        gpu: Option<u8>,
        end: u64,
        address: u64,
        bytes: u64,
        shown: bool,
    },
    /// The arguments of the next RCCL call. Sent during a pause too, so that its number stays right.
    Collective {
        communicator: u64,
        count: Option<u64>,
        data_type: u32,
        peer: Option<i32>,
        involves_all: bool,
    },
    Communicator {
        handle: u64,
        origin: Origin,
    },
    CommunicatorDestroyed(u64),
    /// These two stand for `Call` and `End`.
    UcxCall {
        call: ucx::Call,
        end: u64,
    },
    UcxEnd(ucx::Call),
    UcxCompleted(ucx::Completion),
    UcxPolled(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// More text follows, or a record that uses it.
    Later,
    Push,
    Mark,
    ThreadName,
}

/// How an RCCL communicator came about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    /// `id` is the same on every rank.
    Founded {
        id: u64,
        rank: i32,
        size: i32,
    },
    Split {
        parent: u64,
        color: i32,
    },
}
