//! Any of the three queues, so that each model is compiled once.

use std::time::Duration;

use permitq_loom::{
    LinkedQueue, MaxRetries, MpmcQueue, MpscQueue, Options, Outcome, Producer, Refused, Sender,
    TakeFuture, TakeStream, WaitFuture, Wake, WorkQueue,
};

use crate::item::{Item, item};

#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    Mpsc,
    Mpmc,
    Linked,
}

pub enum Queue {
    Mpsc(MpscQueue<Item>),
    Mpmc(MpmcQueue<Item>),
    Linked(LinkedQueue<Item>),
}

macro_rules! any {
    ($this:expr, $queue:ident => $call:expr) => {
        match $this {
            Queue::Mpsc($queue) => $call,
            Queue::Mpmc($queue) => $call,
            Queue::Linked($queue) => $call,
        }
    };
}

impl Queue {
    pub fn new(backing: Backing, capacity: usize, options: Options<Item>) -> Self {
        match backing {
            Backing::Mpsc => MpscQueue::with_options(capacity, options).map(Self::Mpsc),
            Backing::Mpmc => MpmcQueue::with_options(capacity, options).map(Self::Mpmc),
            Backing::Linked => LinkedQueue::with_options(capacity, options).map(Self::Linked),
        }
        .unwrap()
    }

    pub fn another_handle(&self) -> Self {
        match self {
            Self::Mpsc(_) => panic!("this model needs several consumers"),
            Self::Mpmc(queue) => Self::Mpmc(queue.clone()),
            Self::Linked(queue) => Self::Linked(queue.clone()),
        }
    }

    pub fn producer(&self) -> Producer<Item> {
        any!(self, queue => queue.producer())
    }

    pub fn sender(&self) -> Sender<Item> {
        any!(self, queue => queue.sender())
    }

    pub fn try_take(&mut self) -> Option<u8> {
        any!(self, queue => queue.try_take()).map(Item::number)
    }

    pub fn take(&mut self) -> Option<u8> {
        any!(self, queue => queue.take()).map(Item::number)
    }

    pub fn take_async(&mut self) -> TakeFuture<'_, Item> {
        any!(self, queue => queue.take_async())
    }

    pub fn into_stream(self) -> TakeStream<Item> {
        any!(self, queue => queue.into_stream())
    }

    pub fn drain(&mut self) -> Vec<u8> {
        self.drain_up_to(usize::MAX)
    }

    pub fn drain_up_to(&mut self, limit: usize) -> Vec<u8> {
        let mut numbers = Vec::new();
        let note = |item: Item| numbers.push(item.number());
        any!(self, queue => queue.process_batch(limit, note));
        numbers
    }

    /// Like `drain_up_to`, but through `drain_into`, which can take a run of items at once.
    pub fn drain_run(&mut self, limit: usize) -> Vec<u8> {
        let mut items = Vec::new();
        any!(self, queue => queue.drain_into(&mut items, limit));
        items.into_iter().map(Item::number).collect()
    }

    /// Fails the oldest item once, and says what became of it.
    pub fn fail_once(&mut self) -> &'static str {
        let fail = |_: &mut Item| Err(());
        match any!(self, queue => queue.process_or_retry(fail, &mut MaxRetries::new(1))) {
            Outcome::Retried { .. } => "retried",
            Outcome::Abandoned { .. } => "abandoned",
            Outcome::Empty => "empty",
            other => panic!("failed work ended as {other:?}"),
        }
    }

    /// Puts `number`, evicting if need be. Returns the result, and what was evicted.
    pub fn evict_for(&mut self, number: u8) -> (Result<(), Refused>, Vec<u8>) {
        let mut evicted = Vec::new();
        let note = |old: Item| evicted.push(old.number());
        let pushed = match self {
            Self::Mpsc(_) => panic!("eviction needs several consumers"),
            Self::Mpmc(queue) => queue.try_push_evicting(item(number), note),
            Self::Linked(queue) => queue.try_push_evicting(item(number), note),
        };
        (pushed.map_err(|rejected| rejected.reason()), evicted)
    }

    pub fn wait(&self, at_least: usize, timeout: Duration) -> Wake {
        any!(self, queue => queue.wait(at_least, timeout))
    }

    pub fn wait_async(&self, at_least: usize) -> WaitFuture<'_, Item> {
        any!(self, queue => queue.wait_async(at_least))
    }

    pub fn clear(&mut self) -> usize {
        any!(self, queue => queue.clear())
    }

    pub fn close_and_clear(&mut self) -> usize {
        any!(self, queue => queue.close_and_clear())
    }

    pub fn is_finished(&self) -> bool {
        any!(self, queue => queue.is_finished())
    }
}
