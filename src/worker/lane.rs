//! One exporter at work: it takes a batch, makes the attempts at it, settles it, and again.

use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::vec::Vec;

use super::batch::Batch;
use super::control::lock;
use super::crew::Crew;
use super::exporter::AsyncExporter;
use super::ledger::{Duty, Ledger, Stopped, Verdicts, Visit};
use super::outcome::ExportFailure;
use super::retry::{Pause, RetrySchedule, with_jitter};
use super::task::yield_now;
use super::timer::Deadline;
use super::watch::Watch;

/// Finds the user's own exporter inside an `X`, for a visit.
pub(super) type Reach<X> = fn(&mut X) -> &mut dyn Any;

/// How a kind of worker runs its exporters.
pub(super) struct LaneStyle<X> {
    /// `None` for a bare closure, which has no hooks and cannot be visited.
    pub(super) reach: Option<Reach<X>>,
    /// Whether other tasks wait while the lane runs.
    pub(super) shares_executor: bool,
}

/// Makes an exporter, and runs it as lane number `index` until the worker is drained or stopped.
pub(super) async fn run<T, X, S, F>(
    index: usize,
    style: LaneStyle<X>,
    make_exporter: impl FnOnce() -> X,
    // Last, so that a future dropped unpolled lets go of the exporter before the worker ends.
    crew: Arc<Crew<T, X::Error, S, F>>,
) where
    X: AsyncExporter<T>,
    S: FnMut(Duration) -> F,
    F: Future,
{
    let mut lane = Lane {
        crew: &crew,
        watch: Watch::new(index, &crew.control, &crew.timer),
        style,
        batch: Batch::new(),
        servers_pause: None,
        finished: false,
    };
    let Some(mut exporter) = crew.control.contain(make_exporter) else {
        return;
    };
    crew.supervise(lane.work(&mut exporter)).await;
    lane.finished = crew.control.contain(|| drop(exporter)).is_some();
}

/// Dropping it before it has finished stops the worker, and hands over its batch.
struct Lane<'a, T, E, X, S, F> {
    crew: &'a Crew<T, E, S, F>,
    watch: Watch<'a, T, S, F>,
    style: LaneStyle<X>,
    batch: Batch<T>,
    /// A pause that the server asked for as the last batch was given up. The next batch waits for it.
    servers_pause: Option<Deadline<F>>,
    finished: bool,
}

impl<T, E, X, S, F> Lane<'_, T, E, X, S, F>
where
    X: AsyncExporter<T, Error = E>,
    S: FnMut(Duration) -> F,
    F: Future,
{
    async fn work(&mut self, exporter: &mut X) {
        if self.do_duties(exporter).await.is_err() {
            self.hand_over();
        }
        // Even a stopped worker's exporter gets the chance to push out what it has accepted.
        let flushed = self.run_hook(async { exporter.flush().await }).await;
        self.update(|ledger, lane| ledger.pass_every_barrier(lane, !flushed));
        let shut_down = self.run_hook(async { exporter.shutdown().await }).await;
        if !(flushed && shut_down) {
            self.crew.control.update(Ledger::fail_last_hook);
        }
    }

    async fn do_duties(&mut self, exporter: &mut X) -> Result<(), Stopped> {
        let crew = self.crew;
        loop {
            let next = poll_fn(|cx| {
                lock(&crew.dispatcher).poll_duty(&mut self.watch, &mut self.batch, cx)
            });
            match next.await? {
                Duty::Visit(visit) => self.visit(exporter, visit),
                Duty::Flush(barrier) => {
                    let flushed = self.run_hook(async { exporter.flush().await }).await;
                    self.update(|ledger, lane| ledger.pass_barrier(lane, barrier, !flushed));
                }
                Duty::Collect(collector) => {
                    self.collect(exporter, collector).await?;
                    // A long pass gives the lane one duty after another, with no wait in between.
                    poll_fn(|cx| Poll::Ready(self.watch.orders(cx))).await?;
                }
                Duty::Export => self.deliver(exporter).await?,
                Duty::Finish => return Ok(()),
            }
            self.let_others_run().await;
        }
    }

    async fn collect(&mut self, exporter: &mut X, collector: usize) -> Result<(), Stopped> {
        let crew = self.crew;
        let collector = &crew.collectors[collector];
        collector
            .take_turn(&crew.control, &mut self.batch, crew.batch_limit)
            .await;
        if self.batch.count == 0 {
            self.settle(Verdicts::default());
            return Ok(());
        }
        self.begin_attempt(exporter, false)?;
        self.deliver(exporter).await
    }

    /// Exports the batch or gives it up.
    async fn deliver(&mut self, exporter: &mut X) -> Result<(), Stopped> {
        #[cfg(feature = "stats")]
        if let Some(exports) = &self.crew.control.exports {
            exports.record_batch(self.batch.count, self.batch.bytes);
        }
        if let Some(pause) = self.servers_pause.take() {
            self.update(|ledger, lane| ledger.hold_batch(lane, Verdicts::default()));
            self.watch.wait_for(pause, false).await?;
            self.begin_attempt(exporter, false)?;
        }
        let mut schedule = RetrySchedule::start(self.crew.retry_limits, &self.crew.timer);
        while let Some(pause) = self.attempt(exporter, &mut schedule).await? {
            self.let_others_run().await;
            self.watch.pause(pause).await?;
            self.begin_attempt(exporter, true)?;
        }
        Ok(())
    }

    /// Calls the exporter once. Returns the pause before the next attempt, unless the batch is settled.
    ///
    /// The error is dealt with before anything else is awaited, so it need not be `Send`.
    async fn attempt(
        &mut self,
        exporter: &mut X,
        schedule: &mut RetrySchedule<F>,
    ) -> Result<Option<Pause>, Stopped> {
        let crew = self.crew;
        #[cfg(feature = "stats")]
        let timing = crew.control.exports.as_ref().map(|exports| exports.time());
        // The block moves the call itself, which may panic too, inside the first poll.
        let export = async { exporter.export(&mut self.batch.items).await };
        let result = self.watch.call(crew.export_timeout, export).await;
        #[cfg(feature = "stats")]
        drop(timing);
        match result {
            Ok(()) => {
                crew.control.contain(|| self.batch.items.clear());
                let exported = self.batch.discount_all();
                self.settle(Verdicts {
                    exported,
                    ..Verdicts::default()
                });
                Ok(None)
            }
            Err(ExportFailure::Stopped) => Err(Stopped),
            Err(failure) => Ok(self.retry_or_give_up(failure, schedule)),
        }
    }

    fn retry_or_give_up(
        &mut self,
        mut failure: ExportFailure<E>,
        schedule: &mut RetrySchedule<F>,
    ) -> Option<Pause> {
        // An exporter says that it sent some items by leaving the others. One that leaves nothing, or
        // was interrupted, has said no such thing.
        let mut verdicts = Verdicts::default();
        let emptied = self.batch.items.is_empty();
        match failure {
            ExportFailure::Error(_) if !emptied => {
                verdicts.exported = self.batch.discount_removed()
            }
            _ => verdicts.lost = self.batch.discount_removed(),
        }
        let shutdown_limit = self.update(|ledger, lane| {
            ledger.hold_batch(lane, verdicts);
            ledger.longest_backoff()
        });

        let may_retry = !emptied && schedule.has_retries_left();
        let read = || lock(&self.crew.retry_tests).read(&failure, may_retry);
        match self.crew.control.catch(read) {
            Ok((retry, requested)) => {
                let pause = retry.then(|| schedule.next_pause(requested, shutdown_limit));
                if let Some(pause) = pause.flatten() {
                    self.crew.control.contain(|| drop(failure));
                    return Some(pause);
                }
                self.servers_pause = requested.map(|time| self.crew.timer.after(with_jitter(time)));
            }
            Err(panic) => failure = ExportFailure::Panicked(panic),
        }
        self.count_if_panic(&failure);
        let verdicts = self.crew.give_up(&mut self.batch, failure);
        self.settle(verdicts);
        None
    }

    /// Returns whether the hook succeeded.
    async fn run_hook(&mut self, hook: impl Future<Output = Result<(), E>>) -> bool {
        let failure = match self.watch.call(self.crew.export_timeout, hook).await {
            Ok(()) => return true,
            Err(ExportFailure::Stopped) => return false,
            Err(ExportFailure::Error(error)) => ExportFailure::Hook(error),
            Err(failure) => failure,
        };
        self.count_if_panic(&failure);
        self.crew.report_failure(Vec::new(), failure);
        false
    }

    /// An exporter that is always ready must not starve the executor's other tasks.
    async fn let_others_run(&mut self) {
        if self.style.shares_executor {
            yield_now().await;
        }
    }
}

impl<T, E, X, S, F> Lane<'_, T, E, X, S, F> {
    fn update<R>(&self, change: impl FnOnce(&mut Ledger, usize) -> R) -> R {
        self.crew
            .control
            .update(|ledger| change(ledger, self.watch.lane))
    }

    /// Makes the visits that are due, so that new credentials, say, reach the very next attempt.
    fn begin_attempt(&self, exporter: &mut X, is_retry: bool) -> Result<(), Stopped> {
        while let Some(visit) = self.update(|ledger, lane| ledger.begin_attempt(lane, is_retry))? {
            self.visit(exporter, visit);
        }
        Ok(())
    }

    fn visit(&self, exporter: &mut X, visit: Visit) {
        if let Some(reach) = self.style.reach {
            self.crew.control.contain(move || visit(reach(exporter)));
        }
    }

    fn settle(&self, verdicts: Verdicts) {
        self.update(|ledger, lane| ledger.settle_batch(lane, verdicts));
    }

    fn count_if_panic(&self, failure: &ExportFailure<E>) {
        if let ExportFailure::Panicked(_) = failure {
            self.crew.control.update(Ledger::count_panic);
        }
    }

    /// Lets go of everything that a stopped lane has.
    fn hand_over(&mut self) {
        if self.batch.count > 0 {
            let verdicts = self.crew.give_up(&mut self.batch, ExportFailure::Stopped);
            self.settle(verdicts);
        }
        let visits = self.update(Ledger::take_visits);
        self.crew.control.contain(|| drop(visits));
    }
}

impl<T, E, X, S, F> Drop for Lane<'_, T, E, X, S, F> {
    fn drop(&mut self) {
        if !self.finished {
            self.crew.control.stop();
            self.hand_over();
        }
    }
}
