//! The array that both rings are made of.
//!
//! A slot is an item and a stamp. The stamp says whose turn it is: for a position on lap `n`, it reads
//! `n` while the slot awaits that position's item, and `n + 1` while it holds it. Laps count from zero
//! in steps of the ring's length, so zeroed memory is an empty ring, and the system need not supply a
//! page before its first item.
//!
//! A producer writes the item and then the stamp. Only the multi-consumer ring marks a slot as awaiting
//! again, since the counter alone keeps producers off a single consumer's unread slots.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::error::CapacityError;
use crate::sync::Ordering::{Acquire, Release};
use crate::sync::{AtomicU64, UnsafeCell};

/// Rings start two positions short of the 32-bit wrap, so that the head and tail cross it in every test.
pub(super) const FIRST_POSITION: u32 = u32::MAX - 1;

/// Six cache lines: far enough to arrive in time from another core complex.
const PREFETCH_BYTES: usize = 384;

struct Cell<V> {
    /// The item's failed attempts in the high half, and the turn in the low half.
    stamp: AtomicU64,
    value: UnsafeCell<MaybeUninit<V>>,
}

/// The slot that one position maps to.
pub(super) struct Slot<'a, V> {
    cell: &'a Cell<V>,
    lap: u32,
}

impl<V> Clone for Slot<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Slot<'_, V> {}

impl<V> Slot<'_, V> {
    #[inline(always)]
    fn stamp(&self) -> u64 {
        // Acquire pairs with the Release in `publish` and in `vacate`.
        self.cell.stamp.load(Acquire)
    }

    /// Whether the slot is empty, and this position is the next to fill it.
    #[inline(always)]
    pub(super) fn is_awaiting(&self) -> bool {
        self.stamp() as u32 == self.lap
    }

    /// If this position's item is in the slot, how many attempts at it have failed.
    #[inline(always)]
    pub(super) fn published(&self) -> Option<u32> {
        let stamp = self.stamp();
        (stamp as u32 == self.lap + 1).then_some((stamp >> 32) as u32)
    }

    /// # Safety
    ///
    /// The caller owns the position, and the slot's last read happened before.
    #[inline(always)]
    pub(super) unsafe fn publish(&self, value: V, failures: u32) {
        // SAFETY: the caller has the slot to itself until the stamp below.
        self.cell
            .value
            .with_mut(|slot| unsafe { slot.cast::<V>().write(value) });
        let stamp = u64::from(failures) << 32 | u64::from(self.lap + 1);
        // Release pairs with `stamp`: a consumer that sees the turn sees the value.
        self.cell.stamp.store(stamp, Release);
    }

    /// # Safety
    ///
    /// The caller has seen the item [`published`](Self::published), and alone is removing it.
    #[inline(always)]
    pub(super) unsafe fn read(&self) -> V {
        // SAFETY: the stamp showed that the value was written, and only this caller moves it out.
        self.cell
            .value
            .with_mut(|slot| unsafe { slot.cast::<V>().read() })
    }

    /// Marks the slot as awaiting the next lap of a ring of `len` slots.
    #[inline(always)]
    pub(super) fn vacate(&self, len: u32) {
        // Release pairs with `stamp`: a producer that sees its turn writes after the read.
        self.cell
            .stamp
            .store(self.lap.wrapping_add(len).into(), Release);
    }
}

/// A power of two of slots, two at least, so that `n + 1` is never a lap.
///
/// It drops no values: the last consumer's `close_and_clear` has emptied it by then.
pub(in crate::raw) struct Slots<V> {
    first: NonNull<Cell<V>>,
    /// The number of slots, less one.
    mask: u32,
    /// The allocation that the slots lie in.
    block: (NonNull<u8>, Layout),
}

// SAFETY: the slots are owned, as a `Box` would own them.
unsafe impl<V: Send> Send for Slots<V> {}
// SAFETY: a value only ever moves into or out of a slot, by one thread at a time, and is never
// shared. That needs `Send` alone.
unsafe impl<V: Send> Sync for Slots<V> {}

impl<V> Slots<V> {
    /// `capacity` is at most 2^31.
    pub(super) fn new(capacity: usize) -> Result<Self, CapacityError> {
        let len = capacity.next_power_of_two().max(2);
        let failed = CapacityError::AllocationFailed {
            requested: capacity,
        };
        // The system's allocator zeroes a highly aligned block by writing to it, which would touch every
        // page. So ask for plain bytes, with enough to spare to align the slots here.
        let align = align_of::<Cell<V>>().max(64);
        let bytes = len
            .checked_mul(size_of::<Cell<V>>())
            .and_then(|bytes| bytes.checked_add(align));
        let layout = bytes
            .and_then(|bytes| Layout::array::<u8>(bytes).ok())
            .ok_or(failed)?;
        // SAFETY: the layout is not empty.
        let block = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or(failed)?;
        // SAFETY: the offset is below `align`, and the block has that many bytes to spare.
        let first =
            unsafe { block.add(block.addr().get().wrapping_neg() % align) }.cast::<Cell<V>>();
        #[cfg(permitq_loom)]
        for index in 0..len {
            let (stamp, value) = (AtomicU64::new(0), UnsafeCell::new(MaybeUninit::uninit()));
            // SAFETY: the index is inside the block. Loom's types cannot be made from zeroes.
            unsafe { first.add(index).write(Cell { stamp, value }) };
        }
        Ok(Self {
            first,
            mask: (len - 1) as u32,
            block: (block, layout),
        })
    }

    /// A copy of the pointer and length, which a loop can keep in registers.
    #[inline(always)]
    pub(super) fn view(&self) -> View<'_, V> {
        let cells = NonNull::slice_from_raw_parts(self.first, self.mask as usize + 1);
        View(cells, PhantomData)
    }
}

#[cfg(permitq_loom)]
impl<V> Slots<V> {
    /// Makes loom fail any access to a slot that is not ordered before this call.
    pub(super) fn assert_unshared(&self) {
        for cell in self.view().cells() {
            cell.value.with_mut(drop);
        }
    }
}

impl<V> Drop for Slots<V> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { dealloc(self.block.0.as_ptr(), self.block.1) };
    }
}

/// It holds no reference, since a linked block may be freed while a call that was given its view is still running.
pub(super) struct View<'a, V>(NonNull<[Cell<V>]>, PhantomData<&'a [Cell<V>]>);

impl<'a, V> View<'a, V> {
    #[inline(always)]
    fn cells(&self) -> &'a [Cell<V>] {
        // SAFETY: `Slots::new` made that many slots, and zeroes are a valid stamp beside an uninitialised value.
        // They outlive the borrow or, for a producer in a linked block, its last use of the view.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline(always)]
    pub(super) fn at(&self, position: u32) -> Slot<'a, V> {
        let (offset, mask) = (position.wrapping_sub(FIRST_POSITION), self.len() - 1);
        Slot {
            // SAFETY: the length is a power of two, so the mask leaves an index below it.
            cell: unsafe { self.cells().get_unchecked((offset & mask) as usize) },
            lap: offset & !mask,
        }
    }

    /// The slots of `count` positions from `first` on, or of one lap if that is fewer.
    #[inline(always)]
    pub(super) fn run(&self, first: u32, count: usize) -> SlotRun<'a, V> {
        let (offset, len) = (first.wrapping_sub(FIRST_POSITION), self.len());
        let (start, lap) = ((offset & (len - 1)) as usize, offset & !(len - 1));
        let (behind, ahead) = self.cells().split_at(start);
        let ahead = &ahead[..count.min(ahead.len())];
        let behind = &behind[..(count - ahead.len()).min(behind.len())];
        SlotRun([(ahead, lap), (behind, lap.wrapping_add(len))])
    }

    /// How many positions from `first` on are published with no gap, up to `most`.
    #[inline(always)]
    pub(super) fn published_run(&self, first: u32, most: usize) -> usize {
        let mut count = 0;
        for (cells, lap) in self.run(first, most).0 {
            let gap = cells
                .iter()
                .position(|cell| Slot { cell, lap }.published().is_none());
            count += gap.unwrap_or(cells.len());
            if gap.is_some() {
                break;
            }
        }
        count
    }

    /// Asks to own a slot that a later store will need. The locked instruction after a store waits
    /// for it, so a line that the consumer still shares would stall the producer.
    #[inline(always)]
    pub(super) fn prefetch_after(&self, position: u32) {
        let ahead = 2 + PREFETCH_BYTES / size_of::<Cell<V>>();
        let _cell: *const Cell<V> = self.at(position.wrapping_add(ahead as u32)).cell;
        // `_mm_prefetch` would ask only to read, unless built for a named processor.
        #[cfg(all(target_arch = "x86_64", target_pointer_width = "64", not(miri)))]
        // SAFETY: a prefetch is only a hint: it changes no memory, register or flag. The README
        // requires a processor that accepts this one, as all but the first 64-bit Intel ones do.
        unsafe {
            core::arch::asm!("prefetchw [{}]", in(reg) _cell, options(nostack, preserves_flags, readonly));
        }
    }
}

/// Consecutive slots: those before the ring's end and those after it, each with their lap.
pub(super) struct SlotRun<'a, V>([(&'a [Cell<V>], u32); 2]);

impl<'a, V> Iterator for SlotRun<'a, V> {
    type Item = Slot<'a, V>;

    fn next(&mut self) -> Option<Self::Item> {
        let (cells, lap) = self.0.iter_mut().find(|half| !half.0.is_empty())?;
        let (cell, rest) = cells.split_first()?;
        *cells = rest;
        Some(Slot { cell, lap: *lap })
    }

    /// One plain loop, which keeps its state in registers. A `Chain` does not.
    #[inline(always)]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, mut state: B, mut step: F) -> B {
        for (cells, lap) in self.0 {
            for cell in cells {
                state = step(state, Slot { cell, lap });
            }
        }
        state
    }
}
