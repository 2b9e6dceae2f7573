//! One block of the linked queue, and a counted reference to it.
//!
//! A block is a small ring that is used for one lap. When it is used again it is on its next lap, so its
//! stamps need no clearing.

use alloc::alloc::{Layout, handle_alloc_error};
use alloc::boxed::Box;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::{self, NonNull};

use super::slots::{FIRST_POSITION, Slots};
use crate::sync::Ordering::{AcqRel, Relaxed};
use crate::sync::tuning::{BLOCK_BYTES, BLOCK_SLOTS};
use crate::sync::{AtomicPtr, AtomicUsize};

/// A small queue's blocks are this large even so. Shorter ones would save less than a block's own header.
const SMALL_BLOCK_BYTES: usize = 128;

pub(super) struct Block<V> {
    /// The queue's index of its first slot.
    pub(super) start: u64,
    /// That slot's position in `slots`.
    pub(super) first_position: u32,
    pub(super) slots: Slots<V>,
    /// Null, or the one reference to the next block. The list takes it before it lets go of this one.
    pub(super) next: AtomicPtr<Block<V>>,
    references: AtomicUsize,
}

impl<V> Block<V> {
    /// The number of slots for a queue of `capacity`. It is a power of two that divides the largest, so that the
    /// list's first index starts a block.
    pub(super) fn len_for(capacity: usize) -> usize {
        let fit = |bytes: usize| 1 << (bytes / (size_of::<V>() + 8)).max(2).ilog2();
        let (least, most) = BLOCK_SLOTS;
        let needed = capacity
            .min(most)
            .next_power_of_two()
            .max(fit(SMALL_BLOCK_BYTES));
        needed.min(fit(BLOCK_BYTES).clamp(least, most))
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.slots.view().len() as usize
    }

    /// Aborts if memory runs out, as `Box` does.
    pub(super) fn new(len: usize) -> Box<Self> {
        Box::new(Self {
            start: 0,
            first_position: FIRST_POSITION,
            slots: Slots::new(len).unwrap_or_else(|_| handle_alloc_error(Layout::new::<V>())),
            next: AtomicPtr::new(ptr::null_mut()),
            references: AtomicUsize::new(1),
        })
    }
}

#[cfg(permitq_loom)]
impl<V> Drop for Block<V> {
    fn drop(&mut self) {
        self.slots.assert_unshared();
    }
}

/// Keeps a block alive.
pub(super) struct BlockRef<V>(NonNull<Block<V>>);

// SAFETY: it shares a block as an `Arc` would. A block is `Send` and `Sync` if its slots are.
unsafe impl<V: Send> Send for BlockRef<V> {}
// SAFETY: as above.
unsafe impl<V: Send> Sync for BlockRef<V> {}

impl<V> BlockRef<V> {
    /// # Safety
    ///
    /// `block` is null, or came from `Box::into_raw` and stands for one reference, which the caller gives up.
    pub(super) unsafe fn from_raw(block: *mut Block<V>) -> Option<Self> {
        NonNull::new(block).map(Self)
    }

    /// Returns the block, ready for its next lap, if this was the last reference.
    pub(super) fn into_spare(self) -> Option<Box<Block<V>>> {
        // SAFETY: the reference is never used or dropped again.
        let mut block = unsafe { ManuallyDrop::new(self).release() }?;
        block.first_position = block.first_position.wrapping_add(block.len() as u32);
        block.next.store(ptr::null_mut(), Relaxed);
        block.references.store(1, Relaxed);
        Some(block)
    }

    /// # Safety
    ///
    /// This reference is not used again.
    unsafe fn release(&self) -> Option<Box<Block<V>>> {
        // AcqRel pairs with itself: every read of a slot comes before the block is freed or used again.
        let is_last = self.references.fetch_sub(1, AcqRel) == 1;
        // SAFETY: the block came from a box, and no other reference is left.
        is_last.then(|| unsafe { Box::from_raw(self.0.as_ptr()) })
    }
}

impl<V> Deref for BlockRef<V> {
    type Target = Block<V>;

    #[inline(always)]
    fn deref(&self) -> &Block<V> {
        // SAFETY: this reference keeps the block alive, and only a sole owner changes its plain fields.
        unsafe { self.0.as_ref() }
    }
}

impl<V> Clone for BlockRef<V> {
    fn clone(&self) -> Self {
        // Each reference is a live or leaked handle's, so on a 32-bit target the count could wrap.
        let one_more = |count: usize| count.checked_add(1);
        (self.references.fetch_update(Relaxed, Relaxed, one_more)).expect("too many handles");
        Self(self.0)
    }
}

impl<V> Drop for BlockRef<V> {
    fn drop(&mut self) {
        // SAFETY: this reference is being dropped.
        drop(unsafe { self.release() });
    }
}
