//! The thread that offers the records on disk to the user's worker, and deletes those that are settled.
//!
//! It reads each group once, in order. A record whose verdict is neither `Exported` nor `Rejected` stays where it
//! is, and after a pause a **sweep** reads again what has been left behind.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};
use std::{iter, mem, thread};

use permitq::{Delivery, Producer, Receipt, Tracked};

use crate::error::Error;
use crate::ledger::{Ledger, Side};
use crate::store::{Location, Store};
use crate::writer::{Record, footprint};

/// How often settled records are deleted. They share one sync.
const ROUND: Duration = Duration::from_millis(25);
/// The memory of the records that may be with the worker, beyond which it gets more only if its queue is empty.
const WINDOW_BYTES: usize = 8 << 20;
/// The pause before a sweep. It doubles while sweeps fail.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

/// A record that the worker has been given.
struct Offer {
    location: Location,
    bytes: usize,
    receipt: Receipt,
}

pub(crate) struct Feeder {
    store: Arc<Store>,
    ledger: Arc<Ledger>,
    worker: Producer<Record>,
    /// The first group that has never been read.
    next_group: u64,
    /// What is left of the last group to be read.
    unoffered: VecDeque<(Location, Vec<u8>)>,
    offers: Vec<Offer>,
    offered_bytes: usize,
    /// The groups that the sweep has yet to read, and when it may begin.
    sweep: Range<u64>,
    sweep_time: Instant,
    is_sweep_next: bool,
    /// Groups below this have records for the sweep after that.
    failed_below: u64,
    pause: Duration,
}

impl Feeder {
    pub(crate) fn new(store: Arc<Store>, ledger: Arc<Ledger>, worker: Producer<Record>) -> Self {
        Self {
            store,
            ledger,
            worker,
            next_group: 0,
            unoffered: VecDeque::new(),
            offers: Vec::new(),
            offered_bytes: 0,
            sweep: 0..0,
            sweep_time: Instant::now(),
            is_sweep_next: false,
            failed_below: 0,
            pause: FIRST_PAUSE,
        }
    }

    pub(crate) fn run(mut self) {
        while !self.is_dropped() {
            // Nothing more is offered while deleting fails, so a crash repeats no more than it would otherwise.
            let result = self.delete_settled();
            let result = result.and_then(|()| self.offer_until(Instant::now() + ROUND));
            let has_failed = result.is_err();
            self.ledger.set_failure(Side::Feeder, result.err());
            if has_failed {
                thread::park_timeout(FIRST_PAUSE);
            } else if self.is_idle() {
                thread::park();
            }
        }
        // If this fails, the next run sends them again.
        let _ = self.delete_settled();
    }

    fn is_dropped(&self) -> bool {
        // Acquire pairs with `stop_feeding`.
        self.ledger.is_dropped.load(Acquire)
    }

    fn is_idle(&self) -> bool {
        let has_more =
            self.next_group < self.ledger.end() || !self.sweep.is_empty() || self.failed_below > 0;
        let is_fed = !has_more && self.unoffered.is_empty() || self.worker.is_closed();
        is_fed && self.offers.is_empty() && !self.is_dropped()
    }

    fn offer_until(&mut self, deadline: Instant) -> Result<(), Error> {
        let time_left = || deadline.checked_duration_since(Instant::now());
        while let Some(time) = time_left().filter(|_| !self.is_dropped()) {
            // A worker that holds a whole window may need more traffic before it gives any verdict.
            let is_wanted = self.offered_bytes < WINDOW_BYTES || self.worker.in_use() == 0;
            if self.worker.is_closed()
                || self.unoffered.is_empty() && !(is_wanted && self.read()?)
            {
                thread::park_timeout(time);
            }
            if self.unoffered.is_empty() {
                continue;
            }
            let mut offer = |(location, record): (Location, Vec<u8>)| {
                let bytes = record.len();
                let (record, receipt) = Tracked::new(record);
                self.offers.push(Offer {
                    location,
                    bytes,
                    receipt,
                });
                self.offered_bytes += footprint(bytes);
                record
            };
            // The first may have to wait for room.
            if let Ok(place) = self.worker.reserve_timeout(time) {
                place.fill(offer(self.unoffered.pop_front().expect("there is one")));
                let mut rest = iter::from_fn(|| self.unoffered.pop_front());
                let _ = self.worker.try_put_batch(&mut rest, |it| Some(offer(it)));
            }
        }
        Ok(())
    }

    /// Reads a group, of the new ones and of the sweep's in turn. Returns whether there was any to look for.
    fn read(&mut self) -> Result<bool, Error> {
        let fresh = self.next_group..self.ledger.end();
        let may_sweep = !self.sweep.is_empty() && Instant::now() >= self.sweep_time;
        self.is_sweep_next = may_sweep && (fresh.is_empty() || !self.is_sweep_next);
        let (keys, cursor) = match self.is_sweep_next {
            true => (self.sweep.clone(), &mut self.sweep.start),
            false if fresh.is_empty() => return Ok(false),
            false => (fresh, &mut self.next_group),
        };
        let mut records = self.store.read(keys.clone())?;
        *cursor = records
            .first()
            .map_or(keys.end, |((group, _), _)| group + 1);
        if self.is_sweep_next {
            let locations = self.offers.iter().map(|offer| offer.location);
            let offered: HashSet<Location> = locations.filter(|it| it.0 + 1 == *cursor).collect();
            records.retain(|(location, _)| !offered.contains(location));
        }
        self.unoffered = records.into();
        Ok(true)
    }

    fn delete_settled(&mut self) -> Result<(), Error> {
        let verdicts = Vec::from_iter(self.offers.iter().map(|it| it.receipt.wait(Duration::ZERO)));
        let (mut settled, mut bytes) = (Vec::new(), 0);
        for (offer, verdict) in self.offers.iter().zip(&verdicts) {
            match verdict {
                Some(Delivery::Exported | Delivery::Rejected) => {
                    settled.push(offer.location);
                    bytes += offer.bytes as u64;
                }
                Some(_) => self.failed_below = self.failed_below.max(offer.location.0 + 1),
                None => {}
            }
        }
        if !settled.is_empty() {
            settled.sort_unstable();
            self.store.delete(&settled)?;
            self.ledger.remove(settled.len() as u64, bytes);
        }
        let mut verdicts = verdicts.into_iter();
        self.offers.retain(|_| verdicts.next() == Some(None));
        self.offered_bytes = self.offers.iter().map(|offer| footprint(offer.bytes)).sum();
        self.plan_sweep();
        Ok(())
    }

    fn plan_sweep(&mut self) {
        if self.sweep.is_empty() && self.failed_below > 0 {
            let has_been_quiet = self.sweep_time.elapsed() > LONGEST_PAUSE;
            let pause = if has_been_quiet {
                FIRST_PAUSE
            } else {
                self.pause
            };
            self.sweep = 0..mem::take(&mut self.failed_below);
            self.sweep_time = Instant::now() + pause;
            self.pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
