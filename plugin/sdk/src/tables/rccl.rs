//! The arguments of RCCL's collectives and point-to-point calls.

/// The argument words of such a call. Its element count is followed by its data type, and its
/// communicator by its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CollectiveShape {
    /// The element count; all-to-all-v has none.
    pub count: Option<usize>,
    /// The data type.
    pub data_type: usize,
    /// The root, or the peer.
    pub peer: Option<usize>,
    /// The communicator.
    pub communicator: usize,
    /// Whether every rank of the communicator makes the call.
    pub involves_all: bool,
}

impl CollectiveShape {
    /// The shape of a function that moves data.
    pub fn of(name: &str) -> Option<Self> {
        let (count, data_type, peer, communicator) = match name {
            "ncclAllGather" | "ncclAllToAll" => (Some(2), 3, None, 4),
            "ncclAllReduce" | "ncclReduceScatter" => (Some(2), 3, None, 5),
            "ncclAllToAllv" => (None, 6, None, 7),
            "ncclBroadcast" | "ncclGather" | "ncclScatter" => (Some(2), 3, Some(4), 5),
            "ncclReduce" => (Some(2), 3, Some(5), 6),
            "ncclSend" | "ncclRecv" => (Some(1), 2, Some(3), 4),
            _ => return None,
        };
        Some(Self { count, data_type, peer, communicator, involves_all: count != Some(1) })
    }
}

/// The name and size of an `ncclDataType_t`.
pub fn data_type(value: u32) -> Option<(&'static str, u64)> {
    const TYPES: [(&str, u64); 12] = [
        ("int8", 1),
        ("uint8", 1),
        ("int32", 4),
        ("uint32", 4),
        ("int64", 8),
        ("uint64", 8),
        ("float16", 2),
        ("float32", 4),
        ("float64", 8),
        ("bfloat16", 2),
        ("float8e4m3", 1),
        ("float8e5m2", 1),
    ];
    TYPES.get(value as usize).copied()
}
