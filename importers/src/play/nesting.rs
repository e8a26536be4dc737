//! Finds the ranges that cannot be pushed and popped, because they do not nest on their thread.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use crate::Error;
use crate::store::{Function, HostRow, Role, Row, Sorted, Sorter};

/// Under the timeline's own limit, beyond which a range becomes a mark.
const DEEPEST: usize = 500;

/// A place among the host rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Ordinal(pub(super) u64);

impl Row for Ordinal {
    fn key(&self) -> (u64, u64) {
        (self.0, 0)
    }
}

/// Of two ranges that cross, the later gives way. A range always gives way to a call.
pub(super) fn crossing_ranges(
    host: &Sorted<HostRow>,
    functions: &[Function],
) -> Result<Sorted<Ordinal>, Error> {
    let mut crossing = Sorter::default();
    if functions.iter().all(|function| function.role != Role::PushedRange) {
        return crossing.finish();
    }
    // What is open on each thread, outermost first: its end and, for a range, its place.
    let mut threads: HashMap<u32, Vec<(u64, Option<Ordinal>)>> = HashMap::default();
    let mut host = host.cursor()?;
    for ordinal in (0..).map(Ordinal) {
        let Some(row) = host.next()? else { break };
        let (start, end) = (row.key().0, row.start.max(row.end));
        let open = threads.entry(row.thread).or_default();
        while open.pop_if(|(outer_end, _)| *outer_end <= start).is_some() {}
        match functions[row.function as usize].role {
            Role::PushedRange => {
                let nests = open.last().is_none_or(|(outer_end, _)| end <= *outer_end);
                // A recording gives thread 0 to a range that another thread stopped.
                if nests && open.len() < DEEPEST && row.thread != 0 {
                    open.push((end, Some(ordinal)));
                } else {
                    crossing.push(ordinal);
                }
            }
            Role::Call(_) => {
                while let Some((_, crossed)) = open.pop_if(|(outer_end, _)| *outer_end < end) {
                    crossed.into_iter().for_each(|range| crossing.push(range));
                }
                if open.len() < DEEPEST {
                    open.push((end, None));
                }
            }
            _ => {}
        }
    }
    crossing.finish()
}
