//! The arguments of RCCL calls. `communicator` and `sequence` are equal on all ranks of one
//! collective, which lines the ranks up in a merged trace.

use std::hash::BuildHasher;

use foldhash::HashMap;
use roctap_sdk::tables;
use roctap_timeline::{Argument, Name, Value};

use crate::record::Origin;

#[derive(Default)]
pub(super) struct Communicators(HashMap<u64, Communicator>);

struct Communicator {
    id: u64,
    /// This rank and the number of ranks; RCCL does not say them for a split.
    place: Option<(i32, i32)>,
    collectives: u64,
    splits: u64,
}

impl Communicator {
    fn new(id: u64, place: Option<(i32, i32)>) -> Self {
        Self { id, place, collectives: 0, splits: 0 }
    }
}

impl Communicators {
    pub(super) fn add(&mut self, handle: u64, origin: Origin) {
        let communicator = match origin {
            Origin::Founded { id, rank, size } => Communicator::new(id, Some((rank, size))),
            Origin::Split { parent, color } => {
                let parent = self.get(parent);
                parent.splits += 1;
                Communicator::new(
                    foldhash::quality::FixedState::default().hash_one((
                        parent.id,
                        parent.splits,
                        color,
                    )),
                    None,
                )
            }
        };
        self.0.insert(handle, communicator);
    }

    pub(super) fn remove(&mut self, handle: u64) {
        self.0.remove(&handle);
    }

    /// One that was made by a function that we do not know goes by its handle.
    fn get(&mut self, handle: u64) -> &mut Communicator {
        self.0.entry(handle).or_insert_with(|| Communicator::new(handle, None))
    }

    /// Counts a call and describes it.
    pub(super) fn describe(
        &mut self,
        handle: u64,
        count: Option<u64>,
        data_type: u32,
        peer: Option<i32>,
        involves_all: bool,
    ) -> Vec<Argument> {
        let communicator = self.get(handle);
        communicator.collectives += u64::from(involves_all);
        let data_type = tables::data_type(data_type);
        let signed = |number: i32| Value::Signed(number.into());
        [
            ("count", count.map(Value::Unsigned)),
            (
                "bytes",
                count
                    .zip(data_type)
                    .map(|(count, (_, size))| Value::Unsigned(count.saturating_mul(size))),
            ),
            ("datatype", data_type.map(|(name, _)| Value::Text(Name::new(name)))),
            (if involves_all { "root" } else { "peer" }, peer.map(signed)),
            ("communicator", Some(Value::Pointer(communicator.id))),
            ("rank", communicator.place.map(|(rank, _)| signed(rank))),
            ("ranks", communicator.place.map(|(_, size)| signed(size))),
            ("sequence", involves_all.then_some(Value::Unsigned(communicator.collectives))),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some(Argument { key, value: value? }))
        .collect()
    }
}
