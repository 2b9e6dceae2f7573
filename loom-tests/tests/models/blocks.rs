//! The linked queue's blocks, which have two slots here. Loom fails a write to a slot, or the freeing of
//! its block, that is not ordered after the last access to it.

use crate::fixture::{Fixture, push};
use crate::item::item;
use crate::queue::Backing::Linked;
use crate::queue::Queue;
use crate::support::explore;

#[test]
fn two_producers_race_to_link_a_block() {
    // It is the first block, and then the second.
    for stored in [&[][..], &[7, 8]] {
        explore(3, &[vec![1, 2], vec![2, 1]], move |order| {
            let queue = Fixture::new(Linked, 4, stored);
            let [one, two] =
                [1, 2].map(|number| queue.producing(move |p| push(p, number).unwrap()));
            order.race(one, two);
            queue.rest().split_off(stored.len())
        });
    }
}

#[test]
fn a_batch_that_spans_two_blocks_races_a_push() {
    explore(
        3,
        &[vec![7, 1, 2, 3], vec![7, 1, 3, 2], vec![7, 3, 1, 2]],
        |order| {
            let queue = Fixture::new(Linked, 4, &[7]);
            order.race(
                queue.producing(|p| assert_eq!(p.try_push_batch([1, 2].map(item)).admitted, 2)),
                queue.producing(|p| push(p, 3).unwrap()),
            );
            queue.rest()
        },
    );
}

#[test]
fn a_consumer_follows_a_producer_into_the_next_block() {
    explore(3, &[vec![1], vec![1, 2], vec![1, 2, 3]], |order| {
        let queue = Fixture::new(Linked, 4, &[1]);
        let push_two = queue.producing(|p| (2..=3).for_each(|number| push(p, number).unwrap()));
        let (taken, ()) = order.race(queue.consuming(|q| q.drain_run(3)), push_two);
        assert_eq!([taken.clone(), queue.rest()].concat(), [1, 2, 3]);
        taken
    });
}

/// One consumer can stop anywhere in its take, while the other leaves the block behind and has it used again.
#[test]
fn a_block_outlives_a_slow_reader() {
    explore(2, &[Some(1), Some(3), Some(4)], |order| {
        let queue = Fixture::new(Linked, 8, &[1, 2, 3, 4]);
        let overtake = queue.consuming(|q| {
            let taken = q.drain_run(3);
            push(&q.producer(), 5).unwrap();
            taken
        });
        let slow = queue.also_consuming(Queue::try_take);
        let (slow, mut taken) = order.race(slow, overtake);
        taken.extend(slow);
        taken.sort();
        assert_eq!((taken, queue.rest()), (vec![1, 2, 3, 4], vec![5]));
        slow
    });
}

/// One producer can stop anywhere in its store, while the other thread fills the next block and drains.
#[test]
fn a_block_outlives_a_slow_writer() {
    explore(2, &[0, 1, 2, 3], |order| {
        let queue = Fixture::new(Linked, 8, &[]);
        let overtake = queue.consuming(|q| {
            (2..=3).for_each(|number| push(&q.producer(), number).unwrap());
            let taken = q.drain();
            push(&q.producer(), 4).unwrap();
            taken
        });
        let ((), taken) = order.race(queue.producing(|p| push(p, 1).unwrap()), overtake);
        let all = [taken, queue.rest()].concat();
        all.iter().position(|&number| number == 1).unwrap()
    });
}

/// The store that links a block is swept away, or refused, and its block is freed either way.
#[test]
fn close_and_clear_races_the_linking_of_a_block() {
    explore(3, &[2, 3], |order| {
        let queue = Fixture::new(Linked, 4, &[1, 2]);
        let place = queue.producer.try_reserve_owned().unwrap();
        let clear = queue.consuming(|q| (q.close_and_clear(), q.try_take()));
        let ((cleared, late), ()) = order.race(clear, || place.fill(item(3)));
        assert_eq!(late, None);
        queue.assert_rest(&[]);
        cleared
    });
}
