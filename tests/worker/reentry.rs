//! The user's code calling back into the worker, or keeping the executor to itself.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use permitq::{Batch, Options, WorkerError};
use tokio::task::coop::{consume_budget, has_budget_remaining};
use tokio::time::sleep;

use crate::rig::*;
use crate::sim::{Sim, Task, ms};

#[test]
fn a_producers_waker_may_call_the_handle() {
    struct Reporter(Arc<Worker>, Sender<Result<(), WorkerError>>);
    impl Wake for Reporter {
        fn wake(self: Arc<Self>) {
            self.0.report();
            self.1.send(self.0.flush(PATIENCE)).unwrap();
        }
    }
    for backing in Backing::ALL {
        let (builder, producer) = backing.builder(1, Options::new());
        let (worker, gate) = Runner::Thread.gated(builder);
        push(&producer, [1]);
        gate.arrival();
        push(&producer, [2]);
        let (worker, (sender, woken)) = (Arc::new(worker), channel());
        let waker = Waker::from(Arc::new(Reporter(Arc::clone(&worker), sender)));
        let mut put = pin!(producer.put_async(|| 3));
        assert!(
            put.as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        drop(gate);
        assert_eq!(next(&woken), Err(WorkerError::OwnThread));
        assert!(put.poll(&mut Context::from_waker(&waker)).is_ready());
    }
}

#[tokio::test]
async fn an_async_exporter_is_told_that_it_cannot_wait_for_its_worker() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let (slot, (sender, results)) = (OnceLock::<Worker>::new(), channel());
    let export = async |_: &mut Batch<u32>| {
        let own = slot.get().unwrap();
        let answers = [
            own.flush_async(pending()).await,
            own.flush(PATIENCE),
            own.shutdown_async(pending()).await.map(drop),
        ];
        sender.send(answers).map_err(|_| 0)
    };
    let (worker, task) = builder.build_async(sleep, export).unwrap();
    slot.set(worker).unwrap();
    push(&producer, [1]);
    tokio::time::timeout(PATIENCE, task).await.unwrap();
    assert_eq!(so_far(&results), [[Err(WorkerError::OwnThread); 3]]);
}

async fn hog() -> Result<(), u16> {
    loop {
        consume_budget().await;
    }
}

#[tokio::test]
async fn an_exporter_that_spends_the_whole_budget_is_timed_out() {
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let (builder, failures) = with_failures(builder.export_timeout(ms(10)));
    let (worker, task) = builder.build_async(sleep, async |_| hog().await).unwrap();
    tokio::spawn(task);
    push(&producer, [1]);
    assert_eq!(abandoned(worker.flush_async(sleep(PATIENCE)).await), 1);
    assert_eq!(so_far(&failures), [(vec![1], Why::TimedOut)]);
}

#[tokio::test]
async fn it_starves_neither_the_timers_nor_the_other_exporters() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let (sender, mut sent) = tokio::sync::mpsc::channel(1);
    let make = move || {
        let sender = sender.clone();
        async move |batch: &mut Batch<u32>| match batch[0] {
            0 => hog().await,
            item => sender.send(item).await.map_err(|_| 0),
        }
    };
    let builder = builder.max_delay(ms(5)).drop_timeout(Duration::ZERO);
    let (worker, task) = builder.build_async_pool(sleep, 3, make).unwrap();
    tokio::spawn(task);
    push(&producer, [0]);
    while worker.report().held == 0 {
        sleep(ms(1)).await;
    }
    for item in 1..=3 {
        push(&producer, [item]);
        assert_eq!(
            tokio::time::timeout(PATIENCE, sent.recv()).await,
            Ok(Some(item))
        );
    }
}

/// Each answer comes just as its time runs out, can be read only with budget to spare, and spends the rest.
#[tokio::test]
async fn an_answer_that_is_ready_beats_its_deadline() {
    let (builder, producer) = Backing::Mpsc.builder(8, Options::new());
    let clock = crate::sim::Clock::default();
    let make = || {
        let clock = clock.clone();
        async move |_: &mut Batch<u32>| {
            clock.sleep(ms(10)).await;
            consume_budget().await;
            poll_fn(|cx| {
                while has_budget_remaining() {
                    let _ = pin!(consume_budget()).poll(cx);
                }
                Poll::Ready(Ok(()))
            })
            .await
        }
    };
    let builder = builder.batch_size(1).export_timeout(ms(10));
    let (worker, task) = builder
        .build_async_pool(|time| clock.sleep(time), 4, make)
        .unwrap();
    push(&producer, 1..=4);
    let owner = async {
        while worker.report().held < 4 {
            tokio::task::yield_now().await;
        }
        clock.advance(ms(10));
        worker.shutdown_async(pending()).await
    };
    let (report, ()) = futures::future::join(owner, task).await;
    assert_eq!(tally(report.unwrap()), [4, 0, 0, 0, 0]);
}

#[test]
fn a_producers_broken_waker_strands_no_other() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            explode("waker");
        }
    }
    let (builder, producer) = Backing::Mpsc.builder(1, Options::new());
    let (_worker, mut sim) = Sim::new(builder);
    push(&producer, [1]);
    let (mut first, broken) = (pin!(producer.put_async(|| 2)), Arc::new(Broken).into());
    assert!(
        first
            .as_mut()
            .poll(&mut Context::from_waker(&broken))
            .is_pending()
    );
    let mut second = Task::waiting(producer.put_async(|| 3));
    assert_eq!((sim.run(), second.poll()), (vec![vec![1]], Some(Ok(()))));
}
