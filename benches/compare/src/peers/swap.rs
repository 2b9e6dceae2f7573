//! The queue that people write for themselves: a `Mutex<VecDeque>`, whose consumer swaps the whole
//! buffer for an empty one.
//!
//! The capacity bounds only the shared buffer, so each consumer can hold as much again.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use crate::contender::{Blocking, Contender};
use crate::item::Item;
use crate::job::Shape;

pub struct Swap;

impl Swap {
    pub const LABEL: &str = "Mutex";
}

pub struct Shared<T> {
    capacity: usize,
    state: Mutex<State<T>>,
    has_items: Condvar,
    has_room: Condvar,
}

/// A notification is a system call, so the flags say whether anyone would hear it.
struct State<T> {
    items: VecDeque<T>,
    consumer_sleeps: bool,
    producer_sleeps: bool,
}

#[derive(Clone)]
pub struct Consumer<T> {
    shared: Arc<Shared<T>>,
    own: VecDeque<T>,
}

impl<T> Shared<T> {
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap()
    }

    #[inline(always)]
    fn unlock_after_push(&self, mut state: MutexGuard<'_, State<T>>) {
        if std::mem::take(&mut state.consumer_sleeps) {
            drop(state);
            self.has_items.notify_all();
        }
    }

    fn swap(&self, mut state: MutexGuard<'_, State<T>>, empty: &mut VecDeque<T>) {
        std::mem::swap(&mut state.items, empty);
        if std::mem::take(&mut state.producer_sleeps) {
            drop(state);
            self.has_room.notify_all();
        }
    }
}

impl<T> Consumer<T> {
    #[inline(always)]
    fn refilled(&mut self) -> &mut VecDeque<T> {
        if self.own.is_empty() {
            self.shared.swap(self.shared.lock(), &mut self.own);
        }
        &mut self.own
    }
}

impl<T: Item> Contender<T> for Swap {
    type Tx = Arc<Shared<T>>;
    type Rx = Consumer<T>;

    fn open(Shape { capacity, .. }: Shape) -> (Self::Tx, Self::Rx) {
        let shared = Arc::new(Shared {
            capacity,
            state: Mutex::new(State {
                items: VecDeque::with_capacity(capacity),
                consumer_sleeps: false,
                producer_sleeps: false,
            }),
            has_items: Condvar::new(),
            has_room: Condvar::new(),
        });
        let own = VecDeque::with_capacity(capacity);
        (Arc::clone(&shared), Consumer { shared, own })
    }

    #[inline(always)]
    fn push(tx: &Self::Tx, item: T) -> bool {
        Self::put(tx, || item)
    }

    #[inline(always)]
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        let mut state = tx.lock();
        let has_room = state.items.len() < tx.capacity;
        if has_room {
            state.items.push_back(build());
            tx.unlock_after_push(state);
        }
        has_room
    }

    #[inline(always)]
    fn push_batch(tx: &Self::Tx, _: &mut Vec<T>, numbers: Range<u64>) -> usize {
        let mut state = tx.lock();
        let room = (tx.capacity - state.items.len()) as u64;
        let admitted = room.min(numbers.end - numbers.start);
        let numbers = numbers.start..numbers.start + admitted;
        state.items.extend(numbers.map(T::build));
        tx.unlock_after_push(state);
        admitted as usize
    }

    #[inline(always)]
    fn take(rx: &mut Self::Rx) -> Option<T> {
        rx.refilled().pop_front()
    }

    #[inline(always)]
    fn drain(rx: &mut Self::Rx, _: &mut Vec<T>, _: usize, each: impl FnMut(T)) -> usize {
        rx.refilled().drain(..).map(each).count()
    }
}

impl Blocking for Swap {
    #[inline(always)]
    fn send(tx: &Self::Tx, item: u64) {
        let mut state = tx.lock();
        while state.items.len() == tx.capacity {
            state.producer_sleeps = true;
            state = tx.has_room.wait(state).unwrap();
        }
        state.items.push_back(item);
        tx.unlock_after_push(state);
    }

    #[inline(always)]
    fn receive(Consumer { shared, own }: &mut Self::Rx) -> u64 {
        if own.is_empty() {
            let mut state = shared.lock();
            while state.items.is_empty() {
                state.consumer_sleeps = true;
                state = shared.has_items.wait(state).unwrap();
            }
            shared.swap(state, own);
        }
        own.pop_front().unwrap()
    }
}
