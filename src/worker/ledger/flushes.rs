//! The flushes in progress. Each goes through three stages, and none overtakes an earlier one.
//!
//! 1. It waits for a pass of every collector. Then it marks the end of the queue.
//! 2. It waits until every item before its mark is in a batch. Then the **barrier** moves past its
//!    ticket.
//! 3. It waits for every lane to pass the barrier. A lane settles the batch that it holds, runs its
//!    exporter's `flush` hook, and only then takes another batch.
//!
//! So a flush outlasts every batch with one of its items, whatever order they finish in, and never
//! waits for a batch that was cut after them. Each stage looks only at its oldest flush, so many
//! flushes at once cost no more each.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use super::Ticket;
use crate::worker::outcome::WorkerError;

#[derive(Default)]
pub(super) struct Flushes {
    running: BTreeMap<Ticket, Flush>,
    /// Tickets below this have a mark.
    marked: Ticket,
    /// Tickets below this have all their items in batches.
    barrier: Ticket,
    /// Items given up from the batches of the flushes that have ended.
    given_up: u64,
    /// Items given up from batches that only a future flush will cover.
    given_up_ahead: u64,
}

struct Flush {
    /// The number of the pass that it waits for.
    pass: u64,
    mark: u64,
    /// Items given up from the batches that it is the first flush to cover.
    given_up: u64,
    fault: Option<WorkerError>,
    has_caller: bool,
}

impl Flushes {
    pub(super) fn begin(&mut self, ticket: Ticket, pass: u64) {
        let previous = self.running.last_key_value().map(|(&ticket, _)| ticket);
        let flush = Flush {
            pass,
            mark: 0,
            given_up: mem::take(&mut self.given_up_ahead),
            fault: None,
            has_caller: true,
        };
        self.running.insert(ticket, flush);
        if let Some(previous) = previous {
            self.merge_if_unneeded(previous);
        }
    }

    /// The flush goes on without its caller.
    pub(super) fn lose_caller(&mut self, ticket: Ticket) {
        if let Some(flush) = self.running.get_mut(&ticket) {
            flush.has_caller = false;
            self.merge_if_unneeded(ticket);
        }
    }

    /// Keeps flushes that time out from piling up during an outage. Of those with no caller, only the
    /// newest is needed, which covers the others, and the oldest, so that one of them always ends.
    fn merge_if_unneeded(&mut self, ticket: Ticket) {
        let has_older = self.running.range(..ticket).next().is_some();
        let mut from_here = self.running.range_mut(ticket..).map(|(_, flush)| flush);
        if let (Some(flush), Some(next)) = (from_here.next(), from_here.next()) {
            if has_older && !flush.has_caller {
                next.given_up += flush.given_up;
                self.running.remove(&ticket);
            }
        }
    }

    /// Gives `mark` to the flushes that waited for no pass after `pass`. Returns whether there were any.
    pub(super) fn mark(&mut self, pass: u64, mark: u64) -> bool {
        let before = self.marked;
        let unmarked = self.running.range_mut(before..);
        for (&ticket, flush) in unmarked.take_while(|(_, flush)| flush.pass <= pass) {
            flush.mark = mark;
            self.marked = ticket + 1;
        }
        self.marked > before
    }

    pub(super) fn limit_marks(&mut self, most: u64) {
        for (_, flush) in self.running.range_mut(self.barrier..self.marked) {
            flush.mark = flush.mark.min(most);
        }
    }

    /// Follows a cut that leaves `batched` items in batches. Returns whether the barrier moved.
    pub(super) fn raise_barrier(&mut self, batched: u64) -> bool {
        let before = self.barrier;
        let marked = self.running.range(before..self.marked);
        for (&ticket, _) in marked.take_while(|(_, flush)| flush.mark <= batched) {
            self.barrier = ticket + 1;
        }
        self.barrier > before
    }

    pub(super) fn barrier(&self) -> Ticket {
        self.barrier
    }

    /// Counts `items` of a batch that was cut with the barrier at `barrier`. The flushes below that
    /// had all their items already, so the loss is not theirs.
    pub(super) fn record_given_up(&mut self, barrier: Ticket, items: u64) {
        match self.running.range_mut(barrier..).next() {
            Some((_, flush)) => flush.given_up += items,
            None => self.given_up_ahead += items,
        }
    }

    /// Fails the flushes that a failed hook was run for.
    pub(super) fn fail_hook(&mut self, tickets: Range<Ticket>) {
        for (_, flush) in self.running.range_mut(tickets) {
            flush.fault = Some(WorkerError::HookFailed);
        }
    }

    /// Fails the flushes that wait for `pass`, in which a collector panicked.
    pub(super) fn fail_pass(&mut self, pass: u64) {
        let unmarked = self.running.range_mut(self.marked..);
        for (_, flush) in unmarked.take_while(|(_, flush)| flush.pass <= pass) {
            flush.fault = Some(WorkerError::CollectorPanicked);
        }
    }

    /// Ends the oldest flush if its ticket is below `passed`. Returns that, and what went wrong.
    pub(super) fn pop_before(&mut self, passed: Ticket) -> Option<(Ticket, Option<WorkerError>)> {
        let oldest = self
            .running
            .first_entry()
            .filter(|oldest| *oldest.key() < passed)?;
        let (ticket, flush) = oldest.remove_entry();
        self.given_up += flush.given_up;
        Some((ticket, flush.fault))
    }

    /// Items given up from every batch that the last flush to end covered.
    pub(super) fn given_up(&self) -> u64 {
        self.given_up
    }
}
