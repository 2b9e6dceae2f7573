//! `PerProcess`, in a pre-fork server. It is one test, since no other may start a thread during a fork.

#![cfg(unix)]

#[path = "waiting/child.rs"]
mod child;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;
use std::{panic, process, thread};

use child::in_child;
use permitq::{BatchWorker, Delivery, MpscQueue, PerProcess, Tracked};

#[test]
fn each_process_has_its_own_value() {
    each_child_delivers_its_own_counts_and_no_others();
    a_fork_during_another_threads_build_does_not_hang();
    threads_share_one_build_and_a_panic_is_tried_again();
    an_inherited_receipt_does_not_wait();
}

struct Agent {
    count: Arc<AtomicU64>,
    delivered: Arc<AtomicU64>,
    worker: BatchWorker<u64>,
}

impl Agent {
    fn start() -> Self {
        let [count, delivered] = [0, 0].map(AtomicU64::new).map(Arc::new);
        let (read, sink) = (Arc::clone(&count), Arc::clone(&delivered));
        let worker = BatchWorker::builder(MpscQueue::new(8))
            .collect_every(Duration::MAX, || [()], move |()| Some(read.swap(0, SeqCst)))
            .spawn(move |counts| {
                sink.fetch_add(counts.iter().sum(), SeqCst);
                Ok::<_, ()>(())
            })
            .unwrap();
        Self {
            count,
            delivered,
            worker,
        }
    }

    fn deliver(&self) -> u64 {
        self.worker.flush(Duration::from_secs(30)).unwrap();
        self.delivered.load(SeqCst)
    }
}

fn each_child_delivers_its_own_counts_and_no_others() {
    static AGENT: PerProcess<Agent> = PerProcess::new(Agent::start);
    AGENT.get().count.fetch_add(1000, SeqCst);
    for count in 0..100 {
        let status = in_child(|| {
            AGENT.get().count.fetch_add(count, SeqCst);
            assert!(in_child(|| assert_eq!(AGENT.get().deliver(), 0)).success());
            assert_eq!(AGENT.get().deliver(), count);
        });
        assert!(status.success(), "the child ended with {status}");
    }
    assert_eq!(AGENT.get().deliver(), 1000);
}

fn a_fork_during_another_threads_build_does_not_hang() {
    static IS_BUILDING: AtomicBool = AtomicBool::new(false);
    static PROCESS: PerProcess<u32> = PerProcess::new(|| {
        if !IS_BUILDING.swap(true, SeqCst) {
            while IS_BUILDING.load(SeqCst) {
                thread::yield_now();
            }
        }
        process::id()
    });
    let builder = thread::spawn(|| *PROCESS.get());
    while !IS_BUILDING.load(SeqCst) {
        thread::yield_now();
    }
    let status = in_child(|| assert_eq!(*PROCESS.get(), process::id()));
    IS_BUILDING.store(false, SeqCst);
    assert!(status.success(), "the child ended with {status}");
    assert_eq!(builder.join().unwrap(), process::id());
}

fn threads_share_one_build_and_a_panic_is_tried_again() {
    static BUILDS: AtomicU64 = AtomicU64::new(0);
    static VALUE: PerProcess<u64> = PerProcess::new(|| match BUILDS.fetch_add(1, SeqCst) {
        0 => panic::resume_unwind(Box::new(())),
        earlier => earlier,
    });
    assert!(panic::catch_unwind(|| VALUE.get()).is_err());
    let threads = [(); 8].map(|()| thread::spawn(|| *VALUE.get()));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [1; 8]);
}

fn an_inherited_receipt_does_not_wait() {
    let (_item, receipt) = Tracked::new(7);
    let status = in_child(|| assert_eq!(receipt.wait(Duration::MAX), Some(Delivery::Lost)));
    assert!(status.success(), "the child ended with {status}");
}

static_assertions::assert_not_impl_any!(PerProcess<std::cell::Cell<u8>>: Sync);
static_assertions::assert_not_impl_any!(PerProcess<std::sync::MutexGuard<'static, u8>>: Sync);
