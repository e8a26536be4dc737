//! Identifiers, one type each, so that a mix-up fails to compile. All are per process.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);
    };
}

id! {
    /// The operating system's thread id.
    ThreadId(u32)
}
id! {
    /// A GPU, by the number that the program knows it by.
    GpuId(u32)
}
id! {
    /// A HIP stream, numbered by the source; 0 is each GPU's null stream.
    StreamId(u64)
}
id! {
    /// The source's id of a call, shared by the work that it launched. Users see it as `corr_id`.
    /// A recording may repeat one, so it is shown but never used as a key.
    CorrelationId(std::num::NonZeroU64)
}
id! {
    /// A range, counted from 1 by the timeline.
    RangeId(u64)
}
id! {
    /// A call, counted from 1 by the timeline.
    CallId(u64)
}
id! {
    /// A launch, counted from 1 by the timeline.
    LaunchId(u64)
}

impl CorrelationId {
    /// `None` for 0, the SDK's "no id".
    pub fn new(id: u64) -> Option<Self> {
        std::num::NonZeroU64::new(id).map(Self)
    }
}
