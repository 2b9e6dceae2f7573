//! A queue for each key, all served by one worker.

use std::borrow::{Borrow, ToOwned};
use std::boxed::Box;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use super::control::{Control, Key, Quota};
use super::intake::QueueView;
use crate::error::Refused;
use crate::queue::Producer;
use crate::raw::Consumer;
use crate::sleep::defer_wakes;

/// A [`BatchWorker`](crate::BatchWorker)'s queues by key, made by [`keyed`](crate::BatchWorker::keyed).
///
/// A batch never mixes keys. Each key has its own bound, delay, backoff and server's pause, so one that is
/// down fills only its own queue. Flush, shutdown and the report cover every key, in time that grows with
/// their number.
///
/// A key has one request in flight, so it keeps its order in a pool too. Beyond its queue it holds one batch, and
/// what the default rule has [set aside](crate::guide::worker#retries): at most 1,024 items.
///
/// Keys share the exporters by the time that they use. Those that are failing get at most half of a pool between
/// them, or three quarters with those that have failed only once. After 16 failures in a row, whatever their keys,
/// the worker makes 80 requests a second until one succeeds, or more if the first
/// [backoff](crate::WorkerBuilder::backoff) is under 100 ms. An export that hangs keeps its exporter, so give it a
/// timeout.
///
/// A key is **retired**, and its queue dropped, once it has no item, no pause, and no producer or reservation. Its
/// next use makes a new queue. Keep a producer to keep the queue. The worker remembers whether the last 16,384
/// keys to retire were failing, in at most 5 MB.
///
/// ```
/// use permitq::{Batch, BatchWorker, LinkedQueue};
/// use std::time::Duration;
///
/// let worker = BatchWorker::builder(LinkedQueue::new(1)).spawn(|rows: &mut Batch<(&str, u64)>| {
///     println!("{} rows for {}", rows.len(), rows[0].0);
///     Ok::<_, ()>(())
/// })?;
/// let tenants = worker.keyed(10_000, |_: &String| LinkedQueue::new(512));
/// tenants.producer("acme")?.try_put(|| ("acme", 7))?;
/// assert_eq!(worker.shutdown(Duration::from_secs(5))?.exported, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Keyed<K, T>(Arc<Table<K, T>>);

pub(super) type MakeQueue<K, T> = Box<dyn Fn(&K) -> Consumer<T> + Send + Sync>;

struct Table<K, T> {
    /// Its lock is taken before the worker's. A key that has been retired stays until its `Entry` is dropped.
    queues: RwLock<HashMap<K, QueueView<T>>>,
    make_queue: MakeQueue<K, T>,
    quota: Arc<Quota>,
    control: Arc<Control<T>>,
}

impl<K: Hash + Eq + Send + Sync + 'static, T: Send + 'static> Keyed<K, T> {
    pub(super) fn new(control: Arc<Control<T>>, limit: usize, make_queue: MakeQueue<K, T>) -> Self {
        Self(Arc::new(Table {
            queues: RwLock::default(),
            make_queue,
            quota: Quota::new(limit),
            control,
        }))
    }

    /// A producer for `key`'s queue, which is made if there is none.
    ///
    /// It costs a hash and a shared lock. A new key also takes the worker's lock, which no export holds.
    ///
    /// ```
    /// # use permitq::{BatchWorker, LinkedQueue, Refused};
    /// let worker = BatchWorker::builder(LinkedQueue::<u8>::new(1)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// let tenants = worker.keyed(1, |_: &String| LinkedQueue::new(512));
    /// let acme = tenants.producer("acme").unwrap();
    /// assert_eq!(tenants.producer("initech").unwrap_err(), Refused::Full);
    /// drop(acme);
    /// assert!(tenants.producer("initech").is_ok());
    /// ```
    ///
    /// # Errors
    ///
    /// [`Full`](Refused::Full) for a new key at the limit. [`Closed`](Refused::Closed) once the worker's
    /// own queue is, as after a shutdown or in a forked child.
    ///
    /// # Panics
    ///
    /// If the worker has [`batch_bytes`](crate::WorkerBuilder::batch_bytes), and the new queue no byte budget.
    pub fn producer<Q>(&self, key: &Q) -> Result<Producer<T>, Refused>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let Table { control, quota, .. } = &*self.0;
        // First, since a forked child may have inherited any lock held.
        if control.queue.is_closed() {
            return Err(Refused::Closed);
        }
        let find = |queues: &HashMap<K, QueueView<T>>| queues.get(key)?.leased_producer();
        if let Some(producer) = find(&self.0.read()) {
            return Ok(producer);
        }
        // No key is added while the table is locked, so a quota that is spent is spent on other keys.
        let look_again = || {
            let queues = self.0.read();
            let found = find(&queues);
            // This also bounds the memory of retired keys while every exporter is stuck.
            let retired = control.update(|state| state.retire_keys());
            (
                found,
                quota.is_spent(),
                queues.hasher().hash_one(key),
                retired,
            )
        };
        let ((found, is_full, hash, retired), _) = defer_wakes(look_again);
        drop(retired);
        match found {
            Some(producer) => Ok(producer),
            None if is_full => Err(Refused::Full),
            None => self.add(key.to_owned(), key.to_owned(), hash),
        }
    }

    fn add(&self, key: K, copy: K, hash: u64) -> Result<Producer<T>, Refused> {
        let Table { control, quota, .. } = &*self.0;
        let queue = (self.0.make_queue)(&key);
        let view = QueueView::of(&queue);
        assert!(
            view.weighs_items() || control.settings.batch_limit.bytes == usize::MAX,
            "`batch_bytes` needs a byte budget on each key's queue"
        );
        let entry = Box::new(Entry {
            table: Arc::downgrade(&self.0),
            key: copy,
            queue: view.clone(),
        });
        // If it is refused, it is dropped after the table's lock is released.
        let mut new = Some((
            queue,
            Key {
                quota: Some(Arc::clone(quota)),
                hash,
                _entry: entry,
            },
        ));
        let add = || {
            let mut queues = self.0.write();
            if let Some(producer) = queues.get(&key).and_then(QueueView::leased_producer) {
                return Ok((producer, None));
            }
            // Under the table's lock, so that nobody puts into a queue that a flush would miss.
            let producer =
                control.update(|state| state.add_key(&mut new, quota, control.identity()))?;
            Ok((producer, queues.insert(key, view)))
        };
        defer_wakes(add).0.map(|(producer, _retired)| producer)
    }
}

impl<K, T> Table<K, T> {
    fn read(&self) -> RwLockReadGuard<'_, HashMap<K, QueueView<T>>> {
        self.queues.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<K, QueueView<T>>> {
        self.queues.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping it removes a key from its table, unless the key has a newer queue.
struct Entry<K: Hash + Eq, T> {
    table: Weak<Table<K, T>>,
    key: K,
    queue: QueueView<T>,
}

impl<K: Hash + Eq, T> Drop for Entry<K, T> {
    fn drop(&mut self) {
        if let Some(table) = self.table.upgrade() {
            let mut queues = table.write();
            let is_current = queues.get(&self.key) == Some(&self.queue);
            let removed = is_current.then(|| queues.remove_entry(&self.key));
            drop((queues, removed));
        }
    }
}

impl<K, T> Clone for Keyed<K, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, T> fmt::Debug for Keyed<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Keyed").field("limit", &self.0.quota.limit)).finish_non_exhaustive()
    }
}
