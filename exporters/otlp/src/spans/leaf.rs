//! The events that become spans.

use std::sync::{Arc, LazyLock};

use roctap_timeline::{
    Allocation, AllocationOperation, Call, Category, CopyDirection, Execution, GpuId, Hotspot,
    Interval, KernelSymbol, Launch, Mark, Name, Oddities, Range, RangeWork, ThreadTraceSummary,
    Timestamp, Transfer, Work,
};

/// An event that has ended.
#[derive(Clone, Copy)]
pub(super) enum Leaf<'a> {
    Call(&'a Call),
    Execution(Execution<'a>),
    Mark(&'a Mark),
    /// The work is `None` if the range could not wait for it.
    Range(&'a Range, Ending, Option<&'a RangeWork>),
    Allocation(&'a Allocation),
    Transfer(&'a Transfer),
}

/// How a range ended.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) time: Timestamp,
    pub(super) oddities: Oddities,
}

/// A [`Leaf`] that is kept for later.
pub(super) enum KeptLeaf {
    Call(Call),
    Execution {
        launch: Launch,
        interval: Interval,
        oddities: Oddities,
        was_overdue: bool,
        hotspots: Box<[Hotspot]>,
        thread_trace: Option<Box<ThreadTraceSummary>>,
    },
    Mark(Mark),
    Range(Range, Ending, Option<RangeWork>),
    Allocation(Allocation),
    Transfer(Transfer),
}

static COPY_NAMES: LazyLock<[Name; CopyDirection::ALL.len()]> =
    LazyLock::new(|| CopyDirection::ALL.map(|direction| Name::new(direction.label())));
static ALLOCATION_NAMES: LazyLock<[Name; AllocationOperation::ALL.len()]> =
    LazyLock::new(|| AllocationOperation::ALL.map(|operation| Name::new(operation.label())));

impl<'a> Leaf<'a> {
    #[inline]
    pub(super) fn category(&self) -> Category {
        match self {
            Self::Call(call) => call.category,
            Self::Execution(execution) => execution.launch.work.category(),
            Self::Mark(_) | Self::Range(..) => Category::MarkerApi,
            Self::Allocation(allocation) => allocation.operation.category(),
            Self::Transfer(_) => Category::UcxTransfer,
        }
    }

    #[inline]
    pub(super) fn interval(&self) -> Interval {
        match self {
            Self::Call(call) => call.interval,
            Self::Execution(execution) => execution.interval,
            Self::Mark(mark) => Interval::at(mark.time),
            Self::Range(range, ending, _) => Interval { start: range.start, end: ending.time },
            Self::Allocation(allocation) => allocation.interval,
            Self::Transfer(transfer) => transfer.interval,
        }
    }

    /// In full.
    #[inline]
    pub(super) fn name(&self) -> &'a Name {
        match *self {
            Self::Call(call) => &call.name,
            Self::Execution(execution) => match &execution.launch.work {
                Work::Kernel(kernel) => &kernel.symbol.name,
                Work::Copy(copy) => &COPY_NAMES[copy.direction as usize],
            },
            Self::Mark(mark) => &mark.name,
            Self::Range(range, ..) => &range.name,
            Self::Allocation(allocation) => &ALLOCATION_NAMES[allocation.operation as usize],
            Self::Transfer(transfer) => &transfer.name,
        }
    }

    pub(super) fn symbol(&self) -> Option<&'a Arc<KernelSymbol>> {
        match self {
            Self::Execution(Execution {
                launch: Launch { work: Work::Kernel(kernel), .. },
                ..
            }) => Some(&kernel.symbol),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn gpu(&self) -> Option<GpuId> {
        match self {
            Self::Execution(execution) => execution.launch.gpu,
            Self::Allocation(allocation) => allocation.gpu,
            _ => None,
        }
    }

    pub(super) fn keep(&self) -> KeptLeaf {
        match *self {
            Self::Call(call) => KeptLeaf::Call(call.clone()),
            Self::Execution(execution) => KeptLeaf::Execution {
                launch: execution.launch.clone(),
                interval: execution.interval,
                oddities: execution.oddities,
                was_overdue: execution.was_overdue,
                hotspots: execution.hotspots.into(),
                thread_trace: execution.thread_trace.cloned().map(Box::new),
            },
            Self::Mark(mark) => KeptLeaf::Mark(mark.clone()),
            Self::Range(range, ending, work) => {
                KeptLeaf::Range(range.clone(), ending, work.cloned())
            }
            Self::Allocation(allocation) => KeptLeaf::Allocation(allocation.clone()),
            Self::Transfer(transfer) => KeptLeaf::Transfer(transfer.clone()),
        }
    }
}

impl KeptLeaf {
    pub(super) fn leaf(&self) -> Leaf<'_> {
        match self {
            Self::Call(call) => Leaf::Call(call),
            Self::Execution { launch, interval, oddities, was_overdue, hotspots, thread_trace } => {
                Leaf::Execution(Execution {
                    launch,
                    interval: *interval,
                    oddities: *oddities,
                    was_overdue: *was_overdue,
                    hotspots,
                    thread_trace: thread_trace.as_deref(),
                })
            }
            Self::Mark(mark) => Leaf::Mark(mark),
            Self::Range(range, ending, work) => Leaf::Range(range, *ending, work.as_ref()),
            Self::Allocation(allocation) => Leaf::Allocation(allocation),
            Self::Transfer(transfer) => Leaf::Transfer(transfer),
        }
    }
}
