//! The handle: opening, putting and stopping.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem, process};

use event_listener::{EventListener, Listener};
use permitq::{BatchWorker, Producer, Receipt, Refused, Reservation, Tracked};

use crate::error::{Cause, Error};
use crate::feeder::Feeder;
use crate::ledger::{Ledger, Report};
use crate::store::Store;
use crate::writer::{self, Record};

/// A queue of records on disk, which feeds a [`BatchWorker`]. Share it by reference, or in an `Arc`.
///
/// # Dropping
///
/// A drop blocks until it has saved what it has accepted, and deleted what the worker has settled. So shut the
/// worker down first, and nothing is sent twice. If writes are failing, the records that are not saved get
/// [`Abandoned`](permitq::Delivery::Abandoned).
///
/// In a forked child it is closed, and a drop touches nothing.
#[must_use = "dropping a spool stops it"]
pub struct Spool {
    intake: Producer<Record>,
    ledger: Arc<Ledger>,
    writer: Option<BatchWorker<Record>>,
    feeder: Option<JoinHandle<()>>,
    process: u32,
}

impl Spool {
    /// Opens the spool in `folder`, which is made if need be, and starts to feed `worker`, oldest record first.
    /// **That worker must have [`receipts`](permitq::WorkerBuilder::receipts)**, or no record is ever deleted.
    ///
    /// It refuses puts while it holds `limit` bytes, counting 16 more for each record. Opening reads and checks
    /// the whole store.
    ///
    /// # Errors
    ///
    /// If another spool has the folder, the system refuses, `limit` is zero, or the store is damaged or of a later
    /// version. Such a store is left as it was.
    pub fn open(
        folder: impl AsRef<Path>,
        limit: u64,
        worker: Producer<Tracked<Vec<u8>>>,
    ) -> Result<Self, Error> {
        let folder = folder.as_ref();
        if limit == 0 {
            return Err(Cause::ZeroLimit.at(folder));
        }
        // The store may be opened again after the process has changed its folder.
        let failed = |error| Cause::Io(error).at(folder);
        let (store, contents) = Store::open(&std::path::absolute(folder).map_err(failed)?)?;
        let (store, ledger) = (Arc::new(store), Arc::new(Ledger::new(limit, contents)));
        let feeder = Feeder::new(Arc::clone(&store), Arc::clone(&ledger), worker);
        let builder = thread::Builder::new().name("permitq-spool".into());
        let feeder = builder.spawn(|| feeder.run()).map_err(failed)?;
        match writer::start(store, &ledger, feeder.thread().clone()) {
            Ok(writer) => Ok(Self {
                intake: writer.producer(),
                ledger,
                writer: Some(writer),
                feeder: Some(feeder),
                process: process::id(),
            }),
            Err(error) => {
                stop_feeding(&ledger, feeder);
                Err(failed(error))
            }
        }
    }

    /// Builds a record if there is room for it, and returns at once, with no I/O. The receipt says
    /// [`Exported`](permitq::Delivery::Exported) when the record has been synced to disk.
    ///
    /// A record's size is known only once it is built, so it may overdraw the limit. One that is larger than the
    /// limit is saved and sent whole, and the spool is full until then. One above 1 GiB is
    /// [`Rejected`](permitq::Delivery::Rejected).
    ///
    /// # Errors
    ///
    /// `build` has not run. [`Full`](Refused::Full) at the limit, while 4 MiB of records are waiting for a sync, and
    /// while writes are failing, for which the [`report`](Self::report) has the reason. [`Closed`](Refused::Closed)
    /// after [`close`](Self::close), and in a forked child.
    pub fn try_put(&self, build: impl FnOnce() -> Vec<u8>) -> Result<Receipt, Refused> {
        let place = self.intake.try_reserve()?;
        match self.ledger.has_room() {
            true => Ok(self.fill(place, build())),
            false => Err(Refused::Full),
        }
    }

    /// Like [`try_put`](Self::try_put), and blocks until there is room. Waiting puts are in no order.
    ///
    /// # Errors
    ///
    /// [`Closed`](Refused::Closed), as for `try_put`.
    pub fn put(&self, build: impl FnOnce() -> Vec<u8>) -> Result<Receipt, Refused> {
        self.put_timeout(Duration::MAX, build)
    }

    /// Like [`put`](Self::put), for at most `timeout`.
    ///
    /// # Errors
    ///
    /// [`Full`](Refused::Full) if the time runs out, or [`Closed`](Refused::Closed).
    pub fn put_timeout(
        &self,
        timeout: Duration,
        build: impl FnOnce() -> Vec<u8>,
    ) -> Result<Receipt, Refused> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            let time = deadline.map_or(timeout, |it| it.saturating_duration_since(Instant::now()));
            let place = self.intake.reserve_timeout(time)?;
            if self.ledger.has_room() {
                return Ok(self.fill(place, build()));
            }
            match (self.listen(place), deadline) {
                (Some(change), Some(deadline)) => {
                    change.wait_deadline(deadline).ok_or(Refused::Full)?
                }
                (Some(change), None) => change.wait(),
                (None, _) => {}
            }
        }
    }

    /// Like [`put`](Self::put), as a future for any executor. If it is dropped while waiting, `build` has not run.
    ///
    /// # Errors
    ///
    /// As for `put`.
    pub async fn put_async(&self, build: impl FnOnce() -> Vec<u8>) -> Result<Receipt, Refused> {
        loop {
            let place = self.intake.reserve_async().await?;
            if self.ledger.has_room() {
                return Ok(self.fill(place, build()));
            } else if let Some(change) = self.listen(place) {
                change.await;
            }
        }
    }

    /// Refuses every put from now on, those that are waiting too. What it has accepted is still saved and sent.
    pub fn close(&self) {
        if !self.is_inherited() {
            self.intake.close();
            self.ledger.changed.notify(usize::MAX);
        }
    }

    /// What is on disk, and whether writes are failing. In a forked child it is empty.
    pub fn report(&self) -> Report {
        match self.is_inherited() {
            true => Report::default(),
            false => self.ledger.report(),
        }
    }

    fn fill(&self, place: Reservation<'_, Record>, record: Vec<u8>) -> Receipt {
        self.ledger.charge(&record);
        let (record, receipt) = Tracked::new(record);
        place.fill(record);
        receipt
    }

    /// Gives up a place for which the disk has no room. `None` if there is no need to wait after all.
    fn listen(&self, place: Reservation<'_, Record>) -> Option<EventListener> {
        drop(place);
        Some(self.ledger.changed.listen())
            .filter(|_| !self.ledger.has_room() && !self.intake.is_closed())
    }

    /// A forked child has none of the threads, and may have inherited any lock held.
    fn is_inherited(&self) -> bool {
        process::id() != self.process
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        let threads = self.writer.take().zip(self.feeder.take());
        if self.is_inherited() {
            mem::forget(threads);
        } else if let Some((writer, feeder)) = threads {
            stop_feeding(&self.ledger, feeder);
            // Each record's receipt says what became of it.
            let _ = writer.shutdown(Duration::MAX);
        }
    }
}

fn stop_feeding(ledger: &Ledger, feeder: JoinHandle<()>) {
    // Release pairs with the feeder's load, so its last round sees all that the worker has settled.
    ledger.is_dropped.store(true, Release);
    feeder.thread().unpark();
    let _ = feeder.join();
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spool").field(&self.report()).finish()
    }
}
