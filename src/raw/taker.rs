//! Removing items.

use alloc::vec::Vec;
use core::mem;

use super::counter::Word;
use super::engine::Engine;
use super::places::Places;
use super::storage::{Cursor, Entry, distance, mpsc};
use super::store_wait::StoreWait;
use crate::meter::{Meter, out_of_line};
use crate::sync::{pause, tuning::GROUP};

/// How long a drain that has caught up with a running producer backs off, in pause instructions.
const LINGER: u32 = 64;
/// The least capacity at which a single take does so too.
const ROOM_TO_LINGER: usize = 128;

/// The right to remove items. For the single-consumer ring, at most one exists at a time.
pub(crate) struct Taker<'a, T, M: Meter<T>> {
    engine: &'a Engine<T, M>,
    cursor: &'a mut Cursor<(T, M::Tag)>,
}

type Taken<'a, T, M> = (Entry<T, <M as Meter<T>>::Tag>, Places<'a, T, M>);

impl<'a, T, M: Meter<T>> Taker<'a, T, M> {
    /// # Safety
    ///
    /// Unless the storage is multi-consumer, no other `Taker` of `engine` is used while this one lives,
    /// and earlier ones happened before. `cursor` is used with no other engine.
    #[inline(always)]
    pub(super) unsafe fn new(
        engine: &'a Engine<T, M>,
        cursor: &'a mut Cursor<(T, M::Tag)>,
    ) -> Self {
        Self { engine, cursor }
    }

    /// Like [`take`](Self::take), through a shared reference. `None` if the storage has a single consumer.
    pub(crate) fn take_shared(engine: &'a Engine<T, M>) -> Option<Taken<'a, T, M>> {
        let storage = Some(&engine.storage).filter(|it| it.is_multi_consumer())?;
        // SAFETY: the storage is multi-consumer, and the cursor is new.
        let entry = unsafe { storage.pop(&mut Cursor::new(), None) }?;
        // SAFETY: the item has left its slot, and its place is still in use.
        Some((entry, unsafe { Places::new(engine, 1) }))
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'a Engine<T, M> {
        self.engine
    }

    /// Removes the oldest visible item and frees its place. With a byte budget, `account` runs before
    /// the place is free.
    #[inline(always)]
    pub(crate) fn take_and_free(&mut self, account: impl FnOnce(M::Tag)) -> Option<T> {
        let engine = self.engine;
        let finish = move |tag, deferred: bool| {
            account(tag);
            if !deferred {
                engine.give_back_undeferred();
            }
        };
        // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably.
        unsafe {
            engine
                .storage
                .pop_deferring(self.cursor, finish, || ran_dry(engine))
        }
    }

    /// Removes the oldest visible item, along with the place that it held.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Taken<'a, T, M>> {
        self.take_before(None)
    }

    #[inline]
    fn take_before(&mut self, end: Option<u32>) -> Option<Taken<'a, T, M>> {
        let engine = self.engine;
        // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably.
        let entry = unsafe { engine.storage.pop(self.cursor, end) }?;
        // SAFETY: the item has left its slot, and its place is still in use.
        Some((entry, unsafe { Places::new(self.engine, 1) }))
    }

    /// Hands up to `limit` items to `each`, one at a time. Their places and bytes go back in groups.
    #[inline]
    pub(crate) fn drain(&mut self, limit: usize, mut each: impl FnMut(T, M::Tag)) -> usize {
        let engine = self.engine;
        self.in_groups(limit, |this, group, most| {
            // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably until the drain ends,
            // so `each` cannot reach it.
            if let Some(mut reader) = unsafe { engine.storage.sole_reader() } {
                while let len @ 1.. = reader.published(most - group.count) {
                    // SAFETY: that many are published, and the guard advances past each one taken.
                    let items = unsafe { reader.peek_all(len) };
                    let guard = Advance {
                        reader: &mut reader,
                        before: group.count,
                        group,
                    };
                    items.for_each(|(item, tag)| {
                        guard.group.add(tag);
                        each(item, tag);
                    });
                }
                return;
            }
            while let Some(((item, tag), _)) = (group.count < most)
                // SAFETY: the storage is multi-consumer, and the cursor is its own.
                .then(|| unsafe { engine.storage.pop(this.cursor, None) })
                .flatten()
            {
                group.add(tag);
                each(item, tag);
            }
        })
    }

    /// Appends up to `limit` items to `items`, a run at a time. Their tags are only counted.
    #[inline]
    pub(crate) fn drain_into(&mut self, items: &mut Vec<T>, limit: usize) -> usize {
        let engine = self.engine;
        self.in_groups(limit, |this, group, most| {
            // A linked run ends with its block.
            while let wanted @ 1.. = most - group.count {
                // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably. `charged` reads a field.
                let (len, bytes) = unsafe {
                    engine
                        .storage
                        .pop_run(this.cursor, items, wanted, M::charged)
                };
                (group.count, group.bytes) = (group.count + len, group.bytes.wrapping_add(bytes));
                if len == 0 || engine.storage.list().is_none() {
                    break;
                }
            }
        })
    }

    /// `fill` removes up to the number that it is given, and adds each to the group.
    #[inline(always)]
    fn in_groups(
        &mut self,
        limit: usize,
        mut fill: impl FnMut(&mut Self, &mut Group<'a, T, M>, usize),
    ) -> usize {
        let mut taken = 0;
        while taken < limit {
            let (mut group, most) = (
                Group {
                    engine: self.engine,
                    count: 0,
                    bytes: 0,
                },
                GROUP.min(limit - taken),
            );
            fill(self, &mut group, most);
            taken += group.count;
            if group.count < most {
                linger(self.engine, group.release());
                break;
            }
        }
        taken
    }

    /// Discards what is stored now, waiting for stores in flight.
    pub(crate) fn clear(&mut self) -> usize {
        let word = self.engine.counter().load();
        self.sweep(
            self.engine.stored_as_of(word),
            self.engine.storage.ring().map(|_| word.tail()),
        )
    }

    /// Closes, forbids every later store, and discards the rest.
    pub(crate) fn close_and_clear(&mut self) -> usize {
        /// Finishes the sweep when a destructor panics, since nobody else will.
        struct Finish<'t, 'a, T, M: Meter<T>>(&'t mut Taker<'a, T, M>);

        impl<T, M: Meter<T>> Drop for Finish<'_, '_, T, M> {
            fn drop(&mut self) {
                self.0.sweep(usize::MAX, None);
            }
        }

        self.engine.close(true);
        let finish = Finish(self);
        let discarded = finish.0.sweep(usize::MAX, None);
        mem::forget(finish);
        discarded
    }

    /// Discards up to `limit` items from before a ring's position `end`, until nothing is stored or in
    /// flight.
    fn sweep(&mut self, limit: usize, end: Option<u32>) -> usize {
        let engine = self.engine;
        let is_at_end = || end.is_some_and(|end| distance(engine.storage.head(), end) == 0);
        let mut store_wait = StoreWait::new();
        let mut discarded = 0;
        while discarded < limit && !is_at_end() {
            if let Some((((item, tag), _), _place)) = self.take_before(end) {
                discarded += 1;
                engine.discard(item, tag);
                store_wait = StoreWait::new();
            } else if engine.stored() == 0 || !store_wait.wait(engine) {
                break;
            }
        }
        discarded
    }
}

/// Items that have left their slots. Dropping this gives their bytes back, and then their places.
struct Group<'a, T, M: Meter<T>> {
    engine: &'a Engine<T, M>,
    count: usize,
    bytes: usize,
}

impl<T, M: Meter<T>> Group<'_, T, M> {
    #[inline(always)]
    fn add(&mut self, tag: M::Tag) {
        self.count += 1;
        self.bytes = self.bytes.wrapping_add(M::charged(tag));
    }

    /// Returns the counter, if there were any.
    #[inline(always)]
    fn release(&mut self) -> Option<Word> {
        let count = mem::take(&mut self.count);
        self.engine.meter.deliver(count, mem::take(&mut self.bytes));
        // SAFETY: the items have left their slots, and their places are still in use.
        unsafe { Places::new(self.engine, count) }.release()
    }
}

impl<T, M: Meter<T>> Drop for Group<'_, T, M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}

/// Dropping it moves the single consumer's head past the group, whose places go back only after that.
struct Advance<'g, 'a, T, M: Meter<T>> {
    reader: &'g mut mpsc::Reader<'a, (T, M::Tag)>,
    /// The size of the group when the head was last moved.
    before: usize,
    group: &'g mut Group<'a, T, M>,
}

impl<T, M: Meter<T>> Drop for Advance<'_, '_, T, M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.reader.advance(self.group.count - self.before);
    }
}

/// Follows a single take that found nothing.
#[inline(never)]
fn ran_dry<T, M: Meter<T>>(engine: &Engine<T, M>) {
    // In a small queue, the producer would run out of places during the pause.
    if engine.counter().capacity() >= ROOM_TO_LINGER && engine.storage.note_dry() {
        out_of_line(move || {
            if engine.storage.stored(engine.counter().peek()) > 0 {
                pause(LINGER);
            }
        });
    }
}

/// Ends a drain that ran dry, and left the counter at `word` if it gave any places back.
#[inline]
fn linger<T, M: Meter<T>>(engine: &Engine<T, M>, word: Option<Word>) {
    if word.is_some_and(|word| engine.counter().in_use(word) > 0) {
        // A producer is building or storing an item right now. Coming straight back for one or two items would take the
        // counter's cache line from it each time.
        pause(LINGER);
    }
}
