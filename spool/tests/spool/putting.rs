//! What is accepted, refused and waited for.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use permitq::{Delivery, Refused};
use permitq_spool::Spool;

use crate::support::*;

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (
        pin!(future),
        Waker::from(Arc::new(Unpark(thread::current()))),
    );
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn bytes_stay_bytes_and_in_order_at_every_size() {
    let sizes = [
        8,
        253,
        254,
        32_495,
        32_495,
        32_496,
        64_990,
        64_995,
        64_996,
        65_000,
        65_536,
        2 * MIB,
        4 * MIB + 1,
        8 * MIB + 1,
        8,
    ];
    let mut records = vec![
        vec![],
        vec![0],
        (0..=255).collect(),
        b"\r\n\0\xff".to_vec(),
        vec![],
    ];
    records.extend((0..).zip(sizes).map(|(id, size)| record(id, size)));
    // More than a group holds.
    records.extend(vec![vec![]; 14_000]);
    let folder = folder();
    let counts = |spool: &Spool| (spool.report().records, spool.report().bytes);
    let expected = (
        records.len() as u64,
        records.iter().map(|it| it.len() as u64).sum(),
    );
    let spool = open_unfed(&folder).unwrap();
    save(&spool, records.clone());
    assert_eq!(counts(&spool), expected);
    drop(spool);
    assert_eq!(counts(&open_unfed(&folder).unwrap()), expected);
    assert!(drain(&folder) == records);
}

#[test]
fn at_the_limit_nothing_is_built_even_after_a_restart() {
    for (limit, size, fit) in [
        (1, 0, 1),
        (160, 0, 10),
        (1000, 84, 10),
        (1001, 84, 11),
        (1000, 5000, 1),
    ] {
        let folder = folder();
        let spool = Spool::open(&folder, limit, nowhere()).unwrap();
        for _ in 0..fit {
            spool.try_put(|| vec![1; size]).unwrap();
        }
        assert_eq!(spool.try_put(|| unreachable!()).unwrap_err(), Refused::Full);
        drop(spool);
        let spool = Spool::open(&folder, limit, nowhere()).unwrap();
        let refused = spool.put_timeout(Duration::from_millis(5), || unreachable!());
        assert_eq!(refused.unwrap_err(), Refused::Full);
        drop(spool);
        assert_eq!(drain(&folder), vec![vec![1; size]; fit]);
    }
}

#[test]
fn a_record_above_a_gibibyte_is_rejected_and_its_room_returned() {
    let folder = folder();
    let spool = Spool::open(&folder, 1000, nowhere()).unwrap();
    spool.put(|| record(0, 8)).unwrap();
    // Zeroed pages that are never touched take no memory.
    let receipt = spool.put(|| vec![0; (1 << 30) + 1]).unwrap();
    assert_eq!(receipt.wait(PATIENCE), Some(Delivery::Rejected));
    save(&spool, [record(1, 8)]);
    drop(spool);
    assert_eq!(ids(&drain(&folder)), [0, 1]);
}

#[test]
fn a_drop_saves_what_was_accepted() {
    let folder = folder();
    let spool = open_unfed(&folder).unwrap();
    let receipts = Vec::from_iter((0..3000).map(|id| spool.put(|| record(id, 2000)).unwrap()));
    drop(spool);
    assert!(
        receipts
            .iter()
            .all(|it| it.wait(Duration::ZERO) == Some(Delivery::Exported))
    );
    assert_eq!(ids(&drain(&folder)), Vec::from_iter(0..3000));
}

#[test]
fn waiting_puts_all_get_through_a_small_limit() {
    let (folder, (worker, sent)) = (folder(), collector());
    let spool = &Spool::open(&folder, 1000, worker.producer()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..30).for_each(|id| drop(spool.put(|| record(id, 200)).unwrap())));
        scope.spawn(|| {
            (30..60).for_each(|id| drop(block_on(spool.put_async(|| record(id, 200))).unwrap()))
        });
        scope.spawn(|| save(spool, (60..65).map(|id| record(id, 5000))));
    });
    let mut sent = Vec::from_iter((0..65).map(|_| id_of(&sent.recv_timeout(PATIENCE).unwrap())));
    sent.sort_by_key(|id| id / 30);
    assert_eq!(sent, Vec::from_iter(0..65));
}

#[test]
fn close_ends_waiting_puts_and_what_was_accepted_is_still_sent() {
    let folder = folder();
    let (gate, is_open) = mpsc::channel::<()>();
    let worker = builder().spawn(move |_| is_open.recv().or(Ok(()))).unwrap();
    let spool = Spool::open(&folder, 1, worker.producer()).unwrap();
    let receipt = spool.try_put(Vec::new).unwrap();
    thread::scope(|scope| {
        let blocking = scope.spawn(|| spool.put(|| unreachable!()));
        let future = scope.spawn(|| block_on(spool.put_async(|| unreachable!())));
        thread::sleep(Duration::from_millis(50));
        spool.close();
        for put in [blocking, future] {
            assert_eq!(put.join().unwrap().unwrap_err(), Refused::Closed);
        }
    });
    assert_eq!(
        spool.try_put(|| unreachable!()).unwrap_err(),
        Refused::Closed
    );
    assert_saved(receipt);
    drop(gate);
    wait_until_empty(&spool);
    assert_eq!(worker.shutdown(PATIENCE).unwrap().exported, 1);
}
