//! The calls for code that was written for a channel.

use std::future::poll_fn;
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use futures::stream::{self, FusedStream};
use futures::{FutureExt, SinkExt, Stream, StreamExt};
use permitq::{Refused, TakeError, WorkQueue};

use crate::harness::{Queue, Task};

tests! {
    every_backing:
        a_receive_tells_empty_from_finished,
        poll_take_is_woken_after_the_call_has_returned,
        poll_take_mixes_with_other_takes,
        a_stream_ends_once_and_hints_no_more_than_it_yields,
        a_sink_holds_its_place_from_poll_ready,
        closing_a_sink_drops_only_that_sender,
        a_sink_gives_its_place_back_to_a_closed_queue,
        an_idle_buffered_sink_holds_no_place,
        a_sink_with_nothing_to_send_closes_at_once,
        a_sink_fails_if_the_consumer_goes_after_poll_ready,
        a_flush_fails_only_if_an_item_may_be_lost,
        a_cancelled_send_gives_up_its_turn,
        a_sink_is_closed_when_it_or_its_queue_is;
    multi_consumer:
        a_handle_that_is_no_longer_polled_hides_no_item;
}

fn a_receive_tells_empty_from_finished<Q: Queue>() {
    let mut queue = Q::empty(1);
    let late = queue.sender().try_reserve_owned().unwrap();
    assert_eq!(queue.try_recv(), Err(TakeError::Empty));
    assert_eq!(
        queue.recv_timeout(Duration::from_millis(1)),
        Err(TakeError::Empty)
    );
    thread::spawn(move || late.fill(7));
    assert_eq!(queue.recv_timeout(Duration::MAX), Ok(7));
    assert_eq!(queue.recv_timeout(Duration::MAX), Err(TakeError::Finished));
    assert_eq!(queue.try_recv(), Err(TakeError::Finished));
}

fn poll_take_is_woken_after_the_call_has_returned<Q: Queue>() {
    let mut queue = Q::empty(1);
    let sender = queue.sender();
    let take = Task::asleep(poll_fn(|cx| queue.poll_take(cx)));
    sender.try_push(7).unwrap();
    assert_eq!(take.woken(), Some(7));
    let end = Task::asleep(poll_fn(|cx| queue.poll_take(cx)));
    drop(sender);
    assert_eq!(end.woken(), None);
}

fn poll_take_mixes_with_other_takes<Q: Queue>() {
    let mut queue = Q::empty(1);
    let sender = queue.sender();
    for item in 0..3 {
        drop(Task::asleep(poll_fn(|cx| queue.poll_take(cx))));
        sender.try_push(item).unwrap();
        assert_eq!(queue.try_take(), Some(item));
        let take = Task::asleep(queue.take_async());
        sender.try_push(item).unwrap();
        assert_eq!(take.woken(), Some(item));
        let take = Task::asleep(poll_fn(|cx| queue.poll_take(cx)));
        sender.try_push(item).unwrap();
        assert_eq!(take.woken(), Some(item));
    }
}

fn a_handle_that_is_no_longer_polled_hides_no_item<Q: Queue>() {
    let mut idle = Q::empty(1);
    let mut other = idle.another_consumer();
    drop(Task::asleep(poll_fn(|cx| idle.poll_take(cx))));
    let take = Task::asleep(other.take_async());
    idle.try_push(7).unwrap();
    assert_eq!(take.woken(), Some(7));
}

fn a_stream_ends_once_and_hints_no_more_than_it_yields<Q: Queue>() {
    let mut stream = Q::empty(4).into_stream();
    stream.get_ref().try_push(1).unwrap();
    let late = stream.get_ref().try_reserve_owned().unwrap();
    let hint = |single| if Q::MULTI_CONSUMER { (0, None) } else { single };
    assert_eq!(stream.size_hint(), hint((1, None)));
    stream.get_ref().close();
    assert_eq!(stream.size_hint(), hint((1, Some(2))));
    drop(late);
    assert_eq!(block_on(stream.next()), Some(1));
    assert_eq!(
        (stream.size_hint(), stream.is_terminated()),
        ((0, Some(0)), false)
    );
    assert_eq!(
        (block_on(stream.next()), stream.is_terminated()),
        (None, true)
    );
}

fn a_sink_holds_its_place_from_poll_ready<Q: Queue>() {
    let mut queue = Q::full(1);
    let mut sink = queue.sender().into_sink();
    let ready = Task::asleep(poll_fn(|cx| sink.poll_ready_unpin(cx)));
    assert_eq!(queue.try_take(), Some(0));
    assert_eq!(ready.woken(), Ok(()));
    assert_eq!(
        poll_fn(|cx| sink.poll_reserve(cx)).now_or_never(),
        Some(Ok(()))
    );
    assert_eq!(
        sink.clone().send_item(1).unwrap_err().reason(),
        Refused::Full
    );
    sink.start_send_unpin(2).unwrap();
    assert_eq!(queue.drained(), [2]);
}

fn closing_a_sink_drops_only_that_sender<Q: Queue>() {
    let mut queue = Q::empty(1);
    let mut sink = queue.sender().into_sink();
    let other = sink.clone();
    block_on(poll_fn(|cx| sink.poll_reserve(cx))).unwrap();
    block_on(sink.close()).unwrap();
    assert_eq!(block_on(sink.send(1)), Err(Refused::Closed));
    thread::spawn(move || block_on(stream::iter(0..100).map(Ok).forward(other)));
    assert_eq!(Vec::from_iter(queue.iter()), Vec::from_iter(0..100));
}

fn a_sink_gives_its_place_back_to_a_closed_queue<Q: Queue>() {
    let queue = Q::empty(1);
    let mut sink = queue.sender().into_sink();
    block_on(poll_fn(|cx| sink.poll_reserve(cx))).unwrap();
    queue.close();
    assert_eq!(block_on(sink.send(1)), Err(Refused::Closed));
    assert!(queue.is_finished());
}

fn an_idle_buffered_sink_holds_no_place<Q: Queue>() {
    let mut queue = Q::empty(1);
    let (source, items) = permitq::channel(1);
    let sink = queue.sender().into_sink().buffer(8);
    let mut forward = Task::asleep(items.into_stream().map(Ok).forward(sink));
    assert_eq!(queue.in_use(), 0);
    source.try_push(7).unwrap();
    forward.sleeps_again();
    assert_eq!(queue.try_take(), Some(7));
    forward.sleeps_again();
    queue.try_push(8).unwrap();

    // `Buffer` calls `poll_ready` before it closes, and so waits for one place.
    drop(source);
    forward.sleeps_again();
    assert_eq!(queue.try_take(), Some(8));
    assert_eq!(forward.woken(), Ok(()));
    assert!(queue.is_finished());
}

fn a_sink_with_nothing_to_send_closes_at_once<Q: Queue>() {
    let mut queue = Q::full(1);
    let mut sink = queue.sender().into_sink();
    let nothing = stream::empty().forward(sink.clone());
    assert_eq!(nothing.now_or_never(), Some(Ok(())));
    assert_eq!(sink.send(1).now_or_never(), None);
    assert_eq!(sink.close().now_or_never(), Some(Ok(())));
    assert_eq!((queue.drained(), queue.is_finished()), (vec![0], true));
}

fn a_sink_fails_if_the_consumer_goes_after_poll_ready<Q: Queue>() {
    let queue = Q::empty(1);
    let mut sink = queue.sender().into_sink();
    block_on(poll_fn(|cx| sink.poll_ready_unpin(cx))).unwrap();
    drop(queue);
    assert_eq!(sink.start_send_unpin(1), Err(Refused::Closed));
    assert_eq!(block_on(sink.flush()), Err(Refused::Closed));
    assert_eq!(block_on(sink.close()), Err(Refused::Closed));
}

fn a_flush_fails_only_if_an_item_may_be_lost<Q: Queue>() {
    for (taken, expected) in [(0, Err(Refused::Closed)), (1, Ok(()))] {
        let mut queue = Q::empty(1);
        let mut sink = queue.sender().into_sink();
        let mut unused = sink.clone();
        block_on(sink.feed(1)).unwrap();
        assert_eq!(queue.process_batch(taken, drop), taken);
        drop(queue);
        assert_eq!(block_on(sink.flush()), expected);
        assert_eq!(block_on(sink.close()), expected);
        assert_eq!(block_on(unused.close()), Ok(()));
    }
}

fn a_cancelled_send_gives_up_its_turn<Q: Queue>() {
    for (by_flush, is_granted) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut queue = Q::full(1);
        let sender = queue.sender();
        let mut sink = sender.clone().into_sink();
        drop(Task::asleep(sink.send(1)));
        let next = Task::asleep(sender.push_async(2));
        if is_granted {
            assert_eq!((queue.try_take(), next.wake_ups()), (Some(0), 0));
        }
        match by_flush {
            true => assert_eq!(sink.flush().now_or_never(), Some(Ok(()))),
            false => assert!(sink.abort_send()),
        }
        assert!(!sink.abort_send());
        if !is_granted {
            assert_eq!(queue.try_take(), Some(0));
        }
        next.woken().unwrap();
        assert_eq!(queue.drained(), [2]);
    }
}

fn a_sink_is_closed_when_it_or_its_queue_is<Q: Queue>() {
    let queue = Q::empty(1);
    let mut sink = queue.sender().into_sink();
    let other = sink.clone();
    block_on(sink.close()).unwrap();
    assert_eq!([sink.is_closed(), other.is_closed()], [true, false]);
    queue.close();
    assert!(other.is_closed());
}

#[test]
fn a_queue_is_iterated_by_reference_or_by_value() {
    let (tx, mut rx) = permitq::channel(1);
    thread::spawn(move || (0..4).try_for_each(|item| tx.push(item)));
    assert_eq!((&mut rx).into_iter().next(), Some(0));
    assert_eq!(Vec::from_iter(rx), [1, 2, 3]);
}
