//! Where a batch builds its items, before it takes all their positions in one step.

use core::mem::{self, MaybeUninit};
use core::slice::IterMut;

use super::{Engine, Places};
use crate::meter::Meter;

/// Items built against held places. Dropping it stores them, so a panic loses none.
pub(crate) struct Stage<'a, T, M: Meter<T>> {
    places: Places<'a, T, M>,
    /// The first `built` are initialised.
    buffer: &'a mut [MaybeUninit<(T, M::Tag)>],
    built: usize,
}

impl<'a, T, M: Meter<T>> Stage<'a, T, M> {
    #[inline]
    pub(crate) fn new(
        places: Places<'a, T, M>,
        buffer: &'a mut [MaybeUninit<(T, M::Tag)>],
    ) -> Self {
        let buffer = &mut buffer[..places.len()];
        Self {
            places,
            buffer,
            built: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.built
    }

    /// Panics if every place already has an item.
    #[inline]
    pub(crate) fn push(&mut self, item: T, tag: M::Tag) {
        self.buffer[self.built].write((item, tag));
        self.built += 1;
    }
}

impl<T, M: Meter<T>> Drop for Stage<'_, T, M> {
    #[inline]
    fn drop(&mut self) {
        if self.built == 0 {
            return;
        }
        let built = Built(self.buffer[..self.built].iter_mut());
        // SAFETY: `Built` walks a slice, so its length is exact, and it only moves values.
        if let Err(late) = unsafe { self.places.store_all(built) } {
            Discard(self.places.engine(), late).run();
        }
    }
}

/// Moves each value out of an initialised slice that nothing will read again.
struct Built<'a, V>(IterMut<'a, MaybeUninit<V>>);

impl<V> Iterator for Built<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        // SAFETY: `push` initialised every element, and the iterator yields each one once.
        self.0
            .next()
            .map(|value| unsafe { value.assume_init_read() })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<V> ExactSizeIterator for Built<'_, V> {}

/// Discards items that were built too late, carrying on past a destructor that panics.
struct Discard<'a, T, M: Meter<T>>(&'a Engine<T, M>, Built<'a, (T, M::Tag)>);

impl<T, M: Meter<T>> Discard<'_, T, M> {
    #[cold]
    fn run(mut self) {
        self.remaining();
        mem::forget(self);
    }

    fn remaining(&mut self) {
        for (item, tag) in &mut self.1 {
            self.0.discard(item, tag);
        }
    }
}

impl<T, M: Meter<T>> Drop for Discard<'_, T, M> {
    fn drop(&mut self) {
        self.remaining();
    }
}
