//! The linked queue: a list of [blocks](super::block), with stamped slots as in the rings.
//!
//! Items have consecutive indices. A **producer** takes a run of them with one CAS on the tail, writes
//! the slots, and stamps each. Whoever takes a block's first index links that block, and for those few
//! instructions other producers wait. A producer touches a block only after its CAS, and not after its last
//! stamp. Until then the block cannot go, because the head never passes a slot without a stamp.
//!
//! A **consumer** has a [`Cursor`]: a counted reference to the block at the head. So it can look at stamps
//! before it commits to anything, and takes a run as on the multi-consumer ring, with one CAS on the head.
//! Once for each block it takes a short lock, to move the list's own reference on and to copy it.

use alloc::boxed::Box;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::ptr;

use super::block::{Block, BlockRef};
use super::mpmc::{pick, wait_for};
use super::ring::Ring;
use super::slots::Slot;
use crate::raw::tally::{HEAD_MASK, Tally};
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU64, CasBackoff, UnsafeCell};

/// In the tail: `close_and_clear` has run, so no index may be taken.
const SEALED: u64 = 1;
/// In the tail: its block is being linked.
const LINKING: u64 = 2;
const INDEX_SHIFT: u32 = 2;
/// Lists start short of the 32-bit wrap, as rings do. It is the start of a block of any length.
pub(super) const FIRST_INDEX: u32 = u32::MAX - (crate::sync::tuning::BLOCK_SLOTS.1 as u32 - 1);

/// The tail of an empty list.
pub(super) const FIRST_TAIL: u64 = (FIRST_INDEX as u64) << INDEX_SHIFT;

pub(in crate::raw) struct Blocks<V> {
    /// The block of the last index taken, or null before the first. It changes only under `LINKING`.
    newest: AtomicPtr<Block<V>>,
    /// What the first block is linked to, as each later one is to its predecessor's `next`.
    first: AtomicPtr<Block<V>>,
    /// The list's reference to its oldest block, which owns the later ones. `None` until `first` is taken.
    oldest: UnsafeCell<Option<BlockRef<V>>>,
    is_locked: AtomicBool,
    /// That block's `start`.
    oldest_start: AtomicU64,
    /// Null, or a boxed block that is kept for the next link.
    spare: AtomicPtr<Block<V>>,
    /// The slots in each block, which is a power of two.
    block_len: usize,
}

// SAFETY: `oldest` is reached only under `is_locked`, and the rest is shared as its blocks may be.
unsafe impl<V: Send> Sync for Blocks<V> {}

/// A linked queue's parts, which lie on different cache lines.
pub(in crate::raw) struct List<'a, V> {
    blocks: &'a Blocks<V>,
    /// The next index, above the two flags. Every write is a read-modify-write.
    tail: &'a AtomicU64,
    /// It holds the head.
    tally: &'a Tally,
}

impl<V> Clone for List<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for List<'_, V> {}

/// A consumer's hold on the block that it last read.
pub(in crate::raw) struct Cursor<V>(Option<BlockRef<V>>);

// It is whole at every point where a caller's code can panic.
impl<V> UnwindSafe for Cursor<V> {}
impl<V> RefUnwindSafe for Cursor<V> {}

impl<V> Cursor<V> {
    pub(in crate::raw) const fn new() -> Self {
        Self(None)
    }
}

/// Consecutive slots that one consumer has made its own.
pub(super) struct Run<'a, V> {
    block: &'a Block<V>,
    position: u32,
    pub(super) len: usize,
    /// Whether the place is in the tally.
    pub(super) deferred: bool,
}

impl<V> Run<'_, V> {
    /// The first item's failed attempts.
    #[inline(always)]
    pub(super) fn failures(&self) -> u32 {
        let slot = self.block.slots.view().at(self.position);
        slot.published().unwrap_or_default()
    }

    /// Moves the first item out.
    #[inline(always)]
    pub(super) fn read_one(self) -> V {
        // SAFETY: `pick` saw the item published and made it this run's, which is used up.
        unsafe { self.block.slots.view().at(self.position).read() }
    }

    #[inline(always)]
    pub(super) fn read_all(self) -> impl Iterator<Item = V> {
        // SAFETY: as above, and each slot is yielded once.
        let read = |slot: Slot<'_, V>| unsafe { slot.read() };
        self.block
            .slots
            .view()
            .run(self.position, self.len)
            .map(read)
    }
}

impl<V> Blocks<V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            block_len: Block::<V>::len_for(capacity),
            newest: AtomicPtr::new(ptr::null_mut()),
            first: AtomicPtr::new(ptr::null_mut()),
            oldest: UnsafeCell::new(None),
            is_locked: AtomicBool::new(false),
            oldest_start: AtomicU64::new(0),
            spare: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Points `cursor` at the block of the index `head`, if that is linked. Returns it and the offset.
    #[inline(always)]
    fn seek<'a>(&self, cursor: &'a mut Cursor<V>, head: u64) -> Option<(&'a Block<V>, usize)> {
        let current = cursor.0.as_ref();
        if current.is_none_or(|block| self.offset_in_oldest(block, head).is_none()) {
            self.move_cursor(cursor, head);
        }
        let block = cursor.0.as_ref()?;
        Some((block, Self::offset_in(block, head)?))
    }

    #[inline(always)]
    fn offset_in_oldest(&self, block: &Block<V>, head: u64) -> Option<usize> {
        Self::offset_in(block, head).filter(|_| block.start == self.oldest_start.load(Relaxed))
    }

    #[inline(always)]
    fn offset_in(block: &Block<V>, index: u64) -> Option<usize> {
        let offset = index.wrapping_sub(block.start) & HEAD_MASK;
        (offset < block.len() as u64).then_some(offset as usize)
    }

    #[cold]
    fn move_cursor(&self, cursor: &mut Cursor<V>, head: u64) {
        // Consumers that wait at the end of a block only read.
        let is_last = |block: &BlockRef<V>| block.next.load(Relaxed).is_null();
        if cursor.0.as_ref().is_some_and(is_last) {
            return;
        }
        let (left, current) = self.with_oldest(|oldest| {
            let is_spent =
                |block: &BlockRef<V>| distance(block.start, head) >= Some(block.len() as u64);
            let next = oldest
                .as_ref()
                .is_none_or(is_spent)
                .then(|| self.block_after(oldest.as_deref()));
            // SAFETY: a link holds one reference, and is followed only while its block is the oldest.
            let next = next.and_then(|next| unsafe { BlockRef::from_raw(next) });
            let left = next.and_then(|next| {
                self.oldest_start.store(next.start, Relaxed);
                oldest.replace(next)
            });
            (left, oldest.clone())
        });
        let unwanted = left
            .into_iter()
            .chain(core::mem::replace(&mut cursor.0, current));
        for spare in unwanted.filter_map(BlockRef::into_spare) {
            self.swap_spare(Some(spare));
        }
    }

    fn swap_spare(&self, new: Option<Box<Block<V>>>) -> Option<Box<Block<V>>> {
        let new = new.map_or(ptr::null_mut(), Box::into_raw);
        // AcqRel pairs with itself: every read of a block's slots comes before it is used again or freed.
        let old = self.spare.swap(new, AcqRel);
        // SAFETY: it came from a box, and the swap has made it this thread's alone.
        (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
    }

    fn block_after(&self, block: Option<&Block<V>>) -> *mut Block<V> {
        // Acquire pairs with `link`.
        block.map_or(&self.first, |block| &block.next).load(Acquire)
    }

    /// `access` runs no caller's code.
    fn with_oldest<R>(&self, access: impl FnOnce(&mut Option<BlockRef<V>>) -> R) -> R {
        // Acquire and Release pair with each other, as a lock's do.
        let try_lock = || {
            self.is_locked
                .compare_exchange(false, true, Acquire, Relaxed)
                .ok()
        };
        try_lock().unwrap_or_else(|| wait_for(try_lock));
        // SAFETY: this thread holds the lock.
        let result = self
            .oldest
            .with_mut(|oldest| access(unsafe { &mut *oldest }));
        self.is_locked.store(false, Release);
        result
    }
}

/// The producers' side.
impl<'a, V> List<'a, V> {
    /// # Safety
    ///
    /// The three are always used together, and began as `FIRST_TAIL` and `FIRST_INDEX` say.
    #[inline(always)]
    pub(super) unsafe fn new(blocks: &'a Blocks<V>, tail: &'a AtomicU64, tally: &'a Tally) -> Self {
        Self {
            blocks,
            tail,
            tally,
        }
    }

    /// Takes up to `most` indices, within one block. Returns that block as a ring, the first of their positions
    /// in it, and how many they are. `None` if the list is sealed.
    ///
    /// # Safety
    ///
    /// `most` is not zero, and the caller holds that many places, so that fewer than 2^47 items are ever stored.
    /// It publishes each position, and does not use the ring after the last: the block may then be gone.
    #[inline(always)]
    pub(in crate::raw) unsafe fn take_positions(
        self,
        most: usize,
    ) -> Option<(Ring<'a, V>, u32, usize)> {
        let taken = self.try_take_indices(most);
        let (block, offset, count) = taken.or_else(|| self.take_indices_slowly(most))?;
        // SAFETY: the block has slots without a stamp, so it is alive. Neither result refers to it.
        let (ring, first) = unsafe { (Ring::single(&(*block).slots), (*block).first_position) };
        Some((ring, first.wrapping_add(offset as u32), count))
    }

    /// The common case: room in the current block, and no rival. Returns the block, and the offset and number of
    /// the slots taken.
    #[inline(always)]
    fn try_take_indices(self, most: usize) -> Option<(*const Block<V>, usize, usize)> {
        // Acquire pairs with the end of `link`, for the block that is read next.
        let seen = self.tail.load(Acquire);
        let (block, offset) = (self.blocks.newest.load(Relaxed), self.offset(seen));
        // A block always has room for one, which the compiler cannot tell.
        let count = if most == 1 {
            1
        } else {
            most.min(self.blocks.block_len - offset)
        };
        // If the CAS succeeds, no block has been linked since `seen`, so `block` is the current one.
        let is_taken = seen & (SEALED | LINKING) == 0 && offset > 0 && self.advance(seen, count, 0);
        is_taken.then_some((block.cast_const(), offset, count))
    }

    #[cold]
    fn take_indices_slowly(self, most: usize) -> Option<(*const Block<V>, usize, usize)> {
        let (mut backoff, mut next) = (CasBackoff::for_producer(), None);
        loop {
            // Acquire pairs with `seal`: a store that is stopped finds the queue closed.
            // No model needs this Acquire: the store then gives its place back, and loom never puts that write
            // before a close that has already run.
            let seen = self.tail.load(Acquire);
            if seen & SEALED != 0 {
                return None;
            } else if seen & LINKING != 0 {
                wait_for(|| (self.tail.load(Relaxed) != seen).then_some(()));
            } else if self.offset(seen) > 0 {
                // Before any index is taken, because this may call the allocator.
                if next.is_some() {
                    self.blocks.swap_spare(next.take());
                }
                backoff.pause();
                if let Some(taken) = self.try_take_indices(most) {
                    return Some(taken);
                }
            } else {
                // The block is found first, so that nobody waits for the allocator.
                let block = next.take().unwrap_or_else(|| self.spare_block());
                let count = most.min(self.blocks.block_len);
                if self.advance(seen, count, LINKING) {
                    return Some((self.link(block, seen >> INDEX_SHIFT), 0, count));
                }
                next = Some(block);
            }
        }
    }

    #[inline(always)]
    fn offset(self, tail: u64) -> usize {
        (tail >> INDEX_SHIFT) as usize & (self.blocks.block_len - 1)
    }

    #[inline(always)]
    fn advance(self, seen: u64, count: usize, flag: u64) -> bool {
        let new = seen.wrapping_add((count as u64) << INDEX_SHIFT) | flag;
        // Acquire pairs with `link`, for the last block, and with `synchronize`, for a sleeper's flag. Release
        // pairs with `synchronize`, for the bytes that the item was charged, and with the next `advance` that
        // links, whose new block this thread must not have read.
        let swapped = self.tail.compare_exchange(seen, new, AcqRel, Relaxed);
        swapped.is_ok()
    }

    fn spare_block(self) -> Box<Block<V>> {
        let spare = self.blocks.swap_spare(None);
        spare.unwrap_or_else(|| Block::new(self.blocks.block_len))
    }

    /// The caller has set `LINKING`.
    fn link(self, mut block: Box<Block<V>>, start: u64) -> *const Block<V> {
        block.start = start;
        let block = Box::into_raw(block);
        let last = self.blocks.newest.load(Relaxed);
        let link = if last.is_null() {
            &self.blocks.first
        } else {
            // SAFETY: the list lets go of a block only once its `next` is set, which is about to happen.
            unsafe { &(*last).next }
        };
        self.blocks.newest.store(block, Relaxed);
        // Release pairs with `block_after`: a consumer sees the block made, and this thread done with the last.
        link.store(block, Release);
        // Release pairs with `try_take_indices` and `advance`.
        self.tail.fetch_and(!LINKING, Release);
        block
    }

    /// Stops every store that has not taken its indices.
    pub(in crate::raw) fn seal(self) {
        // Release pairs with `take_indices_slowly`.
        // No model needs this Release: as there.
        self.tail.fetch_or(SEALED, Release);
    }

    /// A store does not write the counter, and reads its flags only afterwards. So after a write to the
    /// counter, this makes sure that each store either sees that write, or is seen to have begun.
    #[cfg(feature = "std")]
    pub(in crate::raw) fn synchronize(self) {
        // AcqRel pairs with `advance`.
        // No model needs this Acquire: the fence that ends the visit to the wait list acquires too.
        self.tail.fetch_add(0, AcqRel);
    }

    /// A number that every store changes.
    pub(super) fn stores_begun(self) -> u64 {
        // Acquire pairs with `advance`, so that the counter is read afterwards.
        // No model needs this Acquire: none refills a drained queue inside one eviction.
        self.tail.load(Acquire)
    }

    /// How many items are stored or in flight.
    #[inline]
    pub(super) fn stored(self) -> usize {
        self.stored_from(self.tally.read().wide_head())
    }

    #[inline]
    pub(super) fn stored_from(self, head: u64) -> usize {
        distance(head, self.tail.load(Relaxed) >> INDEX_SHIFT).unwrap_or(0) as usize
    }
}

/// The consumers' side.
impl<V> List<'_, V> {
    /// The common case of [`pick`](Self::pick) for one item, with its place deferred. `None` decides nothing.
    ///
    /// # Safety
    ///
    /// As there.
    #[inline(always)]
    pub(super) unsafe fn pick_quickly(self, cursor: &Cursor<V>) -> Option<Run<'_, V>> {
        let (block, seen) = (cursor.0.as_ref()?, self.tally.read());
        let offset = self.blocks.offset_in_oldest(block, seen.wide_head())?;
        let position = block.first_position.wrapping_add(offset as u32);
        let is_published = block.slots.view().at(position).published().is_some();
        (is_published && seen.can_defer() && self.tally.advance_head(seen, 1, true))
            .then(|| self.run(block, position, 1, true))
    }

    #[inline(always)]
    fn run(self, block: &Block<V>, position: u32, len: usize, deferred: bool) -> Run<'_, V> {
        // The head has 48 bits, so a thread that stalled while it came right round must not go on.
        assert!(
            self.blocks
                .oldest_start
                .load(Relaxed)
                .wrapping_sub(block.start)
                <= HEAD_MASK / 2
        );
        Run {
            block,
            position,
            len,
            deferred,
        }
    }

    /// Moves the head past up to `most` published items. `prepare` is told how many before each try. With
    /// `defer`, a place goes into the tally if that is open.
    ///
    /// # Safety
    ///
    /// `cursor` is used with no other list.
    #[inline(always)]
    pub(super) unsafe fn pick<'a>(
        self,
        cursor: &'a mut Cursor<V>,
        most: usize,
        defer: bool,
        mut prepare: impl FnMut(usize),
    ) -> Option<Run<'a, V>> {
        let mut position = 0;
        let picked = pick(self.tally, defer, |seen| {
            let Some((block, offset)) = self.blocks.seek(cursor, seen.wide_head()) else {
                return 0;
            };
            position = block.first_position.wrapping_add(offset as u32);
            let slots = block.slots.view();
            let len = match most {
                1 => slots.at(position).published().is_some().into(),
                _ => slots.published_run(position, most.min(block.len() - offset)),
            };
            prepare(len);
            len
        })?;
        Some(self.run(cursor.0.as_ref()?, position, picked.len, picked.deferred))
    }

    /// Among `count` indices from `from` on, which have been taken, the first that is still to be published.
    /// It takes the consumers' lock, so it is not for producers.
    #[cfg(feature = "std")]
    pub(super) fn first_in_flight(self, from: u64, count: usize) -> Option<u64> {
        self.blocks.with_oldest(|oldest| {
            // SAFETY: under the lock, the oldest block keeps every later one alive.
            let after =
                |block: Option<&Block<V>>| unsafe { self.blocks.block_after(block).as_ref() };
            let (mut index, mut left) = (from, count as u64);
            for block in
                core::iter::successors(oldest.as_deref().or_else(|| after(None)), |block| {
                    after(Some(block))
                })
            {
                // What lies before the oldest block has been taken.
                let mut passed = distance(index, block.start).unwrap_or(0).min(left);
                if let Some(offset) = Blocks::offset_in(block, index + passed) {
                    let position = block.first_position.wrapping_add(offset as u32);
                    let wanted = (left - passed).min((block.len() - offset) as u64);
                    let published =
                        block.slots.view().published_run(position, wanted as usize) as u64;
                    passed += published;
                    if published < wanted {
                        return Some(index + passed);
                    }
                }
                (index, left) = (index + passed, left - passed);
                if left == 0 {
                    break;
                }
            }
            (left > 0).then_some(index)
        })
    }
}

/// It drops no values: the last consumer's `close_and_clear` has emptied it by then.
impl<V> Drop for Blocks<V> {
    fn drop(&mut self) {
        self.swap_spare(None);
        let mut block = self.with_oldest(Option::take);
        // SAFETY: each link holds one reference, and is followed once, from the oldest block on.
        while let Some(next) = unsafe { BlockRef::from_raw(self.block_after(block.as_deref())) } {
            block = Some(next);
        }
    }
}

/// How far the index `end` is ahead of `start`, unless it is behind. Only their low 48 bits count.
#[inline]
fn distance(start: u64, end: u64) -> Option<u64> {
    Some(end.wrapping_sub(start) & HEAD_MASK).filter(|&ahead| ahead <= HEAD_MASK / 2)
}
