//! The code objects of a process over time, and a cache of the places in them.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use quick_cache::unsync::Cache;
use roctap_timeline::{Location, Name, Timestamp};

use super::describe::{Described, Describer};
use super::{CodeObject, bare_name};
use crate::disassembly::Processor;

/// About 12 MiB.
const CACHED_PLACES: usize = 32_768;
/// An unloaded object is kept until others that weigh this much have been unloaded after it, and
/// for as long as its samples and traces can be under way.
const UNLOADED_BYTES: u64 = 8 << 20;
const UNLOADED_NANOS: u64 = 10_000_000_000;
const LEAST_WEIGHT_BYTES: u64 = 4096;
/// The loader maps an object at a page boundary.
const PAGE_BYTES: u64 = 4096;
/// A GPU that preloads a kernel's arguments skips this much of it.
const PRELOAD_BYTES: u64 = 256;

/// The code objects of one process.
pub struct CodeObjects {
    objects: HashMap<u64, Kept>,
    /// The id of each unloaded object, earliest first.
    unloaded: VecDeque<u64>,
    unloaded_bytes: u64,
    /// By id and ELF address.
    places: Cache<(u64, u64), Described>,
    /// By absolute address. Any load or unload empties it.
    owners: Cache<u64, Owner>,
    describer: Describer,
}

struct Kept {
    object: CodeObject,
    /// `u64::MAX` while it is loaded.
    unloaded_at: u64,
    /// Whether `places` may have addresses of it.
    was_asked_for: bool,
}

/// What an absolute address meant for some time.
#[derive(Clone)]
struct Owner {
    times: Range<u64>,
    place: (u64, u64),
}

impl Default for CodeObjects {
    fn default() -> Self {
        Self {
            objects: HashMap::default(),
            unloaded: VecDeque::new(),
            unloaded_bytes: 0,
            places: Cache::new(CACHED_PLACES),
            owners: Cache::new(CACHED_PLACES),
            describer: Describer::default(),
        }
    }
}

impl CodeObjects {
    /// Adds an object, in place of any with its id.
    pub fn insert(&mut self, object: CodeObject) {
        let id = object.id;
        let kept = Kept { object, unloaded_at: u64::MAX, was_asked_for: false };
        if let Some(former) = self.objects.insert(id, kept) {
            if former.was_asked_for {
                self.places.retain(|(owner, _), _| *owner != id);
            }
            if former.unloaded_at != u64::MAX {
                self.unloaded.retain(|unloaded| *unloaded != id);
                self.unloaded_bytes -= former.weight();
            }
        }
        self.forget_owners();
    }

    /// Says that an object was unloaded at `time`. What happened before is still found in it.
    pub fn unload(&mut self, id: u64, time: Timestamp) {
        let Some(kept) = self.objects.get_mut(&id).filter(|kept| kept.unloaded_at == u64::MAX)
        else {
            return;
        };
        kept.unloaded_at = time.0.min(u64::MAX - 1);
        self.unloaded_bytes += kept.weight();
        self.unloaded.push_back(id);
        while let Some(oldest) = self.unloaded.pop_front_if(|oldest| {
            let oldest = &self.objects[oldest];
            self.unloaded_bytes - oldest.weight() >= UNLOADED_BYTES
                && time.since(Timestamp(oldest.unloaded_at)) > UNLOADED_NANOS
        }) {
            self.unloaded_bytes -= self.objects.remove(&oldest).map_or(0, |kept| kept.weight());
        }
        self.forget_owners();
    }

    /// The place of a PC sample: `offset` counts from the load base of the object `id`, or is an
    /// absolute address if `id` is 0.
    #[inline]
    pub fn locate(&mut self, id: u64, offset: u64, time: Timestamp) -> Location {
        let address = self.objects.get(&id).map_or(offset, |kept| kept.object.elf_address(offset));
        self.describe(id, address, time).location
    }

    /// The text and the length of an instruction. `address` is an ELF address, as in a thread
    /// trace, or absolute if `id` is 0.
    pub fn instruction(&mut self, id: u64, address: u64, time: Timestamp) -> Option<(Name, u8)> {
        let found = self.describe(id, address, time);
        Some((found.location.instruction.clone()?, found.bytes))
    }

    /// All that are kept, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &CodeObject> {
        self.objects.values().map(|kept| &kept.object)
    }

    /// A GPU, such as `gfx950`, whose instructions were asked for and no library could disassemble.
    pub fn lacks_disassembler_for(&self) -> Option<&'static str> {
        self.describer.disassemblers.missing()
    }

    /// `address` is an ELF address, or absolute if `id` is 0.
    #[inline]
    pub(crate) fn describe(&mut self, id: u64, address: u64, time: Timestamp) -> Described {
        let place = if id == 0 { self.owner(address, time) } else { (id, address) };
        match self.places.get(&place) {
            Some(described) => described.clone(),
            None => self.describe_anew(place),
        }
    }

    #[cold]
    fn describe_anew(&mut self, (id, address): (u64, u64)) -> Described {
        // It is not cached, since the object's load may be reported later than its samples.
        let Some(kept) = self.objects.get_mut(&id) else { return Described::unknown(id, address) };
        kept.was_asked_for = true;
        let described = self.describer.describe(&kept.object, address);
        self.places.insert((id, address), described.clone());
        described
    }

    /// Of the objects that have held `address`, the first that was still loaded at `time`.
    fn owner(&mut self, address: u64, time: Timestamp) -> (u64, u64) {
        let time = time.0.min(u64::MAX - 1);
        if let Some(owner) = self.owners.get(&address).filter(|owner| owner.times.contains(&time)) {
            return owner.place;
        }
        let mut owner = Owner { times: 0..u64::MAX, place: (0, address) };
        for Kept { object, unloaded_at, .. } in self.objects.values() {
            if !object.loaded.as_ref().is_some_and(|loaded| loaded.contains(&address)) {
                continue;
            }
            if *unloaded_at <= time {
                owner.times.start = owner.times.start.max(*unloaded_at);
            } else if (*unloaded_at, owner.place.0) < (owner.times.end, object.id) {
                owner.times.end = *unloaded_at;
                owner.place = (object.id, address.wrapping_sub(object.load_delta));
            }
        }
        self.owners.insert(address, owner.clone());
        owner.place
    }

    fn forget_owners(&mut self) {
        if !self.owners.is_empty() {
            self.owners.clear();
        }
    }

    pub(crate) fn assume_processor(&mut self, name: &str) {
        self.describer.assumed_processor = Processor::named(name);
    }

    /// Works out where an unplaced object was loaded from the absolute address at which a wave of
    /// `kernel` began, if just one function fits. Returns that object's id.
    pub(crate) fn infer_load_address(&mut self, entry: u64, kernel: Option<&str>) -> Option<u64> {
        let kernel = kernel.map(bare_name);
        let mut fits = Vec::new();
        for object in self.iter().filter(|object| object.loaded.is_none()) {
            for function in &object.elf().functions {
                let load_address = [0, PRELOAD_BYTES].into_iter().find_map(|skipped| {
                    let start = function.addresses.start.checked_add(skipped)?;
                    entry.checked_sub(start).filter(|address| address.is_multiple_of(PAGE_BYTES))
                });
                let is_named = |kernel: &String| *kernel == bare_name(function.name());
                let load_address = load_address.filter(|_| kernel.as_ref().is_none_or(is_named));
                fits.extend(load_address.map(|address| (object.id, address)));
            }
        }
        let [(id, address)] = fits[..] else { return None };
        self.objects.get_mut(&id)?.object.place(address);
        self.forget_owners();
        Some(id)
    }

    /// Takes back what [`Self::infer_load_address`] worked out.
    pub(crate) fn unplace(&mut self, id: u64) {
        if let Some(kept) = self.objects.get_mut(&id) {
            (kept.object.loaded, kept.object.load_delta) = (None, 0);
        }
        self.forget_owners();
    }
}

impl Kept {
    fn weight(&self) -> u64 {
        self.object.image.len().max(LEAST_WEIGHT_BYTES)
    }
}
