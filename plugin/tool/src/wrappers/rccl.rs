//! RCCL calls, with their arguments and the communicators that they make.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use roctap_sdk::abi::kind;
use roctap_sdk::hook::{self, Arguments, Hooks};
use roctap_sdk::tables::{self, CollectiveShape};

use super::hip::{Tag, Traced};
use crate::gate::{PAUSABLE, TRACKING};
use crate::guest::contained;
use crate::record::{Origin, Site, What};
use crate::{clock, producer};

/// Polled in loops, by PyTorch's watchdog for one.
const QUERIES: [&str; 7] = [
    "ncclGetVersion",
    "ncclGetErrorString",
    "ncclGetLastError",
    "ncclCommGetAsyncError",
    "ncclCommCount",
    "ncclCommCuDevice",
    "ncclCommUserRank",
];

fn name_of(tag: u32) -> &'static str {
    tables::RCCL[Tag(tag).site().operation()].name
}

/// By operation.
static SHAPES: LazyLock<Vec<Option<CollectiveShape>>> =
    LazyLock::new(|| tables::RCCL.iter().map(|slot| CollectiveShape::of(slot.name)).collect());

struct Collective;

impl Hooks for Collective {
    type Frame = ();

    fn enter(tag: u32, arguments: &Arguments) {
        contained(|| {
            let shape = SHAPES[Tag(tag).site().operation()]?;
            let collective = What::Collective {
                communicator: arguments.word(shape.communicator),
                count: shape.count.map(|word| arguments.word(word)),
                data_type: arguments.word(shape.data_type) as u32,
                peer: shape.peer.map(|word| arguments.word(word) as i32),
                involves_all: shape.involves_all,
            };
            producer::with(|producer| producer.send(clock::stamp(), collective))
        });
    }

    fn exit(_: u32, (): (), _: &Arguments, _: u64) {}
}

struct Communicators;

impl Hooks for Communicators {
    type Frame = ();

    fn enter(_: u32, _: &Arguments) {}

    fn exit(tag: u32, (): (), arguments: &Arguments, result: u64) {
        const IN_PROGRESS: i32 = 7;
        let int = |word: usize| arguments.word(word) as i32;
        // SAFETY: RCCL has just written a communicator to each place that is read, unless it is null.
        let handle_at = |word: usize, index: usize| unsafe {
            (arguments.word(word) as *const u64)
                .as_ref()
                .map_or(0, |first| std::ptr::from_ref(first).add(index).read())
        };
        let send = |what: What| producer::send(clock::stamp(), what);
        contained(|| match name_of(tag) {
            _ if !matches!(result as i32, 0 | IN_PROGRESS) => {}
            "ncclCommInitRank" | "ncclCommInitRankConfig" => {
                // The unique id is on the stack. Its hash names the communicator without giving it away.
                let mut id = foldhash::quality::FixedState::default().build_hasher();
                (6..22).for_each(|word| id.write_u64(arguments.word(word)));
                send(What::Communicator {
                    handle: handle_at(0, 0),
                    origin: Origin::Founded { id: id.finish(), rank: int(2), size: int(1) },
                });
            }
            "ncclCommInitAll" => {
                for rank in 0..int(1) {
                    let origin = Origin::Founded { id: handle_at(0, 0), rank, size: int(1) };
                    send(What::Communicator { handle: handle_at(0, rank as usize), origin });
                }
            }
            "ncclCommSplit" => send(What::Communicator {
                handle: handle_at(3, 0),
                origin: Origin::Split { parent: arguments.word(0), color: int(1) },
            }),
            _ => send(What::CommunicatorDestroyed(arguments.word(0))),
        });
    }
}

/// # Safety
/// `table` is RCCL's dispatch table.
pub(super) unsafe fn wrap(table: &mut [usize], with_queries: bool) {
    for (operation, (function, slot)) in table.iter_mut().zip(tables::RCCL.iter()).enumerate() {
        let (words, Tag(tag)) =
            (slot.stack_words, Tag::new(Site::new(kind::RCCL_API, operation), slot));
        // SAFETY: the table gives each function's stack words.
        unsafe {
            if with_queries || !QUERIES.contains(&slot.name) {
                hook::wrap::<Traced>(function, words, tag, PAUSABLE);
            }
            if SHAPES[operation].is_some() {
                hook::wrap::<Collective>(function, words, tag, TRACKING);
            } else if slot.name.starts_with("ncclCommInit")
                || matches!(slot.name, "ncclCommSplit" | "ncclCommDestroy" | "ncclCommAbort")
            {
                hook::wrap::<Communicators>(function, words, tag, TRACKING);
            }
        }
    }
}
