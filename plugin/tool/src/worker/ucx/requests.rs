//! Pairs each request's submission with its completion.
//!
//! A request is only an address, which UCX hands out again at once. Its completion can come before
//! its submitting call returns: from inside that call, or from another thread. What always holds
//! is that it ends after its call began, and before the next call that is given it returns.

use std::collections::BTreeMap;

use roctap_timeline::Timestamp;
use roctap_ucx_report::{Completion, Status, UNKNOWN_BYTES};

use super::Submission;

/// About 8 MiB. A transfer beyond these ends with its call, as unfinished.
const MOST_PENDING: usize = 65_536;
/// Nearly all that stay this long belong to calls that were not traced.
const MOST_EARLY: usize = 4096;

/// How and when a transfer ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub(super) time: Timestamp,
    pub(super) completion: Completion,
}

impl Ending {
    fn unseen(time: Timestamp) -> Self {
        let status = Status::IN_PROGRESS;
        Self { time, completion: Completion { request: 0, bytes: UNKNOWN_BYTES, tag: 0, status } }
    }
}

/// A request and a time.
type Key = (u64, Timestamp);

#[derive(Default)]
pub(super) struct Requests {
    /// By the start of the call.
    pending: BTreeMap<Key, Submission>,
    /// Completions whose submissions have not come.
    early: BTreeMap<Key, Completion>,
}

impl Requests {
    pub(super) fn submit(
        &mut self,
        submission: Submission,
        mut end: impl FnMut(Submission, Ending),
    ) {
        let key = (submission.call.request, submission.interval.start);
        let since_start = key..=(key.0, Timestamp(u64::MAX));
        if let Some(((_, time), completion)) =
            self.early.extract_if(since_start, |_, _| true).next()
        {
            end(submission, Ending { time, completion });
        } else if self.pending.len() >= MOST_PENDING {
            end(submission, Ending::unseen(submission.interval.end));
        } else if let Some(same_tick) = self.pending.insert(key, submission) {
            end(same_tick, Ending::unseen(same_tick.interval.end));
        }
    }

    pub(super) fn complete(&mut self, ending: Ending, mut end: impl FnMut(Submission, Ending)) {
        let (request, time) = (ending.completion.request, ending.time);
        let begun = (request, Timestamp(0))..=(request, time);
        let Some((_, mut owner)) = self.pending.extract_if(begun.clone(), |_, _| true).next()
        else {
            return self.keep_early(ending);
        };
        // An owner whose request has gone to another has ended unseen, as with a destroyed worker.
        for (_, next) in self.pending.extract_if(begun, |_, next| next.interval.end < time) {
            end(std::mem::replace(&mut owner, next), Ending::unseen(next.interval.start));
        }
        end(owner, ending);
    }

    pub(super) fn abandon(&mut self, now: Timestamp, mut end: impl FnMut(Submission, Ending)) {
        for submission in std::mem::take(&mut self.pending).into_values() {
            end(submission, Ending::unseen(now));
        }
    }

    fn keep_early(&mut self, ending: Ending) {
        if self.early.len() >= MOST_EARLY {
            let mut times: Vec<Timestamp> = self.early.keys().map(|(_, time)| *time).collect();
            let median = *times.select_nth_unstable(MOST_EARLY / 2).1;
            self.early.retain(|(_, time), _| *time > median);
        }
        self.early.insert((ending.completion.request, ending.time), ending.completion);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use roctap_timeline::{Interval, ThreadId};
    use roctap_ucx_report::{Call, Function};

    use super::*;

    /// Its tag is its `number`, and so is that of its completion.
    fn submission(request: u64, number: u64, interval: Interval) -> Submission {
        let (function, status) = (Function::ucp_tag_recv_nbx, Status::IN_PROGRESS);
        let call = Call { bytes: 0, tag: number, endpoint: 0, request, function, status };
        Submission { call, thread: ThreadId(1), interval, correlation: None }
    }

    fn ending(request: u64, number: u64, time: u64) -> Ending {
        let completion = Completion { request, bytes: 0, tag: number, status: Status::OK };
        Ending { time: Timestamp(time), completion }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        /// Each use of a request takes 100 ns of its own. Its call may begin in the previous use,
        /// waiting for the worker's lock, and may return after the completion.
        #[test]
        fn each_completion_meets_its_own_submission(
            uses in prop::collection::vec((0..3_u64, any::<bool>(), any::<bool>(), any::<bool>()), 1..60),
        ) {
            let mut reports = Vec::new();
            for (number, &(request, waits, returns_late, sent_at_start)) in (1..).zip(&uses) {
                let base = 100 * number;
                let (start, end) = (if waits { base - 70 } else { base }, base + if returns_late { 60 } else { 20 });
                // Had the next call begun too, the times could not tell the two apart.
                let sent_at_start = sent_at_start || uses.get(number as usize).is_some_and(|next| next.1);
                let submitted = submission(request, number, Interval::new(start, end));
                reports.push((if sent_at_start { start } else { end }, Ok(submitted)));
                reports.push((base + 40, Err(ending(request, number, base + 40))));
            }
            reports.sort_by_key(|(time, _)| *time);
            let (mut requests, mut pairs) = (Requests::default(), Vec::new());
            for (_, report) in reports {
                let end = |submission: Submission, ending: Ending| pairs.push((submission.call.tag, ending.completion.tag));
                match report {
                    Ok(submission) => requests.submit(submission, end),
                    Err(ending) => requests.complete(ending, end),
                }
            }
            pairs.sort_unstable();
            prop_assert_eq!(pairs, (1..=uses.len() as u64).map(|number| (number, number)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_lost_completion_or_submission_shifts_nothing() {
        let (mut requests, mut ends) = (Requests::default(), Vec::new());
        let mut end = |submission: Submission, ending: Ending| {
            ends.push((submission.call.tag, ending.time.0, ending.completion.status));
        };
        requests.complete(ending(9, 0, 5), &mut end);
        requests.submit(submission(9, 1, Interval::new(10, 20)), &mut end);
        requests.submit(submission(9, 2, Interval::new(30, 40)), &mut end);
        requests.complete(ending(9, 2, 50), &mut end);
        assert_eq!(ends, [(1, 30, Status::IN_PROGRESS), (2, 50, Status::OK)]);
    }

    #[test]
    fn memory_is_bounded_and_no_transfer_is_lost() {
        let (mut requests, mut ended) = (Requests::default(), 0);
        for number in 0..100_000 {
            requests.submit(submission(2 * number, 0, Interval::new(number, number)), |_, _| {
                ended += 1
            });
            requests.complete(ending(2 * number + 1, 0, number), |_, _| unreachable!());
        }
        assert!(requests.pending.len() <= MOST_PENDING && requests.early.len() <= MOST_EARLY);
        requests.abandon(Timestamp(100_000), |_, _| ended += 1);
        assert_eq!(ended, 100_000);
    }
}
