//! Finds the call or range that launched each kernel and copy, by a merge on correlation ids.

use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::store::{Function, HostRow, Role, Row, Sorted, Sorter, WorkRow, first_moment};

/// The clocks of GPU and host may disagree a little. Work that starts earlier than this before a
/// call is of another run.
const MOST_SKEW_NANOS: u64 = 1_000_000_000;
const FILTER_BITS: u64 = 1 << 26;

/// A call or range that has the id of some work.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Launcher {
    correlation: u64,
    is_range: u64,
    /// Its place among the host rows.
    ordinal: u64,
    start: u64,
}

impl Row for Launcher {
    #[inline]
    fn key(&self) -> (u64, u64) {
        (self.correlation, self.is_range)
    }
}

pub(super) struct Work {
    /// In the order of the host rows; `order` is the launching one's ordinal.
    pub(super) joined: Sorted<WorkRow>,
    /// The rest; `order` is the time to launch it at.
    pub(super) alone: Sorted<WorkRow>,
}

/// Work joins the one call with its id. Where no call has it, it joins the one range that does.
pub(super) fn join(
    work: &Sorted<WorkRow>,
    host: &Sorted<HostRow>,
    functions: &[Function],
    launch_time: impl Fn(&WorkRow) -> u64,
) -> Result<Work, Error> {
    let launchers = launchers(work, host, functions)?;
    let (mut launchers, mut work) = (launchers.cursor()?, work.cursor()?);
    let (mut joined, mut alone) = (Sorter::default(), Sorter::default());
    while let Some(id) = work.peek().map(|row| row.correlation) {
        while launchers.next_if(|launcher| launcher.correlation < id)?.is_some() {}
        let first = launchers.next_if(|launcher| launcher.correlation == id)?;
        let only =
            first.filter(|first| launchers.peek().is_none_or(|next| next.key() != first.key()));
        while let Some(row) = work.next_if(|row| row.correlation == id)? {
            let start = first_moment(row.start, row.end);
            match only.filter(|by| start == 0 || by.start.saturating_sub(start) <= MOST_SKEW_NANOS)
            {
                Some(launcher) => joined.push(WorkRow { order: launcher.ordinal, ..row }),
                None => alone.push(WorkRow { order: launch_time(&row), ..row }),
            }
        }
    }
    Ok(Work { joined: joined.finish()?, alone: alone.finish()? })
}

/// Most calls launch nothing, so a bit per id keeps them from being sorted a second time.
fn launchers(
    work: &Sorted<WorkRow>,
    host: &Sorted<HostRow>,
    functions: &[Function],
) -> Result<Sorted<Launcher>, Error> {
    let mut launchers = Sorter::default();
    if work.is_empty() || host.is_empty() {
        return launchers.finish();
    }
    let bit = |id: u64| ((id % FILTER_BITS / 64) as usize, 1_u64 << (id % 64));
    let mut filter = vec![0_u64; FILTER_BITS as usize / 64];
    let (mut work, mut host) = (work.cursor()?, host.cursor()?);
    while let Some(row) = work.next()? {
        let (word, mask) = bit(row.correlation);
        filter[word] |= mask;
    }
    for ordinal in 0.. {
        let Some(row) = host.next()? else { break };
        let (correlation, (word, mask)) = (row.correlation, bit(row.correlation));
        if filter[word] & mask != 0 && correlation != 0 {
            let is_range = match functions[row.function as usize].role {
                Role::Call(_) => 0,
                Role::PushedRange | Role::StartedRange => 1,
                _ => continue,
            };
            launchers.push(Launcher { correlation, is_range, ordinal, start: row.key().0 });
        }
    }
    launchers.finish()
}
