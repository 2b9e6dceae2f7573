//! Deciding when the next batch leaves.
//!
//! A worker has one dispatcher, which its idle lanes poll under a lock. Items wait in the queue until
//! a batch is due, and the lane that finds it due cuts it. So a light load fills one batch at a time
//! however many lanes there are, and no batch exists without a lane to export it.

use std::collections::VecDeque;
use std::mem;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::batch::{Batch, BatchLimit};
use super::control::Control;
use super::ledger::{Duty, Ledger, Stopped};
use super::queue::{Cut, Intake};
use super::timer::Deadline;
use super::watch::Watch;

/// A lull is this fraction of the delay.
const LULL_DIVISOR: u32 = 8;

pub(super) struct Dispatcher<T, F> {
    pub(super) intake: Intake<T>,
    limit: BatchLimit,
    max_delay: Duration,
    delays: Delays<F>,
    /// Runs from the last full batch. If nothing has come when it ends, the worker goes idle, so that the
    /// next item gets a whole delay. Going idle at once would cost a busy producer a wake-up each batch.
    lull: Deadline<F>,
    /// Whether the last poll went to sleep waiting for a batch to fill.
    awaiting_full_batch: bool,
    queue_finished: bool,
}

/// What a lane found when it came to cut a batch.
enum Found {
    /// Something that it must do first.
    Duty(Duty),
    /// The cut, and how many of the queue's items have now been put in batches.
    Cut(Cut, u64),
}

impl<T, F> Dispatcher<T, F> {
    pub(super) fn new(intake: Intake<T>, limit: BatchLimit, max_delay: Duration) -> Self {
        Self {
            intake,
            limit,
            max_delay,
            delays: Delays(VecDeque::new()),
            lull: Deadline::Never,
            awaiting_full_batch: false,
            queue_finished: false,
        }
    }
}

impl<T, F: Future> Dispatcher<T, F> {
    /// Waits for a lane's next duty. If that is to export, it has filled `batch`.
    pub(super) fn poll_duty(
        &mut self,
        watch: &mut Watch<'_, T, impl FnMut(Duration) -> F, F>,
        batch: &mut Batch<T>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Duty, Stopped>> {
        let duty = ready!(self.poll_next(watch, batch, cx));
        self.intake.stop_waiting();
        Poll::Ready(duty)
    }

    fn poll_next(
        &mut self,
        watch: &mut Watch<'_, T, impl FnMut(Duration) -> F, F>,
        batch: &mut Batch<T>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Duty, Stopped>> {
        let (lane, control, timer) = (watch.lane, watch.control, watch.timer);
        let mut just_filled = mem::take(&mut self.awaiting_full_batch);
        // The end is looked for before any duty, since a stream of duties could hide it.
        if !self.queue_finished && self.intake.is_finished() {
            self.finish_queue(control);
        }
        loop {
            let (orders, duty) = control.update(|ledger| {
                Ok::<_, Stopped>((ledger.orders(lane, cx.waker())?, ledger.take_duty(lane)))
            })?;
            if let Some(duty) = duty {
                return Poll::Ready(Ok(duty));
            }
            watch.keep_time(orders, cx)?;
            if self.queue_finished {
                // The collectors' last passes are still running.
                return Poll::Pending;
            }

            if self.intake.is_empty() && self.lull.has_passed(cx) {
                self.delays.clear();
            }
            // An idle worker has no timer running.
            let was_idle = self.delays.is_empty();
            let mut open = !was_idle || orders.hurry || ready!(self.intake.poll_item(cx.waker()));
            if open && was_idle {
                self.delays.start(0, timer.after(self.max_delay));
            }
            if open && !orders.hurry && !self.delays.oldest_has_passed(cx) {
                let filled = self.intake.poll_batch(self.limit, cx.waker());
                self.awaiting_full_batch = filled.is_pending();
                open = ready!(filled);
            }
            self.intake.stop_waiting();
            if !open {
                self.finish_queue(control);
                continue;
            }

            let (cut, batched) = match control.update(|ledger| self.cut(lane, batch, ledger))? {
                Found::Duty(duty) => return Poll::Ready(Ok(duty)),
                Found::Cut(cut, batched) => (cut, batched),
            };
            if batch.count > 0 {
                // What a batch leaves behind is new if it came after the item that filled the batch,
                // and that item has only just woken the worker.
                let is_full = cut.carrying || batch.is_full(self.limit);
                just_filled &= is_full;
                let older = if just_filled {
                    0
                } else {
                    cut.left + usize::from(cut.carrying)
                };
                if !was_idle {
                    self.delays
                        .start(batched + older as u64, timer.after(self.max_delay));
                }
                self.delays.forget_before(batched);
                self.lull = if is_full && cut.got_everything() {
                    timer.after(self.max_delay / LULL_DIVISOR)
                } else {
                    Deadline::Never
                };
                return Poll::Ready(Ok(Duty::Export));
            }
            just_filled = false;
            if cut.got_everything() {
                self.delays.clear();
            } else {
                ready!(self.intake.poll_store(Some(cx.waker())));
            }
        }
    }

    fn finish_queue(&mut self, control: &Control<T>) {
        self.queue_finished = true;
        control.update(Ledger::finish_queue);
    }

    /// Looks for a duty again, since a lane must pass a flush's barrier before it cuts a later batch.
    fn cut(
        &mut self,
        lane: usize,
        batch: &mut Batch<T>,
        ledger: &mut Ledger,
    ) -> Result<Found, Stopped> {
        ledger.check_running()?;
        if let Some(duty) = ledger.take_duty(lane) {
            return Ok(Found::Duty(duty));
        }
        let cut = self.intake.cut(batch, self.limit);
        if batch.count > 0 {
            ledger.begin_batch(lane);
        }
        ledger.record_cut(cut);
        Ok(Found::Cut(cut, ledger.batched()))
    }
}

/// When the waiting items will have waited for `max_delay`.
///
/// Items carry no time. Instead, each entry has the number of an item, and a deadline that was
/// started before that item or any later one arrived. The first entry covers the oldest item waiting.
struct Delays<F>(VecDeque<(u64, Deadline<F>)>);

impl<F: Future> Delays<F> {
    /// Items whose entry is dropped for want of room fall under an earlier deadline.
    const MOST: usize = 8;

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn start(&mut self, first_item: u64, deadline: Deadline<F>) {
        let earlier = self.0.partition_point(|&(item, _)| item < first_item);
        self.0.truncate(earlier.min(Self::MOST - 1));
        self.0.push_back((first_item, deadline));
    }

    /// Drops the entries that cover only items before `oldest_item`.
    fn forget_before(&mut self, oldest_item: u64) {
        while self.0.get(1).is_some_and(|&(item, _)| item <= oldest_item) {
            self.0.pop_front();
        }
    }

    fn oldest_has_passed(&mut self, cx: &mut Context<'_>) -> bool {
        self.0
            .front_mut()
            .is_some_and(|(_, deadline)| deadline.has_passed(cx))
    }
}
