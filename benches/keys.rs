//! 1,000 keys on 4 exporters, with a tenth of the keys down. Then the cost of an item among idle keys.
//!
//! Each key gets an item every 100 ms. An export takes 0.2 ms, and one for a key that is down fails after 2 ms.

use std::io::{self, Write};
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use permitq::{Batch, BatchWorker, LinkedQueue, Tracked};

const KEYS: u32 = 1000;
const DELAY: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(1);
/// An unoptimised build's times mean nothing, so it only shows that the program works.
const TICKS: u32 = if cfg!(debug_assertions) { 100 } else { 8000 };

fn is_down(key: u32) -> bool {
    key % 10 == 3
}

fn a_tenth_down(out: &mut impl Write) -> io::Result<()> {
    let (sender, waits) = channel();
    let export = move |batch: &mut Batch<(u32, Instant)>| {
        if is_down(batch[0].0) {
            thread::sleep(Duration::from_millis(2));
            return Err(());
        }
        thread::sleep(Duration::from_micros(200));
        (batch.iter()).try_for_each(|(_, put)| sender.send(put.elapsed()).map_err(drop))
    };
    let worker = BatchWorker::builder(LinkedQueue::new(1))
        .max_delay(DELAY)
        .drop_timeout(2 * DELAY)
        .spawn_pool(4, move || export.clone())
        .expect("the settings are valid");
    let keys = worker.keyed(KEYS as usize, |_: &u32| LinkedQueue::new(8));

    let (start, mut refused) = (Instant::now(), [0, 0]);
    for tick in 0..TICKS {
        for key in (0..10).map(|offset| (10 * tick + offset) % KEYS) {
            let put = keys
                .producer(&key)
                .and_then(|it| it.try_put(|| (key, Instant::now())));
            refused[usize::from(is_down(key))] += u32::from(put.is_err());
        }
        thread::sleep((start + TICK * tick).saturating_duration_since(Instant::now()));
    }
    // The last items wait out their delay too.
    thread::sleep(DELAY);
    drop(worker);
    let mut waits = Vec::from_iter(waits.try_iter());
    waits.sort();
    let [median, p99, longest] = [50, 99, 100].map(|rank| waits[(waits.len() - 1) * rank / 100]);
    let [healthy, down] = refused;
    let exported = waits.len();
    writeln!(
        out,
        "healthy keys: {exported} exported, {healthy} refused; down: {down} refused"
    )?;
    writeln!(
        out,
        "wait, with a delay of {DELAY:?}: {median:.1?}, p99 {p99:.1?}, at most {longest:.1?}"
    )
}

fn among_idle_keys(out: &mut impl Write, idle: u32) -> io::Result<()> {
    let worker = BatchWorker::builder(LinkedQueue::new(1)).receipts();
    let worker = (worker.spawn(|_| Ok::<_, ()>(()))).expect("the settings are valid");
    let keys = worker.keyed(usize::MAX, |_: &u32| LinkedQueue::new(8));
    let producer = |key| keys.producer(&key).expect("there is no limit");
    let (_kept, start) = (Vec::from_iter((0..idle).map(producer)), Instant::now());
    for item in 0..TICKS {
        let (row, receipt) = Tracked::new(item);
        producer(item % 10 * (idle / 10))
            .try_put(|| row)
            .expect("the queue is empty");
        receipt.wait(Duration::MAX);
    }
    writeln!(
        out,
        "from a put to its receipt, among {idle} keys: {:.1?}",
        start.elapsed() / TICKS
    )
}

fn main() -> io::Result<()> {
    let out = &mut io::stdout();
    a_tenth_down(out)?;
    among_idle_keys(out, 10)?;
    among_idle_keys(out, if cfg!(debug_assertions) { 100 } else { 100_000 })
}
