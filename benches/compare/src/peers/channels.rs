//! The peers that are channels. One with separate types for one consumer and several, or for threads
//! and tasks, appears once for each under the same label.

use std::ops::Range;
use std::task::{Context, Poll, Waker};

use super::peer;
use crate::contender::{Async, Blocking, DRAIN};
use crate::item::Item;

/// A peer whose ends have `try_send` and `try_recv`.
macro_rules! channel {
    ($name:ident, $label:literal, $tx:ty, $rx:ty, $open:expr $(, $better:item)*) => {
        peer!(
            $name,
            $label,
            $tx,
            $rx,
            $open,
            |tx: &Self::Tx, item| tx.try_send(item).is_ok(),
            |rx: &mut Self::Rx| rx.try_recv().ok()
            $(, $better)*
        );
    };
}

/// Peers whose `send` and `recv` block.
macro_rules! blocking {
    ($($name:ident),*) => {$(
        impl<T: Item> Blocking<T> for $name {
            #[inline(always)]
            fn send(tx: &Self::Tx, item: T) {
                assert!(tx.send(item).is_ok());
            }

            #[inline(always)]
            fn receive(rx: &mut Self::Rx) -> T {
                rx.recv().unwrap()
            }
        }
    )*};
}

/// Peers whose `send` and `recv` return futures.
macro_rules! asynchronous {
    ($($name:ident),*) => {$(
        impl<T: Item> Async<T> for $name {
            async fn send(tx: &Self::Tx, item: T) {
                tx.send(item).await.unwrap();
            }

            async fn receive(rx: &mut Self::Rx) -> T {
                rx.recv().await.unwrap()
            }
        }
    )*};
}

blocking!(Crossbeam, Std, Flume, Kanal);
blocking!(CrossfireMpsc, CrossfireMpmc, FibreMpsc, FibreMpmc);
asynchronous!(Tachyonix, CrossfireAsyncMpsc, CrossfireAsyncMpmc);
asynchronous!(FibreAsyncMpsc, FibreAsyncMpmc);

channel!(
    Crossbeam,
    "crossbeam-channel",
    crossbeam_channel::Sender<T>,
    crossbeam_channel::Receiver<T>,
    crossbeam_channel::bounded
);

channel!(
    Std,
    "std",
    std::sync::mpsc::SyncSender<T>,
    std::sync::mpsc::Receiver<T>,
    std::sync::mpsc::sync_channel
);

channel!(
    Tachyonix,
    "tachyonix",
    tachyonix::Sender<T>,
    tachyonix::Receiver<T>,
    tachyonix::channel
);

channel!(
    Flume,
    "flume",
    flume::Sender<T>,
    flume::Receiver<T>,
    flume::bounded,
    fn drain(rx: &mut Self::Rx, _: &mut Vec<T>, _: usize, each: impl FnMut(T)) -> usize {
        rx.drain().map(each).count()
    }
);

impl<T: Item> Async<T> for Flume {
    async fn send(tx: &Self::Tx, item: T) {
        tx.send_async(item).await.unwrap();
    }

    async fn receive(rx: &mut Self::Rx) -> T {
        rx.recv_async().await.unwrap()
    }
}

peer!(
    Kanal,
    "kanal",
    kanal::Sender<T>,
    kanal::Receiver<T>,
    |capacity| if capacity == usize::MAX {
        kanal::unbounded()
    } else {
        kanal::bounded(capacity)
    },
    |tx: &Self::Tx, item| tx.try_send(item).unwrap(),
    |rx: &Self::Rx| rx.try_recv().unwrap(),
    fn drain(rx: &mut Self::Rx, scratch: &mut Vec<T>, _: usize, each: impl FnMut(T)) -> usize {
        rx.drain_into(scratch).unwrap();
        scratch.drain(..).map(each).count()
    }
);

impl<T: Item> Async<T> for Kanal {
    async fn send(tx: &Self::Tx, item: T) {
        tx.as_async().send(item).await.unwrap();
    }

    async fn receive(rx: &mut Self::Rx) -> T {
        rx.as_async().recv().await.unwrap()
    }
}

macro_rules! crossfire {
    ($name:ident, $kind:ident, $tx:ident, $rx:ident, $open:ident) => {
        channel!(
            $name,
            "crossfire",
            crossfire::$tx<crossfire::$kind::Array<T>>,
            crossfire::$rx<crossfire::$kind::Array<T>>,
            |capacity| {
                // Its documentation asks for this call, which fits its spinning to the machine.
                crossfire::detect_backoff_cfg();
                crossfire::$kind::$open(capacity)
            }
        );
    };
}

crossfire!(CrossfireMpsc, mpsc, MTx, Rx, bounded_blocking);
crossfire!(CrossfireMpmc, mpmc, MTx, MRx, bounded_blocking);
crossfire!(CrossfireAsyncMpsc, mpsc, MAsyncTx, AsyncRx, bounded_async);
crossfire!(CrossfireAsyncMpmc, mpmc, MAsyncTx, MAsyncRx, bounded_async);

macro_rules! fibre {
    ($name:ident, $kind:ident, $tx:ident, $rx:ident, $open:ident) => {
        channel!(
            $name,
            "fibre",
            fibre::$kind::$tx<T>,
            fibre::$kind::$rx<T>,
            fibre::$kind::$open,
            fn push_batch(tx: &Self::Tx, scratch: &mut Vec<T>, numbers: Range<u64>) -> usize {
                scratch.extend(numbers.map(T::build));
                let admitted = tx.try_send_batch_mut(scratch).unwrap();
                scratch.clear();
                admitted
            },
            fn drain(
                rx: &mut Self::Rx,
                scratch: &mut Vec<T>,
                limit: usize,
                each: impl FnMut(T),
            ) -> usize {
                _ = rx.try_recv_batch_mut(scratch, limit);
                scratch.drain(..).map(each).count()
            }
        );
    };
}

fibre!(
    FibreMpsc,
    mpsc,
    BoundedSyncSender,
    BoundedSyncReceiver,
    bounded
);
fibre!(FibreMpmc, mpmc, Sender, Receiver, bounded);
fibre!(
    FibreAsyncMpsc,
    mpsc,
    BoundedAsyncSender,
    BoundedAsyncReceiver,
    bounded_async
);
fibre!(
    FibreAsyncMpmc,
    mpmc,
    AsyncSender,
    AsyncReceiver,
    bounded_async
);

channel!(
    Tokio,
    "tokio",
    tokio::sync::mpsc::Sender<T>,
    tokio::sync::mpsc::Receiver<T>,
    tokio::sync::mpsc::channel,
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        tx.try_reserve().map(|permit| permit.send(build())).is_ok()
    },
    fn push_batch(tx: &Self::Tx, _: &mut Vec<T>, numbers: Range<u64>) -> usize {
        let Ok(permits) = tx.try_reserve_many((numbers.end - numbers.start) as usize) else {
            return 0;
        };
        permits
            .zip(numbers)
            .map(|(permit, number)| permit.send(T::build(number)))
            .count()
    },
    fn drain(rx: &mut Self::Rx, scratch: &mut Vec<T>, limit: usize, each: impl FnMut(T)) -> usize {
        match rx.poll_recv_many(&mut Context::from_waker(Waker::noop()), scratch, limit) {
            Poll::Ready(_) => scratch.drain(..).map(each).count(),
            Poll::Pending => 0,
        }
    }
);

impl Blocking for Tokio {
    fn send(tx: &Self::Tx, item: u64) {
        tx.blocking_send(item).unwrap();
    }

    fn receive(rx: &mut Self::Rx) -> u64 {
        rx.blocking_recv().unwrap()
    }

    fn receive_many(rx: &mut Self::Rx, scratch: &mut Vec<u64>, _: usize, each: impl FnMut(u64)) {
        rx.blocking_recv_many(scratch, DRAIN);
        scratch.drain(..).for_each(each);
    }
}

impl<T: Item> Async<T> for Tokio {
    async fn send(tx: &Self::Tx, item: T) {
        tx.send(item).await.unwrap();
    }

    async fn receive(rx: &mut Self::Rx) -> T {
        rx.recv().await.unwrap()
    }

    async fn receive_many(
        rx: &mut Self::Rx,
        scratch: &mut Vec<T>,
        _: usize,
        each: impl FnMut(T) + Send,
    ) {
        rx.recv_many(scratch, DRAIN).await;
        scratch.drain(..).for_each(each);
    }
}
