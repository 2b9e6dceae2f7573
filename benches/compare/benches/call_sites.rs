//! Functions that hold one call each, for `scripts/call-site-size` to measure.

use std::hint::black_box;

use compare::item::{Item, Record};
use crossbeam_queue::ArrayQueue;
use permitq::{MpscQueue, Producer, WorkQueue};
use tokio::sync::mpsc::{Sender, channel};

// Each is compiled twice. With one caller, the compiler would also inline what a real program shares.
macro_rules! call_sites {
    ($($module:ident: $offset:literal),*) => {$(
        mod $module {
            use super::*;

            pub fn permitq_try_put(producer: &Producer<Record>, number: u64) -> bool {
                producer.try_put(|| Record::build(number + $offset)).is_ok()
            }

            pub fn array_queue_push(queue: &ArrayQueue<Record>, number: u64) -> bool {
                queue.push(Record::build(number + $offset)).is_ok()
            }

            pub fn tokio_try_send(sender: &Sender<Record>, number: u64) -> bool {
                sender.try_send(Record::build(number + $offset)).is_ok()
            }
        }
    )*};
}

call_sites!(measured: 0, other: 1);

/// Calls through opaque pointers, so that each function stays whole.
fn call_both<Q>(queue: &Q, sites: [fn(&Q, u64) -> bool; 2]) {
    assert!(black_box(sites).iter().all(|site| site(queue, 0)));
}

fn main() {
    let (queue, array, (sender, _receiver)) = (MpscQueue::new(2), ArrayQueue::new(2), channel(2));
    let producer = queue.producer();
    call_both(
        &producer,
        [measured::permitq_try_put, other::permitq_try_put],
    );
    call_both(
        &array,
        [measured::array_queue_push, other::array_queue_push],
    );
    call_both(&sender, [measured::tokio_try_send, other::tokio_try_send]);
}
