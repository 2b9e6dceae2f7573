//! Which queue gets a free exporter.
//!
//! A queue with a request to make waits in one of three **lines**, by how its last requests went. The lines
//! share the exporters by time used, and so do the queues within a line. So a request that takes seconds to
//! fail is paid for by the keys that are failing. With no keys there is one queue, and none of this matters.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::time::Duration;

use super::timers::{Owner, QueueId, Timer, Timers};

/// What any request is charged at least.
const LEAST_COST: Duration = Duration::from_millis(1);
/// After this many failures in a row, of any keys, requests are spaced out.
const OUTAGE: u32 = 16;
const LONGEST_SPACING: Duration = Duration::from_micros(12_500);
/// The most successes that count towards a queue's merit.
const MOST_MERITS: u128 = 16;
/// At least this many retired keys are remembered, and at most twice as many.
const REMEMBERED: usize = 16_384;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Line {
    Working,
    /// It has failed once, or was waiting when others began to fail. The best and the worst by merit go in
    /// turn, so a key that has been working is soon tried, and none starves.
    Doubted,
    Failing,
}

/// What is known of a queue's past.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// The hash of its key, by which this outlives the key's retirement.
    key: u64,
    failures: u32,
    /// The time, on its line's clock, until which its last request has paid.
    paid_until: Duration,
    /// A number of requests. The more often and the more lately it has succeeded, the higher.
    merit: u128,
}

impl Standing {
    fn line(&self) -> Line {
        [Line::Working, Line::Doubted, Line::Failing][self.failures.min(2) as usize]
    }
}

#[derive(Default)]
struct Waiting {
    /// By position. Each has its merit.
    queues: BTreeMap<(u128, QueueId), u128>,
    /// The position of the last to be served.
    clock: Duration,
    used: Duration,
    /// The requests in flight that came from this line.
    requests: usize,
}

#[derive(Default)]
pub(super) struct Scheduler {
    pub(super) has_keys: bool,
    lanes: usize,
    lines: [Waiting; 3],
    is_best_next: bool,
    requests: u128,
    failures_in_a_row: u32,
    spacing: Duration,
    next_request: Timer,
    /// The newer and the older generation of retired keys.
    retired: [HashMap<u64, Standing>; 2],
}

impl Scheduler {
    pub(super) fn new(lanes: usize, first_backoff: Duration) -> Self {
        Self {
            lanes,
            spacing: LONGEST_SPACING.min(first_backoff / 8),
            ..Self::default()
        }
    }

    pub(super) fn recall(&mut self, key: u64) -> Standing {
        let former = self.retired.iter_mut().find_map(|it| it.remove(&key));
        former.unwrap_or(Standing {
            key,
            failures: 0,
            paid_until: Duration::ZERO,
            merit: self.requests,
        })
    }

    pub(super) fn remember(&mut self, standing: Standing) {
        if self.retired[0].len() >= REMEMBERED {
            self.retired[1] = mem::take(&mut self.retired[0]);
        }
        self.retired[0].insert(standing.key, standing);
    }

    /// A queue that `was_interrupted` by a probe goes to the front, to make the request that it meant to.
    pub(super) fn join(&mut self, id: QueueId, standing: Standing, was_interrupted: bool) {
        let waiting = &mut self.lines[standing.line() as usize];
        let position = match standing.line() {
            _ if was_interrupted => 0,
            Line::Doubted => standing.merit,
            // Even a newcomer moves the clock on, so a stream of them starves nobody.
            _ => standing
                .paid_until
                .max(waiting.clock + LEAST_COST)
                .as_nanos(),
        };
        waiting.queues.insert((position, id), standing.merit);
    }

    /// The line to serve now. Some of a pool is always kept from the queues that are likelier to fail.
    pub(super) fn next_line(&self, timers: &Timers) -> Option<Line> {
        let [_, doubted, failing] = self.lines.each_ref().map(|it| it.requests);
        let is_within = |used: usize, quarters: usize| {
            !self.has_keys || used < (self.lanes * quarters / 4).max(1)
        };
        let may_doubt = is_within(doubted + failing, 3);
        let lines = [
            (Line::Working, true),
            (Line::Doubted, may_doubt),
            (Line::Failing, may_doubt && is_within(failing, 2)),
        ];
        let waiting = |line: Line| &self.lines[line as usize];
        lines
            .into_iter()
            .filter_map(|(line, may)| (may && !waiting(line).queues.is_empty()).then_some(line))
            .min_by_key(|&line| waiting(line).used)
            .filter(|_| timers.has_fired(&self.next_request))
    }

    pub(super) fn pop(&mut self, timers: &Timers) -> Option<(QueueId, Line)> {
        let line = self.next_line(timers)?;
        // A line that has been passed over saves nothing up.
        let used = self.lines[line as usize].used;
        self.lines
            .iter_mut()
            .for_each(|it| it.used = it.used.max(used));
        self.is_best_next ^= line == Line::Doubted;
        let queues = &mut self.lines[line as usize].queues;
        let ((position, id), _) = match line == Line::Doubted && self.is_best_next {
            true => queues.pop_last()?,
            false => queues.pop_first()?,
        };
        if line != Line::Doubted {
            let clock = &mut self.lines[line as usize].clock;
            *clock = (*clock).max(Duration::from_nanos(position as u64));
        }
        Some((id, line))
    }

    pub(super) fn begin_request(&mut self, line: Line, timers: &mut Timers) {
        self.lines[line as usize].requests += 1;
        self.requests += 1;
        if self.has_keys && self.failures_in_a_row >= OUTAGE {
            self.next_request = timers.start(Owner::Nobody, self.spacing);
        }
    }

    /// A request has sent something, for one of so many `queues`.
    pub(super) fn reward(&mut self, standing: &mut Standing, queues: usize, timers: &mut Timers) {
        // One success is worth a round of every queue.
        let (round, now) = (queues as u128, self.requests);
        standing.merit = (standing.merit.max(now) + round).min(now + MOST_MERITS * round);
        (standing.failures, self.failures_in_a_row) = (0, 0);
        timers.cancel(&mut self.next_request);
    }

    /// A request from `line` has failed.
    pub(super) fn demote(&mut self, standing: &mut Standing, line: Line) {
        standing.failures = standing.failures.saturating_add(1);
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        if line == Line::Working && self.failures_in_a_row > 1 {
            // Many may have gone down together, and must not all be found out at the others' expense.
            let [working, doubted, _] = &mut self.lines;
            let crowd = mem::take(&mut working.queues).into_iter();
            doubted
                .queues
                .extend(crowd.map(|((_, id), merit)| ((merit, id), merit)));
        }
    }

    /// Charges a request that came from `line` to the line that its queue belongs in now.
    pub(super) fn end_request(&mut self, standing: &mut Standing, line: Line, took: Duration) {
        let (cost, new_line) = (took.max(LEAST_COST), standing.line());
        self.lines[line as usize].requests -= 1;
        if (line, new_line) == (Line::Doubted, Line::Failing) {
            self.lines[line as usize].used += cost;
        }
        let waiting = &mut self.lines[new_line as usize];
        standing.paid_until = waiting.clock + cost;
        waiting.used += cost;
    }
}
