//! Sleeping behind a store in flight.
//!
//! A ring's producer reads the counter's flags when it takes its position, which is before it writes
//! its slot. If it is descheduled in between, a consumer that raises a flag now has come too late.
//!
//! So the producer also glances at the stall after its write, and a consumer notes the position there
//! and then looks at the slot again. For at least one of them to see the other, each needs a full fence
//! between its store and its load. A fence would double the cost of a push, for the sake of a rare
//! case. So the consumer pays for both, by having the system fence every thread.

use std::task::Waker;

use super::watchers::Want;
use crate::meter::Meter;
use crate::raw::counter::Word;
use crate::raw::engine::Engine;
use crate::raw::storage::distance;
use crate::sleep::{Ticket, moments};
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

const AWAITED: u64 = 1 << 32;

/// The position that some of the watchers sleep behind, or zero. It changes under the watchers' lock.
///
/// It is written by swaps only for loom's sake: there, a plain store would cut off a producer's `Release`.
pub(super) struct Stall(AtomicU64);

impl Stall {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub(super) fn position(&self) -> Option<u32> {
        let stall = self.0.load(Relaxed);
        (stall != 0).then_some(stall as u32)
    }

    /// One position is enough. If another is here already, one of the two has landed, since each was the
    /// oldest in flight. That is either this one, which its consumer is about to see, or the other, for
    /// which the next store wakes everyone.
    pub(super) fn note(&self, position: u32) {
        if self.position().is_none() {
            self.0.swap(AWAITED | u64::from(position), Relaxed);
        }
    }

    pub(super) fn clear(&self) {
        if self.position().is_some() {
            self.0.swap(0, Relaxed);
        }
    }
}

#[cfg(not(permitq_loom))]
impl Stall {
    /// The producer's side.
    #[inline(always)]
    pub(super) fn is_awaited_after_store(&self) -> bool {
        // Pairs with `fence_producers`, which makes it a full fence when that is needed.
        // No model needs this SeqCst: loom has its own form of these two functions.
        core::sync::atomic::compiler_fence(crate::sync::Ordering::SeqCst);
        self.0.load(Relaxed) != 0
    }

    /// The consumer's side.
    fn fence_producers(&self) {
        crate::raw::os::fence_all_threads();
    }
}

/// Loom cannot fence another thread, and a real fence in every store would hide other mistakes. These
/// give the same guarantee and no more: the consumer sees the store, or the producer sees the stall.
#[cfg(permitq_loom)]
impl Stall {
    pub(super) fn is_awaited_after_store(&self) -> bool {
        // Release and Acquire both pair with `fence_producers`. Only a producer that finds a stall
        // acquires, and then sees whatever stores the consumer had seen land.
        self.0.fetch_add(0, crate::sync::Ordering::Release) != 0
            && self.0.load(crate::sync::Ordering::Acquire) != 0
    }

    fn fence_producers(&self) {
        // AcqRel pairs with `is_awaited_after_store`.
        // No model needs this Release: joining the watchers, just before, ends with a fence.
        // No model needs this Acquire: for the same reason.
        self.0.fetch_add(0, crate::sync::Ordering::AcqRel);
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// Among the oldest `count` items in `word`, the first whose store is still in flight.
    pub(crate) fn first_in_flight(&self, word: Word, count: usize) -> Option<u32> {
        let head = self.storage.head().filter(|_| !word.is_cleared())?;
        let count = count.min(distance(head, word.tail())) as u32;
        (0..count)
            .map(|offset| head.wrapping_add(offset))
            .find(|&position| self.storage.is_in_flight(position))
    }

    /// Whether the store at `position` lands within a moment. A running producer is a few instructions
    /// from done, and [`await_store`](Self::await_store) disturbs every thread.
    #[inline(never)]
    pub(crate) fn lands_soon(&self, position: u32) -> bool {
        moments().any(|()| !self.storage.is_in_flight(position))
    }

    /// Has `waker` called when the store at `position` lands, by joining the watchers in place of
    /// `ticket`. Returns `false` if it has landed already.
    #[cold]
    pub(crate) fn await_store(
        &self,
        position: u32,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
    ) -> bool {
        self.join_watchers(ticket, waker, Want::NOTHING, Some(position));
        self.sleepers.stall.fence_producers();
        self.storage.is_in_flight(position)
    }
}
