//! With the `tokio` feature, a future that is always ready still lets other tasks run.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use permitq::Wake;
use tokio::runtime::Builder;
use tokio::task::coop::{consume_budget, has_budget_remaining};

use crate::harness::{Queue, never_built, poll_with};

tests! {
    every_backing:
        every_future_and_the_stream_yield,
        a_timeout_ends_a_loop_that_always_finds_an_item,
        a_spent_budget_holds_up_no_blocking_call_and_loses_nothing,
        a_pending_poll_spends_nothing;
}

fn on_tokio(test: impl Future<Output = ()>) {
    let runtime = Builder::new_current_thread().enable_time().build();
    runtime.unwrap().block_on(test);
}

#[track_caller]
fn assert_yields(mut step: impl AsyncFnMut()) {
    let mut yielded = false;
    on_tokio(async {
        let other = tokio::spawn(async {});
        for _ in 0..1000 {
            step().await;
        }
        yielded = other.is_finished();
    });
    assert!(yielded, "no other task ran");
}

fn every_future_and_the_stream_yield<Q: Queue>() {
    for mut queue in [Q::empty(2000), Q::budgeted(2000, usize::MAX)] {
        let to = queue.producer();
        assert_yields(async || drop(to.reserve_async().await.unwrap()));
        assert_yields(async || drop(to.reserve_sized_async(1).await.unwrap()));
        assert_yields(async || drop(to.reserve_owned_async().await.unwrap()));
        assert_yields(async || drop(to.reserve_many_async(2).await.unwrap()));
        assert_yields(async || to.put_async(|| 1).await.unwrap());
        assert_yields(async || to.push_async(2).await.unwrap());
        assert_yields(async || assert_eq!(queue.wait_async(1).await, Wake::Ready));
        assert_yields(async || assert_eq!(queue.take_async().await, Some(1)));
        let mut stream = queue.into_stream();
        assert_yields(async || assert_eq!(stream.next().await, Some(2)));

        to.close();
        assert_yields(async || to.closed_async().await);
        assert_yields(async || assert!(to.put_async(never_built).await.is_err()));
        assert_yields(async || assert_eq!(stream.next().await, None));
    }
}

fn a_timeout_ends_a_loop_that_always_finds_an_item<Q: Queue>() {
    let mut queue = Q::full(4);
    on_tokio(async {
        let forever = async {
            while let Some(item) = queue.take_async().await {
                queue.try_push(item).unwrap();
            }
        };
        let ended = tokio::time::timeout(Duration::from_millis(5), forever).await;
        assert!(ended.is_err());
    });
    assert_eq!(queue.drained().len(), 4);
}

fn a_spent_budget_holds_up_no_blocking_call_and_loses_nothing<Q: Queue>() {
    let mut queue = Q::budgeted(2, 100);
    on_tokio(async {
        while has_budget_remaining() {
            consume_budget().await;
        }
        queue.push(1).unwrap();
        poll_fn(|cx| {
            assert!(poll_with(&mut queue.put_async(never_built), cx.waker()).is_pending());
            assert!(poll_with(&mut queue.take_async(), cx.waker()).is_pending());
            Poll::Ready(())
        })
        .await;
        queue.reserve().unwrap().fill(2);
        assert_eq!(queue.wait(2, Duration::MAX), Wake::Ready);
        assert_eq!((queue.take(), queue.iter().next()), (Some(1), Some(2)));
    });
}

fn a_pending_poll_spends_nothing<Q: Queue>() {
    let (full, mut empty) = (Q::full(1), Q::empty(1));
    let (mut put, mut take) = (full.put_async(never_built), empty.take_async());
    on_tokio(poll_fn(|cx| {
        for _ in 0..1000 {
            assert!(poll_with(&mut put, cx.waker()).is_pending());
            assert!(poll_with(&mut take, cx.waker()).is_pending());
        }
        assert!(has_budget_remaining());
        Poll::Ready(())
    }));
}
