//! Runs one workload once, for callgrind to count: `counts ROW ours|peer ITEMS`. With no argument, it lists the
//! rows, each with its peer.

use std::hint::black_box;
use std::process::ExitCode;

use crossbeam_queue::SegQueue;
use permitq::{LinkedQueue, WorkQueue};
use tokio::sync::mpsc;

type Workload = fn(u64);

const ROWS: &[(&str, Workload, &str, Workload)] = &[
    (
        "Async, 1 producer, capacity 1",
        ours::<1, 1, 1>,
        "tokio",
        tokios::<1, 1, 1>,
    ),
    (
        "Async, 4 producers, capacity 16",
        ours::<4, 16, 1>,
        "tokio",
        tokios::<4, 16, 1>,
    ),
    (
        "Async, 8 producers, capacity 100",
        ours::<8, 100, 1>,
        "tokio",
        tokios::<8, 100, 1>,
    ),
    (
        "Async, 4 producers, 256 bytes, capacity 1024",
        ours::<4, 1024, 32>,
        "tokio",
        tokios::<4, 1024, 32>,
    ),
    (
        "Making and dropping `channel(16)`",
        our_channels,
        "tokio",
        tokios_channels,
    ),
    (
        "Linked push and take, unbounded",
        linked,
        "SegQueue",
        seg_queue,
    ),
];

/// Tasks on tokio's one-thread runtime send items of `WORDS` words to one more, which adds up the first of each.
macro_rules! hand_off {
    ($name:ident, $channel:path, $send:ident, $receive:ident) => {
        fn $name<const PRODUCERS: u64, const CAPACITY: usize, const WORDS: usize>(items: u64) {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap();
            let ((sender, mut receiver), each) = ($channel(CAPACITY), items / PRODUCERS);
            for sender in std::iter::repeat_n(sender, PRODUCERS as usize) {
                runtime.spawn(async move {
                    for number in 0..each {
                        assert!(sender.$send([number; WORDS]).await.is_ok());
                    }
                });
            }
            let consumer = runtime.spawn(async move {
                let mut sum = 0;
                while let Some(item) = receiver.$receive().await {
                    sum += black_box::<&[u64; WORDS]>(&item)[0];
                }
                sum
            });
            assert_eq!(
                runtime.block_on(consumer).unwrap(),
                PRODUCERS * sum_below(each)
            );
        }
    };
}

hand_off!(ours, permitq::channel, push_async, take_async);
hand_off!(tokios, mpsc::channel, send, recv);

fn our_channels(items: u64) {
    (0..items).for_each(|_| drop(black_box(permitq::channel::<u64>(16))));
}

fn tokios_channels(items: u64) {
    (0..items).for_each(|_| drop(black_box(mpsc::channel::<u64>(16))));
}

fn linked(items: u64) {
    let mut queue = LinkedQueue::unbounded();
    let (producer, queue) = black_box((queue.producer(), &mut queue));
    let pass = |number| {
        producer
            .try_push(number)
            .ok()
            .and_then(|()| queue.try_take())
    };
    assert_eq!((0..items).filter_map(pass).sum::<u64>(), sum_below(items));
}

fn seg_queue(items: u64) {
    let queue = SegQueue::new();
    let queue = black_box(&queue);
    let pass = |number| {
        queue.push(number);
        queue.pop()
    };
    assert_eq!((0..items).filter_map(pass).sum::<u64>(), sum_below(items));
}

fn sum_below(end: u64) -> u64 {
    (0..end).sum()
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [name, side, items] = &arguments[..] else {
        ROWS.iter()
            .for_each(|(name, _, peer, _)| println!("{name}|{peer}"));
        return ExitCode::from(u8::from(!arguments.is_empty()));
    };
    match (
        ROWS.iter().find(|row| row.0 == name),
        side.as_str(),
        items.parse(),
    ) {
        (Some(row), "ours", Ok(items)) => row.1(items),
        (Some(row), "peer", Ok(items)) => row.3(items),
        _ => {
            eprintln!("usage: counts [ROW ours|peer ITEMS]");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
