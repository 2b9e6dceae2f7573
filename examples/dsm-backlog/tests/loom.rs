//! The source of the slot protocol and of a writer's way between segments, over loom's atomics.
//!
//! Loom can skip schedules, so each model runs with its roles in both orders and asserts the whole
//! set of outcomes that it saw.

#[path = "../src/table/mod.rs"]
#[allow(dead_code, reason = "the models use only the protocol")]
mod table;

mod sync {
    pub(crate) use loom::sync::atomic::AtomicU64;
}

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use table::key::Key;
use table::{Miss, Shape, Table, Value, Values, follow};

/// Without a bound, the model with three threads runs for minutes.
const PREEMPTIONS: usize = 3;

/// A bucket's start, a key and its value.
type Rows = Vec<(u64, u8, u64)>;

#[derive(Clone)]
struct Shared(Arc<[sync::AtomicU64]>, Shape);

impl Shared {
    fn new(pages: usize, slots: usize, values: Values) -> Self {
        let shape = Shape {
            pages,
            slots,
            pool_words: 4,
            values,
        };
        Self(
            (0..shape.words())
                .map(|_| sync::AtomicU64::new(0))
                .collect(),
            shape,
        )
    }

    fn raise(&self, start: u64, key: u8, value: u64) -> Result<(), Miss> {
        Table::new(&self.0, &self.1)
            .entry(start, &Key::new(&[key]))?
            .raise(value)
    }

    fn count(&self, key: u8) -> Result<(), Miss> {
        Table::new(&self.0, &self.1)
            .entry(0, &Key::new(&[key]))?
            .count(3)
    }

    fn drain(&self) -> Rows {
        let drained = Table::new(&self.0, &self.1).drain();
        assert_eq!(drained.unresolved, 0, "a value was visible before its key");
        let mut rows = Rows::new();
        for row in drained.rows {
            let [
                Value::Maximum(value)
                | Value::Bin {
                    count: value,
                    bin: 3,
                },
            ] = row.values[..]
            else {
                panic!("one key has two cells: {row:?}");
            };
            rows.push((row.start, row.key[0], value));
        }
        rows.sort_unstable();
        rows
    }
}

/// Runs two roles at once. Each takes its turn on the spawned thread.
struct Race {
    swapped: bool,
}

impl Race {
    fn run<S: Clone + 'static, A: 'static, B: 'static>(
        &self,
        shared: &S,
        a: impl FnOnce(&S) -> A + 'static,
        b: impl FnOnce(&S) -> B + 'static,
    ) -> (A, B) {
        let other = shared.clone();
        if self.swapped {
            let a = loom::thread::spawn(move || a(&other));
            let b = b(shared);
            (a.join().unwrap(), b)
        } else {
            let b = loom::thread::spawn(move || b(&other));
            (a(shared), b.join().unwrap())
        }
    }
}

fn assert_outcomes<T: Debug + Ord + Send + 'static>(
    model: fn(Race) -> T,
    expected: impl IntoIterator<Item = T>,
) {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    for swapped in [false, true] {
        let seen = Arc::clone(&seen);
        let mut loom = loom::model::Builder::new();
        loom.preemption_bound = Some(PREEMPTIONS);
        loom.check(move || {
            let outcome = model(Race { swapped });
            seen.lock().unwrap().insert(outcome);
        });
    }
    assert_eq!(*seen.lock().unwrap(), expected.into_iter().collect());
}

/// A writer finds its slot, the drain runs, and another key takes the slot at the same position.
#[test]
fn a_paused_writer_never_lands_under_the_next_key() {
    assert_outcomes(
        |race| {
            let [old, new] = [(); 2].map(|()| Shared::new(1, 1, Values::Maximum));
            old.raise(0, b'a', 1).unwrap();
            let next = new.clone();
            let (written, drained) = race.run(
                &old,
                |old| old.raise(0, b'a', 900),
                move |old| {
                    let drained = old.drain();
                    next.raise(0, b'b', 2).unwrap();
                    drained
                },
            );
            assert_eq!(new.drain(), [(0, b'b', 2)]);
            (written.is_ok(), drained)
        },
        [(true, vec![(0, b'a', 900)]), (false, vec![(0, b'a', 1)])],
    );
}

#[test]
fn a_new_key_is_drained_whole_or_refused() {
    assert_outcomes(
        |race| {
            let table = Shared::new(1, 1, Values::Maximum);
            let (written, drained) = race.run(&table, |t| t.raise(10, b'a', 0), Shared::drain);
            (written.is_ok(), drained)
        },
        [(true, vec![(10, b'a', 0)]), (false, vec![])],
    );
}

#[test]
fn two_writers_of_one_new_key_share_a_slot() {
    assert_outcomes(
        |race| {
            let table = Shared::new(1, 2, Values::Maximum);
            let written = race.run(&table, |t| t.raise(0, b'a', 4), |t| t.raise(0, b'a', 5));
            assert_eq!(written, (Ok(()), Ok(())));
            table.drain()
        },
        [vec![(0, b'a', 5)]],
    );
}

#[test]
fn two_keys_never_share_the_last_slot() {
    assert_outcomes(
        |race| {
            let table = Shared::new(1, 1, Values::Maximum);
            let (a, b) = race.run(&table, |t| t.raise(0, b'a', 4), |t| t.raise(0, b'b', 5));
            (a.is_ok(), b.is_ok(), table.drain())
        },
        [
            (true, false, vec![(0, b'a', 4)]),
            (false, true, vec![(0, b'b', 5)]),
        ],
    );
}

#[test]
fn two_buckets_never_share_a_page() {
    assert_outcomes(
        |race| {
            let table = Shared::new(2, 1, Values::Maximum);
            let written = race.run(&table, |t| t.raise(0, b'a', 4), |t| t.raise(10, b'a', 5));
            assert_eq!(written, (Ok(()), Ok(())));
            table.drain()
        },
        [vec![(0, b'a', 4), (10, b'a', 5)]],
    );
}

/// The second writer may find a key that the first has published but not yet given a value.
#[test]
fn two_writers_and_the_drain_count_each_write_exactly_once() {
    assert_outcomes(
        |race| {
            let table = Shared::new(1, 1, Values::Histogram(1));
            let third = table.clone();
            let first = loom::thread::spawn(move || third.count(b'a'));
            let (second, drained) = race.run(&table, |t| t.count(b'a'), Shared::drain);
            let counted: u64 = drained.iter().map(|row| row.2).sum();
            (first.join().unwrap().is_ok(), second.is_ok(), counted)
        },
        [
            (false, false, 0),
            (false, true, 1),
            (true, false, 1),
            (true, true, 2),
        ],
    );
}

/// A service's segment. Its owner word and label are written and read as `src/segment` does it.
struct Segment {
    owner: sync::AtomicU64,
    label: sync::AtomicU64,
    table: Shared,
}

impl Segment {
    fn is_served(&self) -> bool {
        self.owner.load(Acquire) != 0
    }
}

/// A service's segments, oldest first, and the name that leads to one of them.
#[derive(Clone)]
struct Pair {
    segments: Arc<[Segment; 2]>,
    /// An index plus one, or zero while the name is unlinked.
    name: Arc<sync::AtomicU64>,
}

impl Pair {
    const LABEL: u64 = 7;

    fn new() -> Self {
        let segment = || Segment {
            owner: sync::AtomicU64::new(0),
            label: sync::AtomicU64::new(0),
            table: Shared::new(1, 1, Values::Histogram(1)),
        };
        Self {
            segments: Arc::new([segment(), segment()]),
            name: Arc::new(sync::AtomicU64::new(0)),
        }
    }

    fn create(&self, index: usize) {
        self.name.swap(index as u64 + 1, AcqRel);
        self.segments[index].label.store(Self::LABEL, Relaxed);
        self.segments[index].owner.store(1, Release);
    }

    /// Returns how many writes the segment held.
    fn drain(&self, index: usize) -> u64 {
        self.segments[index].owner.store(0, Release);
        let rows = self.segments[index].table.drain();
        self.name.swap(0, AcqRel);
        rows.iter().map(|row| row.2).sum()
    }

    /// Makes `writes` writes, and returns how many went by the socket.
    fn work(&self, mut open: Option<usize>, writes: usize) -> u64 {
        let is_served = |&index: &usize| self.segments[index].is_served();
        let reopen = || {
            // A system call never finds an old name, and neither does a swap.
            let index = self.name.fetch_add(0, AcqRel).checked_sub(1)? as usize;
            is_served(&index).then(|| {
                assert_eq!(self.segments[index].label.load(Relaxed), Self::LABEL);
                index
            })
        };
        let write = |&index: &usize| self.segments[index].table.count(b'a');
        let missed = (0..writes).filter(|_| !follow::write(&mut open, is_served, reopen, write));
        missed.count() as u64
    }
}

#[test]
fn a_writer_uses_the_socket_until_a_new_pair_is_whole() {
    assert_outcomes(
        |race| {
            let pair = Pair::new();
            let (by_socket, ()) = race.run(&pair, |pair| pair.work(None, 2), |pair| pair.create(0));
            (by_socket, pair.drain(0))
        },
        [(2, 0), (1, 1), (0, 2)],
    );
}

/// The pair is idle when the drain begins, and has a successor only if the drain finds something.
#[test]
fn a_write_that_races_a_retirement_is_drained_or_goes_by_the_socket() {
    assert_outcomes(
        |race| {
            let pair = Pair::new();
            pair.create(0);
            let (by_socket, first) = race.run(
                &pair,
                |pair| pair.work(Some(0), 2),
                |pair| {
                    let held = pair.drain(0);
                    if held > 0 {
                        pair.create(1);
                    }
                    held
                },
            );
            (first, pair.drain(1), by_socket)
        },
        [(0, 0, 2), (1, 0, 1), (1, 1, 0), (2, 0, 0)],
    );
}
