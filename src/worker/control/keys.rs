//! Adding a key's queue to a worker, and retiring it.

use std::boxed::Box;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use super::state::State;
use crate::error::Refused;
use crate::queue::Producer;
use crate::raw::Consumer;
use crate::sleep::Lease;
use crate::worker::intake::Intake;
use crate::worker::machine::{OWN_QUEUE, QueueId};

/// The limit on a set of keys.
pub(in crate::worker) struct Quota {
    pub(in crate::worker) limit: usize,
    /// It changes only under the worker's lock.
    live: AtomicUsize,
}

impl Quota {
    pub(in crate::worker) fn new(limit: usize) -> Arc<Self> {
        let live = AtomicUsize::new(0);
        Arc::new(Self { limit, live })
    }

    pub(in crate::worker) fn is_spent(&self) -> bool {
        self.live.load(Relaxed) >= self.limit
    }
}

/// What a worker keeps for a key, beside its queue.
pub(in crate::worker) struct Key {
    /// `None` once it has been retired, and counts no more.
    pub(in crate::worker) quota: Option<Arc<Quota>>,
    pub(in crate::worker) hash: u64,
    /// Dropping it takes the key out of its table, which runs the user's code.
    pub(in crate::worker) _entry: Box<dyn Send>,
}

impl Key {
    fn release_quota(&mut self) {
        self.quota
            .take()
            .map(|quota| quota.live.fetch_sub(1, Relaxed));
    }
}

/// A key that the worker has let go, to be dropped outside the lock.
pub(in crate::worker) type Retired<T> = (Intake<T>, Key);

impl<T> State<T> {
    /// Takes over a new key's queue, and returns its first producer. A refusal leaves `new` as it was.
    pub(in crate::worker) fn add_key(
        &mut self,
        new: &mut Option<(Consumer<T>, Key)>,
        quota: &Quota,
        worker: usize,
    ) -> Result<Producer<T>, Refused> {
        if (self.intakes.get(&OWN_QUEUE)).is_none_or(|own| own.view.is_closed()) {
            return Err(Refused::Closed);
        }
        let (queue, key) = new.take_if(|_| !quota.is_spent()).ok_or(Refused::Full)?;
        quota.live.fetch_add(1, Relaxed);
        let id = self.add_queue(queue, worker, key.hash);
        self.keys.insert(id, key);
        let lease = Lease::new(self.inbox.signal_for(id));
        let view = &self.intake(id).view;
        view.set_lease(lease);
        Ok(view.producer())
    }

    /// Retires every key that can be, without waiting for a lane to be free.
    pub(in crate::worker) fn retire_keys(&mut self) -> Vec<Retired<T>> {
        self.inbox.take_signals(&mut self.signals);
        self.pass_on_signals();
        loop {
            self.act_on_notices();
            if let Some((queue, awaited)) = self.machine.poll_look() {
                self.look(queue, awaited);
            } else {
                return mem::take(&mut self.retired);
            }
        }
    }

    /// The queue is closed and drained like any other, so not even a stray producer's item is lost.
    pub(super) fn try_retire(&mut self, id: QueueId) {
        if let Some(intake) = self.intakes.get(&id).filter(|intake| intake.try_retire()) {
            intake.view.close();
            self.keys.get_mut(&id).map(Key::release_quota);
            self.machine.handle_signal(id);
        }
    }

    pub(super) fn remove_key(&mut self, id: QueueId) {
        if let Some(mut retired) = self.intakes.remove(&id).zip(self.keys.remove(&id)) {
            retired.1.release_quota();
            self.retired.push(retired);
        }
    }
}
