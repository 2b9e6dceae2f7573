//! Gives each thread a lane: an index into every queue's counters that no other live thread has.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Lanes below this have one owner at a time.
const OWNED: usize = u64::BITS as usize;
/// Further threads, and those that are exiting, share the rest.
pub(super) const LANES: usize = OWNED + 16;

const UNASSIGNED: usize = usize::MAX;

static TAKEN: AtomicU64 = AtomicU64::new(0);
static SHARERS: AtomicUsize = AtomicUsize::new(0);

std::thread_local! {
    /// Apart from `TENANCY`, because a value without a destructor is one load away.
    static LANE: Cell<usize> = const { Cell::new(UNASSIGNED) };
    static TENANCY: Tenancy = const { Tenancy };
}

#[derive(Clone, Copy)]
pub(super) struct Lane(usize);

impl Lane {
    #[inline]
    pub(super) fn current() -> Self {
        match LANE.get() {
            UNASSIGNED => Self::assign(),
            lane => Self(lane),
        }
    }

    #[cold]
    fn assign() -> Self {
        let take = |_: &Tenancy| {
            let lowest_free = |taken: u64| taken.checked_add(1).map(|next| taken | next);
            // Acquire pairs with `Tenancy::drop`: this thread counts on from the last owner's values.
            // No model needs this Acquire: lanes are process-wide statics, so they are not in loom.
            TAKEN.fetch_update(Acquire, Relaxed, lowest_free).ok()
        };
        let lane = match TENANCY.try_with(take) {
            Ok(Some(taken)) => taken.trailing_ones() as usize,
            _ => shared_lane(),
        };
        LANE.set(lane);
        Self(lane)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0
    }

    /// Adds one to a counter of this lane, with no locked instruction if the lane is owned. Returns
    /// the value before.
    #[inline]
    pub(super) fn bump(self, counter: &AtomicU64) -> u64 {
        if self.0 >= OWNED {
            return counter.fetch_add(1, Relaxed);
        }
        let before = counter.load(Relaxed);
        counter.store(before.wrapping_add(1), Relaxed);
        before
    }
}

fn shared_lane() -> usize {
    OWNED + SHARERS.fetch_add(1, Relaxed) % (LANES - OWNED)
}

/// Frees the thread's lane when it exits.
struct Tenancy;

impl Drop for Tenancy {
    fn drop(&mut self) {
        let lane = LANE.replace(shared_lane());
        if lane < OWNED {
            // Release pairs with `assign`.
            // No model needs this Release: as there, lanes are not in loom.
            TAKEN.fetch_and(!(1 << lane), Release);
        }
    }
}
