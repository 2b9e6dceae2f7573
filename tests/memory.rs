//! The promises about memory, measured at the allocator.

#[path = "support/allocations.rs"]
mod allocations;
#[path = "support/rigged.rs"]
mod rigged;
mod support;

use std::hint::black_box;

use permitq::{CapacityError, LinkedQueue, MaxRetries, MpmcQueue, MpscQueue, Refused, Rejected};

use allocations::{Counting, Usage, measure};
use rigged::{Mode, Rigged, with_mode};
use support::{Extras, Queue, Subject, Verdict, strategy};

#[global_allocator]
static ALLOCATOR: Counting<Rigged> = Counting(Rigged);

const NOTHING: Usage = Usage {
    allocations: 0,
    net_bytes: 0,
};

#[test]
fn the_allocator_counts() {
    let (block, usage) = measure(|| black_box(Vec::<u8>::with_capacity(100)));
    assert_eq!((usage.allocations, usage.net_bytes), (1, 100));
    let (block, usage) = measure(|| black_box(block).into_boxed_slice());
    assert_eq!((block.len(), usage.net_bytes), (0, -100));

    let mut grown = black_box(vec![0_u8; 10]);
    let ((), usage) = measure(|| black_box(&mut grown).reserve_exact(30));
    assert_eq!((usage.allocations, usage.net_bytes), (1, 30));
}

/// Fills an empty queue of 64 places and empties it again, by every call that does not wait.
fn use_every_call(queue: &mut Queue<u64>, drained: &mut Vec<u64>) {
    queue.try_push(1).unwrap();
    queue.try_put(|| 2).unwrap();
    queue.try_put_sized(8, || 3).unwrap();
    queue.try_put_if(|| None).unwrap();
    queue.try_reserve().unwrap().fill(4);
    queue.try_reserve_owned().unwrap().fill(5);
    queue.try_reserve_many(3).unwrap().next().unwrap().fill(6);
    queue.producer().clone().try_push(7).unwrap();
    drop(queue.second_consumer());

    let mut halve = strategy(|item, _, _, back| {
        back.retry(item)
            .and(back.retry(item))
            .map_err(Rejected::into_inner)
    });
    let split = queue.process_or_retry(|_| Err(()), &mut halve);
    assert!(matches!(split, Verdict::Retried { requeued: 2, .. }));
    assert_eq!(queue.try_push_batch(0..100).admitted, 56);

    let retried = queue.process_or_retry(|_| Err(()), &mut MaxRetries::new(9));
    assert!(matches!(retried, Verdict::Retried { .. }));
    let abandoned = queue.process_or_retry(|_| Err(()), &mut MaxRetries::new(0));
    assert!(matches!(abandoned, Verdict::Abandoned { .. }));
    assert!(queue.process_or_handle(|_| Err(()), |_, ()| {}));
    assert!(queue.try_take().is_some() && queue.process(drop).is_some());
    assert_eq!(queue.process_batch(40, drop), 40);
    drained.clear();
    assert_eq!((queue.drain_into(drained, 10), queue.clear()), (10, 10));
}

#[test]
fn the_rings_never_allocate() {
    // Distributions grow with the values that they see.
    for subject in Subject::matching(|subject| subject.is_ring() && subject.extras != Extras::Stats)
    {
        let (mut queue, mut drained) = (subject.build(64), Vec::with_capacity(10));
        let ((), usage) = measure(|| {
            for _ in 0..5 {
                use_every_call(&mut queue, &mut drained);
            }
            queue.store([1]);
            queue.close();
            assert_eq!((queue.close_and_clear(), queue.is_finished()), (1, true));
        });
        assert_eq!(usage, NOTHING);
    }
}

fn be_refused(queue: &Queue<u64>, reason: Refused) {
    let reasons = [
        queue.try_put(|| *black_box(Box::new(1))).err(),
        queue.try_put_if(|| None).err(),
        queue.try_put_sized(8, || 1).err(),
        queue.try_push(1).err().map(|rejected| rejected.reason()),
        queue.try_push_batch(0..9).refused,
        queue.try_reserve().err(),
        queue.try_reserve_sized(8).err(),
        queue.try_reserve_many(1).err(),
        queue.try_reserve_owned().err(),
    ];
    assert_eq!(reasons, [Some(reason); 9]);
}

#[test]
fn a_refusal_does_not_allocate() {
    for subject in Subject::all() {
        subject.with(1, |queue| {
            queue.store([1]);
            assert_eq!(measure(|| be_refused(&queue, Refused::Full)).1, NOTHING);
            queue.close();
            assert_eq!(measure(|| be_refused(&queue, Refused::Closed)).1, NOTHING);
        });
    }
}

/// A write to the queue, such as a lock or a reference count, ends this test with a memory fault.
#[cfg(unix)]
#[test]
fn a_refusal_only_reads() {
    // Statistics count refusals, which is a write.
    for subject in Subject::matching(|subject| subject.extras != Extras::Stats) {
        let queue = with_mode(Mode::Protectable, || subject.build(1));
        let _all = queue.try_reserve_many(subject.total_places(1)).unwrap();
        rigged::read_only(|| be_refused(&queue, Refused::Full));
        queue.close();
        rigged::read_only(|| be_refused(&queue, Refused::Closed));
    }

    // The first refusal after takes have deferred their places, and a close that finds some deferred.
    let defers = |subject: &Subject| subject.extras == Extras::Plain;
    for (subject, close) in Subject::matching(defers).flat_map(|it| [(it, false), (it, true)]) {
        let mut queue = with_mode(Mode::Protectable, || subject.build(20));
        let producer = queue.producer();
        let _rest = producer
            .try_reserve_many(subject.total_places(20) - 20)
            .unwrap();
        queue.store(0..20);
        assert_eq!(queue.take_all().len(), 20);
        if close {
            queue.close();
            rigged::read_only(|| be_refused(&queue, Refused::Closed));
        } else {
            queue.store(0..20);
            rigged::read_only(|| be_refused(&queue, Refused::Full));
        }
    }
}

#[test]
fn a_ring_slot_costs_at_most_8_bytes_over_the_item() {
    fn check<T>() {
        let sizes: [fn(usize) -> i64; 2] = [
            |capacity| {
                measure(|| black_box(MpscQueue::<T>::new(capacity)))
                    .1
                    .net_bytes
            },
            |capacity| {
                measure(|| black_box(MpmcQueue::<T>::new(capacity)))
                    .1
                    .net_bytes
            },
        ];
        let slot = (size_of::<T>() + 8).next_multiple_of(align_of::<T>().max(8)) as i64;
        for bytes in sizes {
            assert!(bytes(2048) - bytes(1024) <= 1024 * slot);
            assert!(
                bytes(1024) <= 1024 * slot + 4096,
                "the fixed part is over 4 KiB"
            );
            assert!(bytes(1000) <= bytes(1024));
        }
    }
    check::<()>();
    check::<u8>();
    check::<u64>();
    check::<String>();
    check::<u128>();
    check::<[u8; 1000]>();
}

#[test]
fn a_linked_queue_allocates_nothing_for_its_capacity() {
    let bytes = |capacity| {
        measure(|| black_box(LinkedQueue::<u64>::new(capacity)))
            .1
            .net_bytes
    };
    assert_eq!(bytes(LinkedQueue::<u64>::MAX_CAPACITY), bytes(1));
}

/// The bytes that a queue has once it holds an item.
fn with_one_item<Q: permitq::WorkQueue<[u8; N]>, const N: usize>(new: impl FnOnce() -> Q) -> i64 {
    let (_queue, usage) = measure(|| {
        let queue = black_box(new());
        assert!(queue.try_push([0; N]).is_ok());
        queue
    });
    usage.net_bytes
}

#[test]
fn a_linked_queue_of_one_place_costs_little_more_than_a_ring() {
    let ring = with_one_item::<_, 4096>(|| MpscQueue::new(1));
    let linked = with_one_item::<_, 4096>(|| LinkedQueue::new(1));
    assert!(linked <= ring + 1024, "{linked} bytes, against {ring}");
}

#[test]
fn blocks_are_no_longer_than_the_capacity_needs() {
    use permitq::WorkQueue;

    /// Each pair is a capacity and the slots in its blocks.
    fn check<const N: usize>(lengths: &[(usize, i64)]) {
        for &(capacity, slots) in lengths {
            let mut queue = LinkedQueue::new(capacity);
            let (_, block) = measure(|| queue.try_push([0; N]).is_ok());
            let header = block.net_bytes - slots * (N as i64 + 8);
            assert!((0..=160).contains(&header), "{capacity} of {N}: {block:?}");

            // Runs that start at different offsets, through several blocks.
            for _ in 0..4 {
                assert!(queue.try_take().is_some());
                let items = || (0..capacity).map(|n| [n as u8; N]);
                assert_eq!(queue.try_push_batch(items()).admitted, capacity);
                let mut drained = Vec::new();
                queue.drain_into(&mut drained, usize::MAX);
                assert!(drained.into_iter().eq(items()));
                assert!(queue.try_push([0; N]).is_ok());
            }
        }
    }
    check::<4096>(&[(1, 2), (2, 2), (3, 4), (4, 4), (5, 8), (8, 8), (9, 8)]);
    check::<8>(&[(1, 8), (8, 8), (9, 16), (64, 64), (65, 128), (129, 128)]);
    check::<0>(&[
        (1, 16),
        (16, 16),
        (17, 32),
        (128, 128),
        (129, 256),
        (257, 256),
    ]);
}

#[test]
fn thousands_of_linked_queues_are_cheap() {
    let (queue, idle) = measure(|| black_box(LinkedQueue::new(512)));
    let (_, one_item) = measure(|| permitq::WorkQueue::try_push(&queue, [0_u8; 64]));
    assert!(idle.net_bytes <= 3072, "{idle:?}");
    assert!(idle.net_bytes + one_item.net_bytes <= 6000, "{one_item:?}");
}

#[test]
fn a_linked_queue_gives_memory_back_after_a_burst() {
    const BURST: usize = 10_000;
    let ways_to_empty: [fn(&mut Queue<u64>) -> usize; 3] = [
        |queue| queue.process_batch(usize::MAX, drop),
        |queue| queue.clear(),
        |queue| queue.close_and_clear(),
    ];
    for subject in
        Subject::matching(|subject| !subject.is_ring() && subject.extras != Extras::Stats)
    {
        let mut queue = subject.build(BURST);
        let mut kept = 0;
        for empty in ways_to_empty {
            let (batch, grown) = measure(|| queue.try_push_batch(0..BURST as u64));
            let (removed, shrunk) = measure(|| empty(&mut queue));
            assert_eq!((batch.admitted, removed), (BURST, BURST));
            assert!(grown.net_bytes >= 8 * BURST as i64);
            kept += grown.net_bytes + shrunk.net_bytes;
            assert!(
                kept <= 5000,
                "kept {kept} bytes, more than a block and a spare"
            );
        }
    }
}

#[test]
fn everything_is_freed_with_the_last_handle() {
    for subject in Subject::all() {
        let ((), usage) = measure(|| {
            let queue = subject.build(100);
            queue.store((0..99_u64).map(Box::new));
            let (producer, late) = (queue.producer(), queue.try_reserve_owned().unwrap());
            drop((queue, producer));
            late.fill(Box::new(99));
        });
        assert_eq!(usage.net_bytes, 0);
    }
}

#[test]
fn a_failed_allocation_is_an_error() {
    let (errors, usage) = measure(|| {
        with_mode(Mode::FailAbove(1 << 16), || {
            [
                MpscQueue::<u64>::try_new(100_000).err(),
                MpmcQueue::<u64>::try_new(100_000).err(),
            ]
        })
    });
    assert_eq!(usage.net_bytes, 0);
    for error in errors.map(Option::unwrap) {
        assert!(matches!(
            error,
            CapacityError::AllocationFailed {
                requested: 100_000,
                ..
            }
        ));
        assert_eq!(
            error.to_string(),
            "could not allocate a ring with a capacity of 100000"
        );
    }
}

#[test]
fn the_memory_of_a_wait_list_follows_its_waiters() {
    let queue = MpscQueue::new(1);
    permitq::WorkQueue::try_push(&queue, 0).unwrap();
    let producer = permitq::WorkQueue::producer(&queue);
    let sleep = |item| {
        let mut push = producer.push_async(item);
        assert!(futures::FutureExt::now_or_never(&mut push).is_none());
        push
    };
    let (_stays, usage) = measure(|| {
        let mut crowd = Vec::from_iter((0..100_000).map(sleep));
        crowd.swap_remove(50_000)
    });
    assert!(usage.net_bytes < 8192, "{usage:?}");
}

/// The counts straddle the length at which the list is tidied, and the room that it always keeps.
#[test]
fn steady_waiters_do_not_allocate() {
    for waiters in [1, 2, 8, 15, 16, 17, 40] {
        let (sender, mut queue) = permitq::channel(1);
        sender.try_push(0).unwrap();
        let sleep = || {
            let mut push = sender.push_async(1);
            assert!(futures::FutureExt::now_or_never(&mut push).is_none());
            push
        };
        let mut asleep = std::collections::VecDeque::from_iter((0..waiters).map(|_| sleep()));
        let mut rotate = |turns| {
            for _ in 0..turns {
                assert!(permitq::WorkQueue::try_take(&mut queue).is_some());
                let first = asleep.pop_front().unwrap();
                assert!(futures::FutureExt::now_or_never(first).is_some());
                asleep.push_back(sleep());
            }
        };
        rotate(200);
        assert_eq!(measure(|| rotate(1000)).1, NOTHING, "{waiters} waiters");
    }
}
