//! Stops a real producer in the middle of a store.
//!
//! A ring's producer is stopped by a fault as it writes its slot, which is on a write-protected page.
//! The linked queue's is stopped in the allocation of its first block.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use permitq::{LinkedQueue, WorkQueue};

/// A multiple of every page size in use.
const PAGE: usize = 1 << 16;
/// A block of this size is taken for a ring.
const RING_BYTES: usize = 1 << 14;

thread_local! {
    /// The latest ring that this thread allocated.
    static RING: Cell<Option<(*mut u8, usize)>> = const { Cell::new(None) };
    /// Raised when this thread stops, at its next fault or allocation. It goes on once that is lowered.
    static STOP: Cell<Option<&'static AtomicBool>> = const { Cell::new(None) };
}

fn await_value(flag: &AtomicBool, value: bool) {
    while flag.load(SeqCst) != value {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Returns whether this thread had been asked to stop.
fn stop_if_asked() -> bool {
    let stop = |stopped: &&AtomicBool| {
        stopped.store(true, SeqCst);
        await_value(stopped, false);
    };
    STOP.take().inspect(stop).is_some()
}

extern "C" fn on_fault(_: libc::c_int) {
    if !stop_if_asked() {
        // SAFETY: the default action is always valid. The fault comes again, and ends the process.
        unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
    }
}

/// The allocator that [`Stopped`] needs. It gives each ring pages of its own.
pub struct Stoppable;

fn padded(layout: Layout) -> Layout {
    match layout.align_to(PAGE) {
        Ok(aligned) if layout.size() >= RING_BYTES => aligned.pad_to_align(),
        _ => layout,
    }
}

// SAFETY: every block is the system's, and at least as large and as aligned as was asked.
unsafe impl GlobalAlloc for Stoppable {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        stop_if_asked();
        // SAFETY: padding does not make a layout empty.
        let block = unsafe { System.alloc(padded(layout)) };
        if layout.size() >= RING_BYTES {
            RING.set(Some((block, padded(layout).size())));
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, padded(layout)) }
    }
}

/// A producer's thread, which has its place and has not stored its item.
pub struct Stopped {
    thread: JoinHandle<()>,
    stopped: &'static AtomicBool,
    in_a_ring: bool,
}

impl Stopped {
    /// Makes a queue with `new`, of 1,024 places or more, and stops the push of `item` to it.
    pub fn in_first_store<Q: WorkQueue<usize>>(new: impl FnOnce() -> Q, item: usize) -> (Q, Self) {
        RING.set(None);
        let queue = new();
        let stopped = Self::in_store(&queue, RING.take(), item);
        (queue, stopped)
    }

    fn in_store<T: Send + 'static>(
        queue: &impl WorkQueue<T>,
        ring: Option<(*mut u8, usize)>,
        item: T,
    ) -> Self {
        let protect = |access| {
            if let Some((pages, bytes)) = ring {
                // SAFETY: these are whole pages, which hold the ring and nothing else.
                assert_eq!(unsafe { libc::mprotect(pages.cast(), bytes, access) }, 0);
            }
        };
        let handler: extern "C" fn(libc::c_int) = on_fault;
        // SAFETY: the handler uses only a constant thread-local, an atomic and `nanosleep`.
        unsafe { libc::signal(libc::SIGSEGV, handler as libc::sighandler_t) };

        protect(libc::PROT_READ);
        let stopped: &AtomicBool = Box::leak(Box::default());
        let producer = queue.producer();
        let thread = thread::spawn(move || {
            STOP.set(Some(stopped));
            assert!(producer.try_push(item).is_ok());
        });
        await_value(stopped, true);
        protect(libc::PROT_READ | libc::PROT_WRITE);
        assert_eq!(queue.in_use(), 1);
        let in_a_ring = ring.is_some();
        Self {
            thread,
            stopped,
            in_a_ring,
        }
    }

    /// Stops the push of `item` in its slot, in the block that `push_first` has `queue` allocate. That must
    /// be as large as a ring.
    #[allow(dead_code)] // Only one suite has such a queue.
    pub fn in_linked_slot<T: Send + 'static>(
        queue: &LinkedQueue<T>,
        push_first: impl FnOnce(),
        item: T,
    ) -> Self {
        RING.set(None);
        push_first();
        Self::in_store(queue, Some(RING.take().expect("the block is large")), item)
    }

    pub fn is_in_a_ring(&self) -> bool {
        self.in_a_ring
    }

    /// Returns when the push has.
    pub fn resume(self) {
        self.stopped.store(false, SeqCst);
        self.thread.join().unwrap();
    }
}
