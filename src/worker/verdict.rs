//! What a tracked item shares with its receipt, and how the worker settles it.
//!
//! A tracked item that is dropped is lost. So before the worker drops items, or gives them away, it **claims**
//! their cells. A drop then decides nothing, and the verdict goes to the cells, wherever their items are.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::vec::Vec;

use crate::sleep::{Broadcast, Ticket, WakeLock, drop_contained};
use crate::sync::AtomicU32;
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::fork::Origin;

/// What became of a [`Tracked`](crate::Tracked) item.
///
/// | Verdict | Stored by the backend | A server might answer |
/// |---|---|---|
/// | `Exported` | Yes | 200 |
/// | `Rejected` | No, and it never will be | 422 |
/// | `Abandoned`, `Lost` | Perhaps | 503 |
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Delivery {
    /// The exporter accepted it.
    Exported,
    /// The worker gave it up, after a panic, a limit, `retry_if`, the default rule's search or a stop, and
    /// [`on_failure`](crate::WorkerBuilder::on_failure) has had it. It may be worth sending again. It may also
    /// have been stored, by an attempt that failed or was cancelled after its commit.
    Abandoned,
    /// It was dropped with no other verdict. It may or may not have been sent.
    Lost,
    /// You blamed this very item, with [`Batch::reject`](crate::Batch::reject) or
    /// [`split_if`](crate::WorkerBuilder::split_if), so a caller may discard it. `on_failure` has had it, and the
    /// report counts it as `abandoned`.
    Rejected,
}

/// A cell's states below these are the verdicts.
const OPEN: u32 = 4;
const CLAIMED: u32 = 5;

pub(super) struct VerdictCell {
    state: AtomicU32,
    waiters: WakeLock<Broadcast>,
    origin: Origin,
}

impl VerdictCell {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            state: AtomicU32::new(OPEN),
            waiters: WakeLock::new(),
            origin: Origin::here(),
        })
    }

    pub(super) fn verdict(&self) -> Option<Delivery> {
        let verdicts = [
            Delivery::Exported,
            Delivery::Abandoned,
            Delivery::Lost,
            Delivery::Rejected,
        ];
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
            let join = |waiters: &mut Broadcast| waiters.sleep(*ticket, waker);
            let (new, old) = self.waiters.change(join, Broadcast::review);
            *ticket = Some(new);
            drop_contained(old);
        }
        self.verdict().map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn leave(&self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket.filter(|_| !self.origin.is_inherited()) {
            let leave = |waiters: &mut Broadcast| waiters.leave(ticket);
            drop_contained(self.waiters.change(leave, Broadcast::review));
        }
    }

    pub(super) fn settle_dropped(&self) {
        self.settle(OPEN, Delivery::Lost);
    }

    fn settle(&self, from: u32, verdict: Delivery) {
        if self.change(from, verdict as u32) {
            self.waiters.notify(Broadcast::review);
        }
    }

    fn change(&self, from: u32, to: u32) -> bool {
        // Release pairs with `verdict`.
        self.state
            .compare_exchange(from, to, Release, Relaxed)
            .is_ok()
    }
}

/// Finds an item's cell. `None` on a worker without receipts.
pub(super) type VerdictOf<T> = Option<fn(&T) -> &Arc<VerdictCell>>;

/// Cells that await their verdict. Any that it is dropped with are lost.
#[derive(Default)]
pub(super) struct Claims(Vec<Arc<VerdictCell>>);

impl Claims {
    /// An item that `on_failure` has put back in the queue may be claimed or settled already, and is skipped.
    pub(super) fn add<T>(&mut self, items: &[T], verdict_of: VerdictOf<T>) {
        let cells = verdict_of
            .into_iter()
            .flat_map(|verdict_of| items.iter().map(verdict_of));
        self.0
            .extend(cells.filter(|cell| cell.change(OPEN, CLAIMED)).cloned());
    }

    /// Runs none of the user's code but wakers.
    pub(super) fn settle(&mut self, verdict: Delivery) {
        self.0
            .drain(..)
            .for_each(|cell| cell.settle(CLAIMED, verdict));
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.settle(Delivery::Lost);
    }
}
