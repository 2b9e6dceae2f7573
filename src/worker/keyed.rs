//! A queue for each key, all served by one worker.

use std::borrow::{Borrow, ToOwned};
use std::boxed::Box;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use super::control::Control;
use crate::error::Refused;
use crate::queue::Producer;
use crate::raw::{Consumer, Shared};
use crate::sleep::{Lease, defer_wakes};
use crate::sync;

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

type Queues<K, T> = HashMap<K, sync::Arc<Shared<T>>>;

struct Table<K, T> {
    /// Its lock is taken before the worker's. A key that has been retired stays until its `Entry` is dropped.
    queues: RwLock<Queues<K, T>>,
    make_queue: MakeQueue<K, T>,
    limit: usize,
    /// Each live key has a reference to it. They come and go under the worker's lock.
    quota: Arc<()>,
    control: Arc<Control<T>>,
}

impl<K: Hash + Eq + Send + Sync + 'static, T: Send + 'static> Keyed<K, T> {
    pub(super) fn new(control: Arc<Control<T>>, limit: usize, make_queue: MakeQueue<K, T>) -> Self {
        Self(Arc::new(Table {
            queues: RwLock::default(),
            make_queue,
            limit,
            quota: Arc::default(),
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
        let table = &*self.0;
        // First, since a forked child may have inherited any lock held.
        if table.control.queue.is_closed() {
            return Err(Refused::Closed);
        } else if let Some(producer) = table.read().get(key).and_then(leased_producer) {
            return Ok(producer);
        }
        // No key is added while the table is locked, so if it is full, it is full of other keys.
        let look_again = || {
            let queues = table.read();
            let found = queues.get(key).and_then(leased_producer);
            // This also bounds the memory of retired keys while every exporter is stuck.
            let retired = table.control.update(|state| state.retire_keys());
            (found.ok_or(table.is_full()), retired)
        };
        let found = defer_wakes(look_again).0.0;
        found.or_else(|is_full| match is_full {
            true => Err(Refused::Full),
            false => self.add(key.to_owned(), key.to_owned()),
        })
    }

    fn add(&self, key: K, copy: K) -> Result<Producer<T>, Refused> {
        let (table, control) = (&*self.0, &*self.0.control);
        let consumer = (table.make_queue)(&key);
        let queue = sync::Arc::clone(consumer.shared());
        assert!(
            queue.budget().is_some() || control.settings.batch_limit.bytes == usize::MAX,
            "`batch_bytes` needs a byte budget on each key's queue"
        );
        let entry = Box::new(Entry {
            table: Arc::downgrade(&self.0),
            key: copy,
            queue: queue.clone(),
        });
        // If it is refused, it is dropped after the table's lock is released.
        let mut new = Some((consumer, entry));
        let add = || {
            let mut queues = table.write();
            if let Some(producer) = queues.get(&key).and_then(leased_producer) {
                return Ok((producer, None));
            }
            let hash = queues.hasher().hash_one(&key);
            // Under the table's lock, so that nobody puts into a queue that a flush would miss.
            let producer = control.update(|state| {
                if control.queue.is_closed() {
                    return Err(Refused::Closed);
                }
                let (consumer, entry) = new.take_if(|_| !table.is_full()).ok_or(Refused::Full)?;
                state.add_queue(consumer, control.identity(), hash, |intake, signal| {
                    intake.quota = Some(Arc::clone(&table.quota));
                    intake.entry = Some(entry);
                    queue.lease.get_or_init(|| Lease::new(signal));
                });
                Ok(Producer::new(&queue))
            })?;
            Ok((producer, queues.insert(key, queue)))
        };
        defer_wakes(add).0.map(|(producer, _retired)| producer)
    }
}

/// `None` if the queue's key has been retired.
fn leased_producer<T>(queue: &sync::Arc<Shared<T>>) -> Option<Producer<T>> {
    queue.hold_key().map(|_hold| Producer::new(queue))
}

impl<K, T> Table<K, T> {
    fn is_full(&self) -> bool {
        Arc::strong_count(&self.quota) > self.limit
    }

    fn read(&self) -> RwLockReadGuard<'_, Queues<K, T>> {
        self.queues.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Queues<K, T>> {
        self.queues.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping it removes a key from its table, unless the key has a newer queue.
struct Entry<K: Hash + Eq, T> {
    table: Weak<Table<K, T>>,
    key: K,
    queue: sync::Arc<Shared<T>>,
}

impl<K: Hash + Eq, T> Drop for Entry<K, T> {
    fn drop(&mut self) {
        if let Some(table) = self.table.upgrade() {
            let mut queues = table.write();
            let is_current = queues
                .get(&self.key)
                .is_some_and(|it| sync::Arc::ptr_eq(it, &self.queue));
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
        let mut keyed = f.debug_struct("Keyed");
        keyed.field("limit", &self.0.limit).finish_non_exhaustive()
    }
}
