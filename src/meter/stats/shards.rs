//! Gives each thread a shard: an index into every queue's counters that no other live thread has.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Shards below this have one owner at a time.
const OWNED: usize = u64::BITS as usize;
/// Further threads, and those that are exiting, share the rest.
pub(super) const SHARDS: usize = OWNED + 16;

const UNASSIGNED: usize = usize::MAX;

static TAKEN: AtomicU64 = AtomicU64::new(0);
static SHARERS: AtomicUsize = AtomicUsize::new(0);

std::thread_local! {
    /// Apart from `GUARD`, because a value without a destructor is one load away.
    static SHARD: Cell<usize> = const { Cell::new(UNASSIGNED) };
    static GUARD: ShardGuard = const { ShardGuard };
}

#[derive(Clone, Copy)]
pub(super) struct Shard(usize);

impl Shard {
    #[inline]
    pub(super) fn current() -> Self {
        match SHARD.get() {
            UNASSIGNED => Self::assign(),
            shard => Self(shard),
        }
    }

    #[cold]
    fn assign() -> Self {
        let take = |_: &ShardGuard| {
            let lowest_free = |taken: u64| taken.checked_add(1).map(|next| taken | next);
            // Acquire pairs with `ShardGuard::drop`: this thread counts on from the last owner's values.
            // No model needs this Acquire: shards are process-wide statics, so they are not in loom.
            TAKEN.fetch_update(Acquire, Relaxed, lowest_free).ok()
        };
        let shard = match GUARD.try_with(take) {
            Ok(Some(taken)) => taken.trailing_ones() as usize,
            _ => common_shard(),
        };
        SHARD.set(shard);
        Self(shard)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0
    }

    /// Adds to a counter of this shard, with no locked instruction if the shard is owned. Returns
    /// the value before.
    #[inline]
    pub(super) fn bump(self, counter: &AtomicU64, times: u64) -> u64 {
        if self.0 >= OWNED {
            return counter.fetch_add(times, Relaxed);
        }
        let before = counter.load(Relaxed);
        counter.store(before.wrapping_add(times), Relaxed);
        before
    }
}

fn common_shard() -> usize {
    OWNED + SHARERS.fetch_add(1, Relaxed) % (SHARDS - OWNED)
}

/// Frees the thread's shard when it exits.
struct ShardGuard;

impl Drop for ShardGuard {
    fn drop(&mut self) {
        let shard = SHARD.replace(common_shard());
        if shard < OWNED {
            // Release pairs with `assign`.
            // No model needs this Release: as there, shards are not in loom.
            TAKEN.fetch_and(!(1 << shard), Release);
        }
    }
}
