//! Stops a real producer in the middle of a store.
//!
//! It is stopped by a fault as it writes its slot, which is on a write-protected page. So it holds a position,
//! and has not published it. A ring is protected before the push, and the linked queue's first block as the push
//! allocates it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use permitq::WorkQueue;

/// A multiple of every page size in use.
const PAGE: usize = 1 << 16;
/// A zeroed allocation of this size is taken for a ring, or a block of the linked queue.
const SLOTS_BYTES: usize = 1 << 11;

/// Whole pages, which hold slots and nothing else.
#[derive(Clone, Copy)]
struct Pages {
    address: usize,
    bytes: usize,
}

impl Pages {
    fn allow(self, access: libc::c_int) {
        // SAFETY: only the queue uses these pages, and `on_fault` handles the faults that follow.
        let failed = unsafe { libc::mprotect(self.address as *mut _, self.bytes, access) };
        assert_eq!(failed, 0);
    }
}

/// What a producer's thread shares with the test.
#[derive(Default)]
struct Stop {
    /// Raised at the thread's first fault. It goes on once this is lowered.
    is_stopped: AtomicBool,
    pages: OnceLock<Pages>,
}

thread_local! {
    /// The latest slots that this thread allocated.
    static SLOTS: Cell<Option<Pages>> = const { Cell::new(None) };
    static STOP: Cell<Option<&'static Stop>> = const { Cell::new(None) };
}

fn sleep_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_millis(1));
    }
}

extern "C" fn on_fault(_: libc::c_int) {
    if let Some(stop) = STOP.take() {
        stop.is_stopped.store(true, SeqCst);
        sleep_until(|| !stop.is_stopped.load(SeqCst));
    } else {
        // SAFETY: the default action is always valid. The fault comes again, and ends the process.
        unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
    }
}

/// The allocator that [`Stopped`] needs. It gives each ring or block pages of its own.
pub struct Stoppable;

fn padded(layout: Layout) -> Layout {
    match layout.align_to(PAGE) {
        Ok(aligned) if layout.size() >= SLOTS_BYTES => aligned.pad_to_align(),
        _ => layout,
    }
}

// SAFETY: every block is the system's, and at least as large and as aligned as was asked.
unsafe impl GlobalAlloc for Stoppable {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: padding does not make a layout empty.
        unsafe { System.alloc(padded(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        let block = unsafe { System.alloc_zeroed(padded(layout)) };
        if layout.size() >= SLOTS_BYTES && !block.is_null() {
            let (address, bytes) = (block as usize, padded(layout).size());
            let pages = Pages { address, bytes };
            SLOTS.set(Some(pages));
            if STOP.get().is_some_and(|stop| stop.pages.set(pages).is_ok()) {
                pages.allow(libc::PROT_READ);
            }
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, padded(layout)) }
    }
}

/// A producer's thread, in the middle of a push.
pub struct Stopped {
    thread: JoinHandle<()>,
    stop: &'static Stop,
}

impl Stopped {
    /// Makes a queue with `new`, of 1,024 places or more, and stops the push of `item` to it.
    pub fn in_first_store<Q: WorkQueue<usize>>(new: impl FnOnce() -> Q, item: usize) -> (Q, Self) {
        SLOTS.set(None);
        let queue = new();
        let stopped = Self::at_fault(&queue, SLOTS.take(), libc::PROT_READ, item);
        assert!(!stopped.thread.is_finished(), "the push did not stop");
        assert_eq!(queue.in_use(), 1);
        (queue, stopped)
    }

    /// Stops the push of `item` if it reads or writes the ring or block that this one is stopped in. No other
    /// thread may be using the queue.
    pub fn and_another(&self, queue: &impl WorkQueue<usize>, item: usize) -> Self {
        Self::at_fault(queue, self.stop.pages.get().copied(), libc::PROT_NONE, item)
    }

    fn at_fault(
        queue: &impl WorkQueue<usize>,
        pages: Option<Pages>,
        access: libc::c_int,
        item: usize,
    ) -> Self {
        let handler: extern "C" fn(libc::c_int) = on_fault;
        // SAFETY: the handler uses only a constant thread-local, an atomic and `nanosleep`.
        unsafe { libc::signal(libc::SIGSEGV, handler as libc::sighandler_t) };

        let stop: &Stop = Box::leak(Box::default());
        if let Some(pages) = pages {
            stop.pages.get_or_init(|| pages).allow(access);
        }
        let producer = queue.producer();
        let thread = thread::spawn(move || {
            STOP.set(Some(stop));
            producer.try_push(item).unwrap();
        });
        sleep_until(|| stop.is_stopped.load(SeqCst) || thread.is_finished());
        let pages = stop.pages.get().expect("the slots have pages of their own");
        pages.allow(libc::PROT_READ | libc::PROT_WRITE);
        Self { thread, stop }
    }

    /// Returns when the push has.
    pub fn resume(self) {
        self.stop.is_stopped.store(false, SeqCst);
        self.thread.join().unwrap();
    }
}
