//! Loom's atomics, without their blind spot, and without schedules that only repeat others.
//!
//! Loom reorders a write only against the latest access to its atomic. If that is the writer's own
//! load, as in every compare-and-swap loop, it never tries the write before another thread's earlier
//! load. So each reader has a *witness*, which its loads touch and so does the next write. Loom
//! reorders those two touches, and still need not reorder one load against another.
//!
//! Loom also lets each load read any of several old values, and those choices multiply. So a schedule
//! has a bounded number of stale reads, as it has of preemptions.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::vec::Vec;

use loom::sync::{Notify, atomic as inner};
use loom::thread::{self, ThreadId};

use crate::sync::Ordering;

/// `PERMITQ_MAX_STALE_READS` overrides it.
static MAX_STALE_READS: LazyLock<usize> = LazyLock::new(|| {
    let parse = |bound: std::string::String| bound.parse().expect("a number of stale reads");
    std::env::var("PERMITQ_MAX_STALE_READS").map_or(2, parse)
});

/// Runs `step` as part of the access just before it. Loom switches no threads and makes no choices in
/// it, and charges any conflict to that access.
fn in_the_same_step<R>(step: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let result = step();
    loom::explore();
    result
}

/// A thread that has read an atomic since its last write.
struct Reader {
    thread: ThreadId,
    /// Nobody waits on it, so it orders no memory.
    witness: Notify,
}

/// What has been done to one atomic.
struct Record {
    readers: Vec<Reader>,
    latest: u64,
    written: bool,
    /// Whether any write has changed the value.
    changed: bool,
}

/// What has been done in one schedule.
#[derive(Default)]
struct Log {
    records: Vec<Record>,
    stale_reads: usize,
}

std::thread_local! {
    /// Kept apart from the atomics, since loom's stacks are small and a ring never drops its slots.
    /// All of one model's threads run on one real thread, and none is switched out while it has this.
    static LOG: RefCell<Log> = RefCell::default();
}

loom::lazy_static! {
    /// Loom makes this anew in each schedule.
    static ref LOG_IS_CLEARED: () = LOG.set(Log::default());
}

/// Which of an atomic's writes a load may read.
#[derive(PartialEq)]
enum Choice {
    /// Any that the memory model allows.
    Free,
    /// They all wrote one value, so the oldest, which orders least, stands for the rest.
    Oldest,
    /// The schedule has had its stale reads.
    Latest,
}

/// An atomic's index in the log.
struct History(usize);

impl History {
    fn new(value: u64) -> Self {
        let () = *LOG_IS_CLEARED;
        LOG.with_borrow_mut(|log| {
            let records = &mut log.records;
            records.push(Record {
                readers: Vec::new(),
                latest: value,
                written: false,
                changed: false,
            });
            Self(records.len() - 1)
        })
    }

    fn choice(&self) -> Choice {
        LOG.with_borrow(|log| {
            let record = &log.records[self.0];
            if record.written && !record.changed {
                Choice::Oldest
            } else if record.changed && log.stale_reads >= *MAX_STALE_READS {
                Choice::Latest
            } else {
                Choice::Free
            }
        })
    }

    fn record_load(&self, value: u64) {
        let thread = thread::current().id();
        LOG.with_borrow_mut(|log| {
            let Record {
                readers, latest, ..
            } = &mut log.records[self.0];
            log.stale_reads += usize::from(value != *latest);
            let known = readers.iter().position(|reader| reader.thread == thread);
            let index = known.unwrap_or_else(|| {
                let witness = Notify::new();
                readers.push(Reader { thread, witness });
                readers.len() - 1
            });
            in_the_same_step(|| readers[index].witness.notify());
        });
    }

    fn record_write(&self, value: u64) {
        LOG.with_borrow_mut(|log| {
            let record = &mut log.records[self.0];
            record.written = true;
            record.changed |= value != record.latest;
            record.latest = value;
            for reader in record.readers.drain(..) {
                if reader.thread != thread::current().id() {
                    in_the_same_step(|| reader.witness.notify());
                }
            }
        });
    }

    fn latest(&self) -> u64 {
        LOG.with_borrow(|log| log.records[self.0].latest)
    }
}

macro_rules! atomic {
    ($name:ident, $value:ty, $($write:ident: $new:expr),+) => {
        pub(crate) struct $name {
            atomic: inner::$name,
            history: History,
        }

        #[allow(dead_code)] // Not every width uses every call.
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self {
                    atomic: inner::$name::new(value),
                    history: History::new(value as u64),
                }
            }

            #[track_caller]
            pub(crate) fn load(&self, ordering: Ordering) -> $value {
                let mut choice = self.history.choice();
                if choice != Choice::Free {
                    // Other threads get their chance here, in place of the one at the load.
                    Notify::new().notify();
                    choice = self.history.choice();
                }
                let value = match choice {
                    Choice::Free => self.atomic.load(ordering),
                    Choice::Oldest => in_the_same_step(|| self.atomic.load(ordering)),
                    Choice::Latest => self.load_latest(ordering),
                };
                self.history.record_load(value as u64);
                value
            }

            /// A swap that fails is a load of the latest value.
            fn load_latest(&self, ordering: Ordering) -> $value {
                let other = <$value>::from(self.history.latest() == 0);
                let swap = || self.atomic.compare_exchange(other, other, ordering, ordering);
                let (Ok(value) | Err(value)) = in_the_same_step(swap);
                value
            }

            #[track_caller]
            pub(crate) fn store(&self, value: $value, ordering: Ordering) {
                self.atomic.store(value, ordering);
                self.history.record_write(value as u64);
            }

            $(
                #[track_caller]
                pub(crate) fn $write(&self, value: $value, ordering: Ordering) -> $value {
                    let old = self.atomic.$write(value, ordering);
                    self.history.record_write($new(old, value) as u64);
                    old
                }
            )+

            #[track_caller]
            pub(crate) fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                set: Ordering,
                fetch: Ordering,
            ) -> Result<$value, $value> {
                self.record_swap(self.atomic.compare_exchange(old, new, set, fetch), new)
            }

            /// A try that fails leaves no trace, so it is the same as having started later. Loom
            /// explores that instead.
            #[track_caller]
            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch);
                while let Some(new) = update(old) {
                    let swap = || self.atomic.compare_exchange(old, new, set, fetch);
                    match self.record_swap(in_the_same_step(swap), new) {
                        Ok(_) => return Ok(old),
                        Err(current) => old = current,
                    }
                    loom::skip_branch();
                }
                Err(old)
            }

            fn record_swap(&self, swap: Result<$value, $value>, new: $value) -> Result<$value, $value> {
                match swap {
                    Ok(_) => self.history.record_write(new as u64),
                    Err(current) => self.history.record_load(current as u64),
                }
                swap
            }
        }
    };
}

macro_rules! atomic_integer {
    ($name:ident, $value:ty) => {
        atomic!($name, $value,
            swap: |_, value| value,
            fetch_and: |old, value| old & value,
            fetch_or: |old, value| old | value,
            fetch_add: <$value>::wrapping_add,
            fetch_sub: <$value>::wrapping_sub
        );
    };
}

atomic!(AtomicBool, bool, swap: |_, value| value);
atomic_integer!(AtomicU32, u32);
atomic_integer!(AtomicU64, u64);
atomic_integer!(AtomicUsize, usize);

pub(crate) struct AtomicPtr<T>(AtomicUsize, core::marker::PhantomData<fn() -> T>);

impl<T> AtomicPtr<T> {
    pub(crate) fn new(pointer: *mut T) -> Self {
        Self(
            AtomicUsize::new(pointer.expose_provenance()),
            core::marker::PhantomData,
        )
    }

    pub(crate) fn load(&self, ordering: Ordering) -> *mut T {
        core::ptr::with_exposed_provenance_mut(self.0.load(ordering))
    }

    pub(crate) fn store(&self, pointer: *mut T, ordering: Ordering) {
        self.0.store(pointer.expose_provenance(), ordering);
    }

    pub(crate) fn swap(&self, pointer: *mut T, ordering: Ordering) -> *mut T {
        core::ptr::with_exposed_provenance_mut(self.0.swap(pointer.expose_provenance(), ordering))
    }
}
