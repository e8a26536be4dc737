//! An external merge sort of fixed-size rows, quickest on the nearly sorted ones of a recording.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::thread::JoinHandle;

use bytemuck::Pod;

use super::block;
use super::spill::Spill;
use crate::Error;

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 4 << 20 };
/// What is in memory of each run that is being merged.
const BLOCK_BYTES: usize = if cfg!(test) { 100 } else { 32 << 10 };

pub(crate) trait Row: Pod + Send {
    /// Rows with equal keys keep their order.
    fn key(&self) -> (u64, u64);
}

pub(crate) struct Sorter<R> {
    rows: Vec<R>,
    /// Sorts and writes the previous run while the next one fills, then returns its buffer.
    earlier: Option<JoinHandle<(Sorted<R>, Vec<R>)>>,
}

impl<R> Default for Sorter<R> {
    fn default() -> Self {
        Self { rows: Vec::new(), earlier: None }
    }
}

impl<R: Row> Sorter<R> {
    #[inline]
    pub(crate) fn push(&mut self, row: R) {
        self.rows.push(row);
        if self.rows.len() >= RUN_BYTES / size_of::<R>() {
            self.end_run();
        }
    }

    pub(crate) fn finish(mut self) -> Result<Sorted<R>, Error> {
        let (mut sorted, _) = self.wait();
        sorted.add_run(&mut self.rows);
        sorted.spill.check()?;
        Ok(sorted)
    }

    #[cold]
    fn end_run(&mut self) {
        let (mut sorted, buffer) = self.wait();
        let mut rows = std::mem::replace(&mut self.rows, buffer);
        self.earlier = Some(std::thread::spawn(move || {
            sorted.add_run(&mut rows);
            (sorted, rows)
        }));
    }

    fn wait(&mut self) -> (Sorted<R>, Vec<R>) {
        match self.earlier.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => (
                Sorted { spill: Spill::default(), blocks: Vec::new(), runs: Vec::new() },
                Vec::new(),
            ),
        }
    }
}

/// Records are written as they end, so most are in place or just behind it. Insertion sorts those
/// in linear time; once it has moved too much, the general sort takes over.
fn sort_nearly_sorted<R: Row>(rows: &mut [R]) {
    let mut moves_left = 4 * rows.len();
    for index in 1..rows.len() {
        let key = rows[index].key();
        if rows[index - 1].key() > key {
            let moves = rows[..index].iter().rev().take_while(|row| row.key() > key).count();
            let Some(left) = moves_left.checked_sub(moves) else { return rows.sort_by_key(R::key) };
            moves_left = left;
            rows[index - moves..=index].rotate_right(1);
        }
    }
}

pub(crate) struct Sorted<R> {
    spill: Spill,
    /// The place of each block, and its number of rows.
    blocks: Vec<(Range<u64>, usize)>,
    /// Each run's first row and blocks.
    runs: Vec<(R, Range<usize>)>,
}

impl<R: Row> Sorted<R> {
    /// Empties `rows`.
    fn add_run(&mut self, rows: &mut Vec<R>) {
        sort_nearly_sorted(rows);
        if let Some(&first) = rows.first() {
            let (first_block, mut packed) = (self.blocks.len(), Vec::new());
            for rows in rows.chunks(BLOCK_BYTES.div_ceil(size_of::<R>())) {
                let start = self.spill.len();
                packed.clear();
                block::pack(rows, &mut packed);
                self.spill.append(&packed);
                self.blocks.push((start..self.spill.len(), rows.len()));
            }
            self.runs.push((first, first_block..self.blocks.len()));
        }
        rows.clear();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(crate) fn cursor(&self) -> Result<Cursor<'_, R>, Error> {
        let unread =
            |(_, blocks): &(R, Range<usize>)| Run { unread: blocks.clone(), ..Run::default() };
        let firsts = self.runs.iter().enumerate();
        let mut cursor = Cursor {
            sorted: self,
            packed: Vec::new(),
            current: Run::default(),
            current_index: 0,
            runs: self.runs.iter().map(unread).collect(),
            waiting: firsts.map(|(index, (first, _))| Reverse((first.key(), index))).collect(),
        };
        cursor.settle()?;
        Ok(cursor)
    }
}

/// Goes through sorted rows.
pub(crate) struct Cursor<'a, R> {
    sorted: &'a Sorted<R>,
    packed: Vec<u8>,
    /// The run with the least row, taken out of `runs`.
    current: Run<R>,
    current_index: usize,
    runs: Vec<Run<R>>,
    /// The other runs that have rows left, by their next key.
    waiting: BinaryHeap<Reverse<((u64, u64), usize)>>,
}

struct Run<R> {
    block: Vec<R>,
    next: usize,
    unread: Range<usize>,
}

impl<R> Default for Run<R> {
    fn default() -> Self {
        Self { block: Vec::new(), next: 0, unread: 0..0 }
    }
}

impl<R: Row> Cursor<'_, R> {
    #[inline]
    pub(crate) fn peek(&self) -> Option<&R> {
        self.current.block.get(self.current.next)
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<R>, Error> {
        self.next_if(|_| true)
    }

    #[inline]
    pub(crate) fn next_if(&mut self, wanted: impl FnOnce(&R) -> bool) -> Result<Option<R>, Error> {
        let Some(&row) = self.peek().filter(|row| wanted(row)) else { return Ok(None) };
        self.current.next += 1;
        if !self.current_is_least() {
            self.settle()?;
        }
        Ok(Some(row))
    }

    #[inline]
    fn current_is_least(&self) -> bool {
        self.peek().is_some_and(|row| {
            self.waiting.peek().is_none_or(|other| (row.key(), self.current_index) < other.0)
        })
    }

    /// Makes the run with the least row the current one.
    fn settle(&mut self) -> Result<(), Error> {
        self.refill()?;
        if self.current_is_least() {
            return Ok(());
        }
        let Some(Reverse((_, index))) = self.waiting.pop() else { return Ok(()) };
        if let Some(key) = self.peek().map(R::key) {
            self.waiting.push(Reverse((key, self.current_index)));
            self.runs[self.current_index] = std::mem::take(&mut self.current);
        }
        (self.current, self.current_index) = (std::mem::take(&mut self.runs[index]), index);
        self.refill()
    }

    fn refill(&mut self) -> Result<(), Error> {
        let Run { block, next, unread } = &mut self.current;
        if *next == block.len()
            && let Some(index) = unread.next()
        {
            let (bytes, rows) = &self.sorted.blocks[index];
            self.packed.resize((bytes.end - bytes.start) as usize, 0);
            self.sorted.spill.read(bytes.start, &mut self.packed)?;
            block::unpack(&self.packed, *rows, block);
            *next = 0;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Row for [u64; 2] {
        fn key(&self) -> (u64, u64) {
            (self[0], 0)
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sorts_as_the_stable_sort_does(
            jitters in prop::collection::vec(any::<u64>(), 0..40_000),
            disorder in prop::sample::select(vec![1, 8, 300, 1 << 40]),
        ) {
            let mut rows: Vec<[u64; 2]> =
                (0..).zip(jitters).map(|(index, jitter)| [index + jitter % disorder, index]).collect();
            let mut sorter = Sorter::default();
            rows.iter().for_each(|row| sorter.push(*row));
            let sorted = sorter.finish().unwrap();
            let mut cursor = sorted.cursor().unwrap();
            rows.sort_by_key(Row::key);
            prop_assert!(std::iter::from_fn(|| cursor.next().unwrap()).eq(rows));
        }
    }
}
