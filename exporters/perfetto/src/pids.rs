//! Keeps processes apart that have the same id, as those of different containers or hosts do.

use foldhash::HashSet;

/// Above every Linux pid, and leaves the original readable.
const STEP: u32 = 10_000_000;

/// The process and thread ids in use in one file.
#[derive(Default)]
pub struct Pids(HashSet<u32>);

impl Pids {
    /// Claims a process's ids, and returns what must be added to each to make it unique.
    pub fn claim(&mut self, ids: &[u32]) -> u32 {
        let is_free =
            |offset: &u32| ids.iter().all(|id| !self.0.contains(&id.wrapping_add(*offset)));
        // Two hundred steps fit in Perfetto's 31 bits; then finer ones serve.
        let mut offsets =
            (0..200).map(|n| n * STEP).chain((1..STEP / 1009).map(|n| STEP / 2 + n * 1009));
        let offset = offsets.find(is_free).unwrap_or(0);
        self.0.extend(ids.iter().map(|id| id.wrapping_add(offset)));
        offset
    }
}
