//! The heap, while a backlog grows and drains.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use permitq::{BatchWorker, LinkedQueue};
use permitq_spool::Spool;

use crate::support::*;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(layout: Layout) {
    PEAK.fetch_max(
        LIVE.fetch_add(layout.size(), Relaxed) + layout.size(),
        Relaxed,
    );
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn assert_a_tenth_is_enough(backlog: usize, size: usize) {
    alone(|folder| {
        let count = (backlog / size) as u64;
        let spool = open_unfed(folder).unwrap();
        save(&spool, (0..count).map(|_| vec![1; size]));
        drop(spool);
        let filling = PEAK.swap(0, Relaxed);
        let worker = BatchWorker::builder(LinkedQueue::unbounded()).receipts();
        let worker = worker.spawn(|_| Ok::<_, ()>(())).unwrap();
        wait_until_empty(&Spool::open(folder, NO_LIMIT, worker.producer()).unwrap());
        assert_eq!(worker.shutdown(PATIENCE).unwrap().exported, count);
        let draining = PEAK.load(Relaxed);
        println!("{filling} bytes to fill, {draining} to drain");
        assert!(filling.max(draining) < backlog / 10);
    });
}

#[test]
fn a_backlog_of_small_records() {
    assert_a_tenth_is_enough(120 * MIB, 500);
}

#[test]
fn a_backlog_of_large_records() {
    assert_a_tenth_is_enough(200 * MIB, MIB);
}
