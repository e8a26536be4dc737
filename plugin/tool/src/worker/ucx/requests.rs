//! Pairs each request's submission with its completion.
//!
//! A request is only an address, which UCX hands out again at once. Its completion can come before
//! its submitting call returns: from inside that call, or from another thread. What always holds
//! is that it ends after its call began, and before the next call that is given it returns. So
//! calls are taken in the order of their returns: one that waits for UCX's lock can begin before
//! any number of the request's earlier uses.

use std::collections::BTreeMap;

use foldhash::HashMap;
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

enum Step {
    Returned(Submission),
    Ended(Ending),
}

impl Step {
    fn time(&self) -> Timestamp {
        match self {
            Self::Returned(submission) => submission.interval.end,
            Self::Ended(ending) => ending.time,
        }
    }
}

#[derive(Default)]
pub(super) struct Requests {
    unsorted: Vec<Step>,
    pending: HashMap<u64, Submission>,
    /// Completions whose calls have not returned, by request and time.
    early: BTreeMap<(u64, Timestamp), Completion>,
}

impl Requests {
    pub(super) fn submit(&mut self, submission: Submission) {
        self.unsorted.push(Step::Returned(submission));
    }

    pub(super) fn complete(&mut self, ending: Ending) {
        self.unsorted.push(Step::Ended(ending));
    }

    /// Pairs what happened up to `now`, all of which has been handed in.
    pub(super) fn pair(&mut self, now: Timestamp, mut end: impl FnMut(Submission, Ending)) {
        let mut steps = std::mem::take(&mut self.unsorted);
        steps.sort_by_key(Step::time);
        for step in steps.drain(..steps.partition_point(|step| step.time() <= now)) {
            match step {
                Step::Returned(submission) => self.hand_out(submission, &mut end),
                Step::Ended(ending) => match self.pending.remove(&ending.completion.request) {
                    Some(owner) => end(owner, ending),
                    None => self.keep_early(ending),
                },
            }
        }
        self.unsorted = steps;
    }

    pub(super) fn abandon(&mut self, now: Timestamp, mut end: impl FnMut(Submission, Ending)) {
        self.pair(Timestamp(u64::MAX), &mut end);
        self.pending.drain().for_each(|(_, submission)| end(submission, Ending::unseen(now)));
    }

    fn hand_out(&mut self, submission: Submission, end: &mut impl FnMut(Submission, Ending)) {
        let (request, interval) = (submission.call.request, submission.interval);
        let during_call = (request, interval.start)..=(request, Timestamp(u64::MAX));
        if let Some(((_, time), completion)) =
            self.early.extract_if(during_call, |_, _| true).next()
        {
            end(submission, Ending { time, completion });
        } else if self.pending.len() >= MOST_PENDING {
            end(submission, Ending::unseen(interval.end));
        } else if let Some(previous) = self.pending.insert(request, submission) {
            // Its request has gone to another, so it has ended unseen, as with a destroyed worker.
            end(previous, Ending::unseen(interval.start));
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

        /// Each use of a request takes 100 ns of its own. Its call may begin many uses earlier, and
        /// may return after the completion. A call is handed in at its start or at its end.
        #[test]
        fn each_completion_meets_its_own_submission(
            uses in prop::collection::vec((0..3_u64, 0..600_u64, any::<bool>(), any::<bool>()), 1..60),
            round in 1..400_u64,
        ) {
            let mut reports = Vec::new();
            for (number, &(request, wait, returns_late, sent_at_start)) in (10..).zip(&uses) {
                let base = 100 * number;
                let (start, end) = (base - wait, base + if returns_late { 60 } else { 20 });
                let submitted = submission(request, number, Interval::new(start, end));
                reports.push((if sent_at_start { start } else { end }, Step::Returned(submitted)));
                reports.push((base + 40, Step::Ended(ending(request, number, base + 40))));
            }
            reports.sort_by_key(|(time, _)| *time);
            let (mut requests, mut pairs) = (Requests::default(), Vec::new());
            let mut end = |submission: Submission, ending: Ending| pairs.push((submission.call.tag, ending.completion.tag));
            for (time, report) in reports {
                requests.pair(Timestamp((time - 1) / round * round), &mut end);
                requests.unsorted.push(report);
            }
            requests.abandon(Timestamp(u64::MAX), end);
            pairs.sort_unstable();
            prop_assert_eq!(pairs, (10..).take(uses.len()).map(|number| (number, number)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_lost_completion_or_submission_shifts_nothing() {
        let (mut requests, mut ends) = (Requests::default(), Vec::new());
        requests.complete(ending(9, 0, 5));
        requests.submit(submission(9, 1, Interval::new(10, 20)));
        requests.submit(submission(9, 2, Interval::new(30, 40)));
        requests.complete(ending(9, 2, 50));
        requests.pair(Timestamp(50), |submission, ending| {
            ends.push((submission.call.tag, ending.time.0, ending.completion.status));
        });
        assert_eq!(ends, [(1, 30, Status::IN_PROGRESS), (2, 50, Status::OK)]);
    }

    #[test]
    fn memory_is_bounded_and_no_transfer_is_lost() {
        let (mut requests, mut ended) = (Requests::default(), 0);
        for number in 0..100_000 {
            requests.submit(submission(2 * number, 0, Interval::new(number, number)));
            requests.complete(ending(2 * number + 1, 0, number));
            requests.pair(Timestamp(number), |_, _| ended += 1);
        }
        assert!(requests.pending.len() <= MOST_PENDING && requests.early.len() <= MOST_EARLY);
        requests.abandon(Timestamp(100_000), |_, _| ended += 1);
        assert_eq!(ended, 100_000);
    }
}
