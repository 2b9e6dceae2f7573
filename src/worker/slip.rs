//! What a tracked item shares with its receipt, and how the worker settles it.
//!
//! The exporter and `on_failure` may sort, drop or keep their items. So before either is called, the worker
//! **claims** each item's slip. A drop then decides nothing, and the verdict goes to the slips, wherever their
//! items are.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::vec::Vec;

use crate::sleep::{Crowd, Ticket, WakeLock, drop_contained};
use crate::sync::AtomicU32;
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::fork::Origin;

/// What became of a [`Tracked`](crate::Tracked) item. [`WorkerReport`](crate::WorkerReport) counts the
/// same three.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Delivery {
    /// The exporter accepted it.
    Exported,
    /// The worker gave it up, and [`on_failure`](crate::WorkerBuilder::on_failure) has had it.
    Abandoned,
    /// It was dropped with neither verdict. It may or may not have been sent.
    Lost,
}

/// A slip's states below these are the verdicts.
const OPEN: u32 = 3;
const CLAIMED: u32 = 4;

pub(super) struct Slip {
    state: AtomicU32,
    waiters: WakeLock<Crowd>,
    origin: Origin,
}

impl Slip {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            state: AtomicU32::new(OPEN),
            waiters: WakeLock::new(),
            origin: Origin::here(),
        })
    }

    pub(super) fn verdict(&self) -> Option<Delivery> {
        let verdicts = [Delivery::Exported, Delivery::Abandoned, Delivery::Lost];
        // Acquire pairs with `change`: a caller who has its verdict sees what the exporter did.
        let verdict = verdicts.get(self.state.load(Acquire) as usize).copied();
        verdict.or_else(|| self.origin.is_inherited().then_some(Delivery::Lost))
    }

    pub(super) fn poll(
        &self,
        ticket: &mut Option<Ticket>,
        waker: Option<&Waker>,
    ) -> Poll<Delivery> {
        if let Some(waker) = waker.filter(|_| self.verdict().is_none()).cloned() {
            let (new, old) =
                (self.waiters).change(|crowd| crowd.sleep(*ticket, waker), Crowd::review);
            *ticket = Some(new);
            drop_contained(old);
        }
        self.verdict().map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn leave(&self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket.filter(|_| !self.origin.is_inherited()) {
            drop_contained((self.waiters).change(|crowd| crowd.list.remove(ticket), Crowd::review));
        }
    }

    pub(super) fn settle_dropped(&self) {
        self.settle(OPEN, Delivery::Lost);
    }

    fn settle(&self, from: u32, verdict: Delivery) {
        if self.change(from, verdict as u32) {
            self.waiters.notify(Crowd::review);
        }
    }

    fn change(&self, from: u32, to: u32) -> bool {
        // Release pairs with `verdict`.
        self.state
            .compare_exchange(from, to, Release, Relaxed)
            .is_ok()
    }
}

/// Finds an item's slip. `None` on a worker without receipts.
pub(super) type SlipOf<T> = Option<fn(&T) -> &Arc<Slip>>;

/// The slips of the items in one call, and whether it has claimed each: an item that has been put back may
/// have its verdict already. Any that it is dropped with are lost.
#[derive(Default)]
pub(super) struct Claims(Vec<(Arc<Slip>, bool)>);

impl Claims {
    pub(super) fn on<T>(items: &[T], slip_of: SlipOf<T>) -> Self {
        let claim = |slip: &Arc<Slip>| (Arc::clone(slip), slip.change(OPEN, CLAIMED));
        let claims = slip_of.map(|slip_of| items.iter().map(slip_of).map(claim).collect());
        Self(claims.unwrap_or_default())
    }

    /// Lets go of the items that a failed attempt `left`. If it has added any, they may stand for those that
    /// it removed, which are then lost.
    pub(super) fn release<T>(&mut self, left: &[T], slip_of: SlipOf<T>) {
        let Some(slip_of) = slip_of else {
            return;
        };
        self.0.sort_unstable_by_key(|claim| Arc::as_ptr(&claim.0));
        let mut has_added = false;
        for slip in left.iter().map(slip_of) {
            match (self.0).binary_search_by_key(&Arc::as_ptr(slip), |claim| Arc::as_ptr(&claim.0)) {
                Ok(index) if mem::take(&mut self.0[index].1) => _ = slip.change(CLAIMED, OPEN),
                found => has_added |= found.is_err(),
            }
        }
        if has_added {
            self.settle(Delivery::Lost);
        }
    }

    /// Runs none of the user's code but wakers.
    pub(super) fn settle(&mut self, verdict: Delivery) {
        for (slip, _) in self.0.drain(..).filter(|claim| claim.1) {
            slip.settle(CLAIMED, verdict);
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.settle(Delivery::Lost);
    }
}
