//! What a queue measures besides places: bytes against a budget, and statistics.
//!
//! The queue's logic is written once, over [`Meter`]. A queue with no options is compiled with
//! [`Unmetered`], whose hooks are empty and whose tag takes no room in a slot.

mod budget;
mod either;
mod event;
mod metered;
#[cfg(feature = "stats")]
pub(crate) mod stats;

#[cfg(feature = "std")]
pub(crate) use budget::Bytes;
pub(crate) use budget::{Budget, Weigh};
pub(crate) use either::{Either, dispatch, either, map_either, out_of_line, out_of_line_into};
pub(crate) use event::Event;
pub(crate) use metered::{Metered, Tag};

pub(crate) trait Meter<T> {
    /// Whether any hook does anything.
    const ACTIVE: bool;

    /// What travels with a held place, and then with its item. The default is charged nothing.
    type Tag: Copy + Default;

    #[inline]
    fn budget(&self) -> Option<&Budget<T>> {
        None
    }

    /// The item's size, if there is a budget to charge it to. This runs the caller's code.
    #[inline]
    fn weigh(&self, item: &T) -> usize {
        self.budget().map_or(0, |budget| budget.weigh(item))
    }

    /// A place was granted, and `charged` bytes with it.
    #[inline]
    fn open(&self, _charged: usize) -> Self::Tag {
        Self::Tag::default()
    }

    /// The bytes that `tag` holds of the budget.
    #[inline]
    fn charged(_tag: Self::Tag) -> usize {
        0
    }

    /// `tag`, holding `bytes` of the budget instead. The caller has seen to the budget itself.
    #[inline]
    fn recharged(tag: Self::Tag, _bytes: usize) -> Self::Tag {
        tag
    }

    /// The item is built and weighs `size`. Returns the tag to store with it.
    #[inline]
    fn settle(&self, opened: Self::Tag, _size: usize) -> Self::Tag {
        opened
    }

    /// The item whose place was `opened` is admitted, which makes `pending` of them.
    #[inline]
    fn admitted(&self, _opened: Self::Tag, _pending: impl FnOnce() -> usize) {}

    /// A consumer has removed the item.
    #[inline]
    fn dequeued(&self, _tag: Self::Tag) {}

    /// Runs a consumer's closure on the item.
    #[inline]
    fn timed<R>(&self, _tag: Self::Tag, work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Returns the tag's bytes to the budget. Its place must go back after this: that is what wakes
    /// a producer.
    #[inline]
    fn release(&self, _tag: Self::Tag) {}

    /// A consumer has removed `items` for good, which held `bytes`. As for [`release`](Self::release), their
    /// places must go back after this.
    #[inline]
    fn deliver(&self, _items: usize, _bytes: usize) {}

    /// Whether any tag may be of a timed item.
    #[inline]
    fn is_timed(&self) -> bool {
        false
    }

    #[inline]
    fn count(&self, _event: Event) {}
}

/// The meter of a queue with no options.
pub(crate) struct Unmetered;

impl<T> Meter<T> for Unmetered {
    const ACTIVE: bool = false;
    type Tag = ();
}
