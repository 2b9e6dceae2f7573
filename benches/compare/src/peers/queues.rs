//! The peers that cannot wait.

use std::sync::Arc;

use super::peer;

fn both_ends<Q>(queue: Q) -> (Arc<Q>, Arc<Q>) {
    let queue = Arc::new(queue);
    (Arc::clone(&queue), queue)
}

peer!(
    ArrayQueue,
    "ArrayQueue",
    Arc<crossbeam_queue::ArrayQueue<T>>,
    Self::Tx,
    |capacity| both_ends(crossbeam_queue::ArrayQueue::new(capacity)),
    |tx: &Self::Tx, item| tx.push(item).is_ok(),
    |rx: &Self::Rx| rx.pop()
);

// Looking first spares the build and a fence, but another producer can take the room in between.
peer!(
    IsFull,
    "ArrayQueue::is_full",
    Arc<crossbeam_queue::ArrayQueue<T>>,
    Self::Tx,
    |capacity| both_ends(crossbeam_queue::ArrayQueue::new(capacity)),
    ArrayQueue::push,
    ArrayQueue::take,
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        !tx.is_full() && tx.push(build()).is_ok()
    }
);

peer!(
    SegQueue,
    "SegQueue",
    Arc<crossbeam_queue::SegQueue<T>>,
    Self::Tx,
    |_| both_ends(crossbeam_queue::SegQueue::new()),
    |tx: &Self::Tx, item| {
        tx.push(item);
        true
    },
    |rx: &Self::Rx| rx.pop()
);

peer!(
    Thingbuf,
    "thingbuf",
    Arc<thingbuf::ThingBuf<T>>,
    Self::Tx,
    |capacity| both_ends(thingbuf::ThingBuf::new(capacity)),
    |tx: &Self::Tx, item| tx.push(item).is_ok(),
    |rx: &Self::Rx| rx.pop(),
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        tx.push_with(|slot| *slot = build()).is_ok()
    }
);
