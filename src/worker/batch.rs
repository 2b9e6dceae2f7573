//! The items of one attempt, as an exporter sees them.

use std::ops::Deref;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;
use std::{fmt, mem, slice};

use super::verdict::{Claims, VerdictOf};

const UNMARKED: u8 = 0;
const SENT: u8 = 1;
const REJECTED: u8 = 2;

/// The items of one attempt: oldest first, and never none. It derefs to a `Vec<T>` that cannot be changed, so an
/// exporter cannot lose an item by accident.
///
/// | The item | The attempt returns `Ok` | It fails, panics or is cancelled |
/// |---|---|---|
/// | Is not marked | Exported | Retried, in order |
/// | [`mark_sent`](Self::mark_sent) | Exported | Exported |
/// | [`reject`](Self::reject) | Rejected | Rejected |
/// | [`take_without_retry`](Self::take_without_retry) | Exported | Lost |
///
/// Marking needs only a shared borrow, so it works while iterating, from other threads and across an `await`. An
/// item's last mark counts. Any mark is progress, which renews the retries, but only a sent item shows that the
/// backend is up.
///
/// ```
/// use permitq::{Batch, BatchWorker, MpscQueue};
/// use std::io::{self, Write};
///
/// let worker = BatchWorker::builder(MpscQueue::new(1000)).spawn(|lines: &mut Batch<String>| {
///     for (index, line) in lines.iter().enumerate() {
///         writeln!(io::stdout(), "{line}")?;
///         lines.mark_sent(index); // If a later line fails, this one is not written twice.
///     }
///     Ok::<_, io::Error>(())
/// })?;
/// worker.producer().try_put(|| "started".to_owned())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// To send in another order, sort the indices:
///
/// ```
/// # fn export(rows: &mut permitq::Batch<(u32, String)>) {
/// let mut order = Vec::from_iter(0..rows.len());
/// order.sort_by_key(|&index| rows[index].0);
/// # }
/// ```
pub struct Batch<T> {
    items: Vec<T>,
    /// One for each item. They are read only through `&mut self`, which orders them.
    marks: Vec<AtomicU8>,
    verdict_of: VerdictOf<T>,
    removed: Removed<T>,
}

/// The items that have left a batch, by how they did.
pub(super) struct Removed<T> {
    pub(super) sent: Vec<T>,
    pub(super) rejected: Vec<T>,
    pub(super) taken: usize,
    pub(super) taken_claims: Claims,
}

impl<T> Default for Removed<T> {
    fn default() -> Self {
        Self {
            sent: Vec::new(),
            rejected: Vec::new(),
            taken: 0,
            taken_claims: Claims::default(),
        }
    }
}

impl<T> Batch<T> {
    /// Says that the backend has the item at `index`. It is not sent again, whatever the attempt returns.
    /// [`Batch`] has an example.
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    #[track_caller]
    pub fn mark_sent(&self, index: usize) {
        self.marks[index].store(SENT, Relaxed);
    }

    /// Says that the backend will never take the item at `index`. After the attempt it goes to
    /// [`on_failure`](crate::WorkerBuilder::on_failure), as [`Rejected`](crate::ExportFailure::Rejected).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkQueue};
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(["a", "", "c"]).admitted, 3);
    /// let (sender, rejected) = std::sync::mpsc::channel();
    /// drop(BatchWorker::builder(queue).on_failure(move |rows, _| _ = sender.send(rows)).spawn(|rows| {
    ///     (0..rows.len()).filter(|&index| rows[index].is_empty()).for_each(|index| rows.reject(index));
    ///     Ok::<_, ()>(())
    /// }));
    /// assert_eq!(Vec::from_iter(rejected), [[""]]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    #[track_caller]
    pub fn reject(&self, index: usize) {
        self.marks[index].store(REJECTED, Relaxed);
    }

    /// Takes every item that is not marked, for a client that must own them, and leaves the batch empty. They are
    /// exported if the attempt returns `Ok`. If not, they are [`lost`](crate::WorkerReport::lost): there is no
    /// retry, and `on_failure` never has them.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// let (sender, batches) = std::sync::mpsc::channel();
    /// let worker = BatchWorker::builder(MpscQueue::new(1))
    ///     .spawn(move |batch| sender.send(batch.take_without_retry()))
    ///     .unwrap();
    /// worker.producer().try_push(7).unwrap();
    /// assert_eq!(batches.recv().unwrap(), [7]);
    /// ```
    #[must_use = "the items are not retried, so dropping them loses them"]
    pub fn take_without_retry(&mut self) -> Vec<T> {
        self.remove_marked();
        self.removed.taken += self.items.len();
        self.removed.taken_claims.add(&self.items, self.verdict_of);
        mem::take(&mut self.items)
    }

    pub(super) fn new(verdict_of: VerdictOf<T>) -> Self {
        Self {
            items: Vec::new(),
            marks: Vec::new(),
            verdict_of,
            removed: Removed::default(),
        }
    }

    pub(super) fn fill(&mut self, items: Vec<T>) {
        self.marks
            .resize_with(items.len(), || AtomicU8::new(UNMARKED));
        self.items = items;
    }

    /// Ends an attempt. Returns the items that are not marked, and the others.
    pub(super) fn empty(&mut self) -> (Vec<T>, Removed<T>) {
        self.remove_marked();
        (mem::take(&mut self.items), mem::take(&mut self.removed))
    }

    fn remove_marked(&mut self) {
        if self
            .marks
            .iter_mut()
            .any(|mark| *mark.get_mut() != UNMARKED)
        {
            for (item, mark) in mem::take(&mut self.items).into_iter().zip(&mut self.marks) {
                match *mark.get_mut() {
                    SENT => self.removed.sent.push(item),
                    REJECTED => self.removed.rejected.push(item),
                    _ => self.items.push(item),
                }
            }
        }
        self.marks.clear();
    }
}

impl<T> Deref for Batch<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.items
    }
}

impl<T> AsRef<[T]> for Batch<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<'a, T> IntoIterator for &'a Batch<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// For `for item in batch`, where `batch` is an exporter's parameter.
impl<'a, T> IntoIterator for &'a mut Batch<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T, U: ?Sized> PartialEq<U> for Batch<T>
where
    Vec<T>: PartialEq<U>,
{
    fn eq(&self, other: &U) -> bool {
        self.items == *other
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}
