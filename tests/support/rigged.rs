//! An allocator that a test can make fail, or make place one thread's allocations on pages that it
//! then write-protects.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub enum Mode {
    Normal,
    /// Refuses any block of more than this many bytes.
    FailAbove(usize),
    /// Allocates from the pages that `read_only` protects. They are never reused.
    Protectable,
}

thread_local!(static MODE: Cell<Mode> = const { Cell::new(Mode::Normal) });

/// Runs `work` with this thread's allocations in `mode`.
pub fn with_mode<R>(mode: Mode, work: impl FnOnce() -> R) -> R {
    let before = MODE.replace(mode);
    let result = work();
    MODE.set(before);
    result
}

/// A multiple of every page size in use.
const ARENA_BYTES: usize = 1 << 18;

/// Twice the size, to contain an aligned arena wherever the loader puts it.
struct Pages(UnsafeCell<[u8; 2 * ARENA_BYTES]>);

// SAFETY: the bytes are reached only through blocks that `alloc` hands out once each.
unsafe impl Sync for Pages {}

static PAGES: Pages = Pages(UnsafeCell::new([0; 2 * ARENA_BYTES]));
static USED: AtomicUsize = AtomicUsize::new(0);

fn arena() -> *mut u8 {
    PAGES
        .0
        .get()
        .cast::<u8>()
        .map_addr(|address| address.next_multiple_of(ARENA_BYTES))
}

/// Runs `work` while a write to anything allocated as [`Mode::Protectable`] kills the process. So
/// only one test may use that mode.
#[cfg(unix)]
pub fn read_only<R>(work: impl FnOnce() -> R) -> R {
    struct Restore;

    impl Drop for Restore {
        fn drop(&mut self) {
            protect(libc::PROT_READ | libc::PROT_WRITE);
        }
    }

    fn protect(access: libc::c_int) {
        // SAFETY: the arena is whole pages inside `PAGES`, which holds nothing else.
        let status = unsafe { libc::mprotect(arena().cast(), ARENA_BYTES, access) };
        assert_eq!(status, 0);
    }

    protect(libc::PROT_READ);
    let _restore = Restore;
    work()
}

/// The system's allocator, unless [`with_mode`] says otherwise.
pub struct Rigged;

// SAFETY: a block is the system's, or an aligned part of the arena that is handed out once.
unsafe impl GlobalAlloc for Rigged {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match MODE.get() {
            Mode::FailAbove(limit) if layout.size() > limit => ptr::null_mut(),
            Mode::Protectable => {
                let padded = layout.size() + layout.align();
                let offset = USED.fetch_add(padded, Relaxed);
                if offset + padded > ARENA_BYTES {
                    return ptr::null_mut();
                }
                arena().wrapping_add(offset.next_multiple_of(layout.align()))
            }
            // SAFETY: the caller's promises are the system allocator's conditions.
            _ => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(arena().addr()) >= ARENA_BYTES {
            // SAFETY: a block outside the arena came from the system, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
