//! When a queue's next batch is due.
//!
//! Items wait in their queue until then, so a light load fills one batch at a time however many
//! exporters there are. They are numbered in the order that they leave it. A **mark** is the number of
//! items taken plus the number stored: once that many are in batches, so is everything that was stored
//! when the mark was made. Later items lie beyond it, and cannot move it.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::source::{Backlog, BatchLimit, Cut, Source};
use super::timers::{Owner, QueueId, Timer, Timers};

/// A lull is this fraction of the delay.
const LULL_DIVISOR: u32 = 8;
/// The most delays that one queue runs. Items that get none of their own fall under an earlier one.
const MOST_DELAYS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Something may have changed, so the queue must be looked at.
    Unseen,
    /// A signal or a timer will say when to look again.
    Watched,
    Due,
    Finished,
}

pub(super) struct Feed {
    id: QueueId,
    max_delay: Duration,
    pub(super) stage: Stage,
    /// Items removed from the queue.
    taken: u64,
    /// Items that are, or have been, in a batch. It trails `taken` by the one that may be carried.
    pub(super) batched: u64,
    /// The furthest mark. Items before it do not wait for a full batch.
    hurry_mark: u64,
    /// Items carry no time. Instead, each entry has the number of an item, and a timer that was started
    /// before that item or any later one arrived. The first covers the oldest. An idle queue has none.
    delays: VecDeque<(u64, Timer)>,
    /// Runs from the last full batch. If nothing has come when it ends, the queue goes idle, so that the
    /// next item gets a whole delay. Going idle at once would cost a busy producer a wake-up each batch.
    lull: Option<Timer>,
    /// Whether the only delay has just been started, so that a cut needs no other.
    just_started: bool,
    /// Whether the last look left the queue waiting for a batch to fill.
    was_filling: bool,
}

impl Feed {
    pub(super) fn new(id: QueueId, max_delay: Duration) -> Self {
        Self {
            id,
            max_delay,
            stage: Stage::Unseen,
            taken: 0,
            batched: 0,
            hurry_mark: 0,
            delays: VecDeque::new(),
            lull: None,
            just_started: false,
            was_filling: false,
        }
    }

    pub(super) fn look_again(&mut self) {
        if self.stage == Stage::Watched {
            self.stage = Stage::Unseen;
        }
    }

    /// Marks the end of the queue, which has `stored` items, and hurries those before the mark.
    pub(super) fn mark(&mut self, stored: usize) -> u64 {
        let mark = self.taken + stored as u64;
        if mark > self.batched {
            self.hurry_mark = self.hurry_mark.max(mark);
            self.look_again();
        }
        mark
    }

    fn is_urgent(&self, timers: &Timers) -> bool {
        let oldest = self.delays.front();
        self.hurry_mark > self.batched || oldest.is_some_and(|(_, delay)| timers.has_fired(delay))
    }

    /// Looks at the queue. Where this leaves the stage `Unseen`, the next look is for something else.
    pub(super) fn look(
        &mut self,
        source: &mut impl Source,
        limit: BatchLimit,
        timers: &mut Timers,
    ) {
        let is_filling = !self.delays.is_empty() && !self.is_urgent(timers);
        let lull_is_over = self.lull.as_ref().is_some_and(|it| timers.has_fired(it));
        match source.look(if is_filling {
            limit
        } else {
            BatchLimit::ONE_ITEM
        }) {
            Backlog::Enough if self.delays.is_empty() => {
                self.start_delay(0, timers);
                self.just_started = true;
            }
            Backlog::Enough => self.stage = Stage::Due,
            Backlog::Empty if is_filling && lull_is_over => self.go_idle(timers),
            Backlog::Empty if !is_filling => {
                self.go_idle(timers);
                self.stage = Stage::Watched;
            }
            Backlog::Empty | Backlog::TooFew => {
                self.stage = Stage::Watched;
                self.just_started = false;
                self.was_filling = is_filling;
            }
            Backlog::Finished => {
                self.go_idle(timers);
                self.stage = Stage::Finished;
            }
        }
    }

    /// A batch is due, but will not be cut at once.
    pub(super) fn postpone(&mut self) {
        (self.just_started, self.was_filling) = (false, false);
    }

    pub(super) fn handle_cut(&mut self, cut: Cut, is_full: bool, timers: &mut Timers) {
        self.stage = Stage::Unseen;
        self.taken += cut.taken as u64;
        self.batched = self.taken - u64::from(cut.carrying);
        if cut.got_everything() {
            self.pass_every_mark();
        }
        // What a batch leaves behind is new if it came after the item that filled the batch, and that
        // item has only just woken the worker.
        let older = match mem::take(&mut self.was_filling) && is_full {
            true => 0,
            false => cut.left + usize::from(cut.carrying),
        };
        if !mem::take(&mut self.just_started) {
            self.start_delay(self.batched + older as u64, timers);
        }
        while self.delays.get(1).is_some_and(|it| it.0 <= self.batched) {
            timers.cancel(&mut self.delays[0].1);
            self.delays.pop_front();
        }
        timers.reset(&mut self.lull);
        if is_full && cut.got_everything() {
            self.lull = Some(timers.start(Owner::Queue(self.id), self.max_delay / LULL_DIVISOR));
        }
    }

    /// Follows finding the queue empty. A mark that is further on counted items that were evicted, or
    /// went to another consumer.
    fn pass_every_mark(&mut self) {
        self.taken = self.taken.max(self.hurry_mark);
        self.batched = self.taken;
    }

    fn go_idle(&mut self, timers: &mut Timers) {
        self.pass_every_mark();
        self.keep_delays(0, timers);
        timers.reset(&mut self.lull);
        self.postpone();
    }

    fn start_delay(&mut self, first_item: u64, timers: &mut Timers) {
        let earlier = self.delays.partition_point(|&(item, _)| item < first_item);
        self.keep_delays(earlier.min(MOST_DELAYS - 1), timers);
        let delay = timers.start(Owner::Queue(self.id), self.max_delay);
        self.delays.push_back((first_item, delay));
    }

    fn keep_delays(&mut self, count: usize, timers: &mut Timers) {
        for (_, mut delay) in self.delays.drain(count..) {
            timers.cancel(&mut delay);
        }
    }
}
