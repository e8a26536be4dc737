//! What the names and texts of rocprofiler-sdk mean, whichever format holds them.

use roctap_timeline::{
    AllocationOperation, Category, CopyDirection, Frame, Location, Name, Place, WaveState,
};

use crate::store::{AgentKey, Role};

/// The category of a domain such as `HIP_RUNTIME_API_EXT`, or of a label such as `hip_api`.
pub(crate) fn api_category(domain: &str) -> Option<Category> {
    let api = domain.split('_').next()?.to_ascii_lowercase();
    let is_of_api = |category: &Category| category.label().strip_suffix("_api") == Some(&api);
    Category::ALL.into_iter().find(is_of_api)
}

/// What a record of an API's function is.
pub(crate) fn role(category: Category, function: &str) -> Role {
    match (category, function) {
        (Category::MarkerApi, "roctxMarkA") => Role::Mark,
        (Category::MarkerApi, "roctxThreadRangeA" | "roctxRangePushA" | "roctxRangePop") => {
            Role::PushedRange
        }
        (Category::MarkerApi, "roctxProcessRangeA" | "roctxRangeStartA" | "roctxRangeStop") => {
            Role::StartedRange
        }
        _ => Role::Call(category),
    }
}

/// What a marker record is, in a format that has its text in place of its function.
pub(crate) fn marker_role(start: u64, end: u64) -> Role {
    if start == end { Role::Mark } else { Role::PushedRange }
}

/// Older releases leave out the label's prefix.
pub(crate) fn copy_direction(label: &str) -> CopyDirection {
    let named = |direction: &CopyDirection| {
        direction.label().strip_prefix("MEMORY_COPY_")
            == Some(label.trim_start_matches("MEMORY_COPY_"))
    };
    CopyDirection::ALL.into_iter().find(named).unwrap_or(CopyDirection::Unknown)
}

pub(crate) fn allocation_operation(label: &str) -> Option<AllocationOperation> {
    AllocationOperation::ALL.into_iter().find(|operation| operation.label() == label)
}

/// A sample that did issue still carries a stall reason, which then means nothing.
pub(crate) fn wave_state(issued: bool, stall_reason: &[u8]) -> WaveState {
    if issued {
        return WaveState::Issued;
    }
    let named = |state: &WaveState| stall_reason.ends_with(state.label().as_bytes());
    WaveState::STALLS.into_iter().find(named).unwrap_or(WaveState::Unknown)
}

/// A sampled instruction. Its comment is `FILE:LINE`, followed by ` -> FILE:LINE` for each call
/// that it was inlined into.
pub(crate) fn location(instruction: &str, comment: &str, address: Option<(u64, u64)>) -> Location {
    const UNKNOWN_CODE: &str = "Unrecognized code object id, physical virtual address of PC:";
    if let Some(absolute) = comment.strip_prefix(UNKNOWN_CODE) {
        let address = absolute.parse().ok().map(|absolute| (0, absolute));
        return Location::new(Place { address, ..Place::default() });
    }
    let frame = |source: &str| {
        let (file, line) = source.rsplit_once(':')?;
        Some(Frame { function: None, line: Some((Name::new(file), line.parse().unwrap_or(0))) })
    };
    Location::new(Place {
        frames: comment.rsplit(" -> ").filter_map(frame).collect(),
        instruction: (!instruction.is_empty()).then(|| Name::new(instruction)),
        address,
    })
}

/// `Agent 2`, or by `--agent-index` `GPU 0`, or in older releases `2`. A trace has `-` for the space.
#[inline]
pub(crate) fn agent_key(label: &[u8]) -> Option<AgentKey> {
    let number = |digits| atoi_simd::parse_pos::<u32, false>(digits).ok();
    match label {
        [b'G', b'P', b'U', _, digits @ ..] => number(digits).map(AgentKey::Gpu),
        [b'A', b'g', b'e', b'n', b't', _, digits @ ..] | digits => {
            Some(AgentKey::Node(number(digits)?.into()))
        }
    }
}

/// A program that sets its own title has its arguments in what should be its path.
pub(crate) fn program_name(path: &str) -> String {
    let path = path.split_whitespace().next().unwrap_or_default();
    path.rsplit('/').next().unwrap_or_default().into()
}

/// A number such as `0x00007ffb26354000`.
pub(crate) fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
