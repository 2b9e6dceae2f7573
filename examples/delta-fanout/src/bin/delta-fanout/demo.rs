//! The workload: a table of random prices, four subscribers and bursts of snapshot requests.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use delta_fanout::{
    ALL_KEYS, Change, Config, Key, Keys, Publisher, Recorder, Refresh, Report, SnapshotRow,
    Subscription, Table, fetch_snapshot,
};
use fastrand::Rng;

const ROWS: Key = 10_000;
const CHANGES_PER_TICK: usize = 20;
const TICK: Duration = Duration::from_millis(1);
const BURST_EVERY: Duration = Duration::from_secs(1);
const REQUESTS_PER_BURST: usize = 3;

pub const SOURCE_ID: &str = "source";

/// One table's statistics for the interval that ended at `time`.
pub struct Interval {
    pub table_id: &'static str,
    pub time: SystemTime,
    pub report: Report,
}

#[derive(Default)]
pub struct Logs {
    pub publisher: Vec<Interval>,
    pub receiver: Vec<Interval>,
    pub snapshots: Vec<SnapshotRow>,
    pub verdict: String,
}

#[derive(Default)]
struct Receivers {
    subscribers: Vec<(&'static str, Keys, Subscription)>,
    one_off: Recorder,
}

/// Ticks for `duration`, or until `interrupted`. Fails unless every receiver ends equal to the source.
pub fn run(
    duration: Duration,
    report_every: Duration,
    interrupted: &AtomicBool,
) -> Result<Logs, Box<dyn Error>> {
    let mut rng = Rng::with_seed(1);
    let mut change =
        |key: Key| -> Change { (key, (rng.u8(..10) > 0).then(|| rng.i64(1..100_000))) };
    let mut keys = Rng::with_seed(2);
    let publisher = Publisher::start(Config::default())?;
    let address = publisher.address();
    publisher.tick(&Vec::from_iter((0..ROWS).map(&mut change)));

    let mut joining = vec![
        (Duration::ZERO, "whole-1", ALL_KEYS),
        (Duration::ZERO, "whole-2", ALL_KEYS),
        (Duration::ZERO, "first-tenth", 0..=ROWS / 10 - 1),
        (duration / 2, "late", ALL_KEYS),
    ];
    let (mut receivers, mut logs) = (Receivers::default(), Logs::default());
    let (mut next_burst, mut next_report) = (BURST_EVERY / 2, report_every);
    let (started, mut now) = (Instant::now(), Duration::ZERO);
    while now < duration && !interrupted.load(Relaxed) {
        now = started.elapsed();
        while joining.first().is_some_and(|&(at, ..)| at <= now) {
            let (_, id, keys) = joining.remove(0);
            let mut subscription = Subscription::open(address, keys.clone())?;
            // Waits for the snapshot, so that the run cannot end before the publisher has heard.
            subscription.refresh(Duration::MAX)?;
            receivers.subscribers.push((id, keys, subscription));
        }
        publisher.tick(&[(); CHANGES_PER_TICK].map(|()| change(keys.u64(..ROWS))));
        for (.., subscription) in &mut receivers.subscribers {
            subscription.refresh(Duration::ZERO)?;
        }
        if now >= next_burst {
            receivers.burst(address, &publisher.table())?;
            next_burst += BURST_EVERY;
        }
        if (next_report..duration).contains(&now) {
            let report = publisher.report();
            logs.add(report.updates, report.snapshots, &receivers);
            next_report += report_every;
        }
        thread::sleep(TICK);
    }

    let source = publisher.table();
    // Closing waits for the subscribers to read, so it needs a thread of its own.
    let closing = thread::spawn(|| publisher.close());
    for (id, keys, subscription) in &mut receivers.subscribers {
        while subscription.refresh(Duration::MAX)? != Refresh::Ended {}
        check(id, subscription.table(), &source, keys)?;
    }
    let last = closing.join().expect("closing does not panic");
    logs.add(last.updates, last.snapshots, &receivers);
    logs.verdict = format!(
        "Every receiver equals the source after {} ticks. Deferred ticks: {}. Broken connections: \
         {}. Unlogged snapshots: {}.",
        source.cycle, last.deferred_ticks, last.broken_connections, last.unlogged_snapshots
    );
    Ok(logs)
}

impl Receivers {
    /// Asks for several snapshots at once, so that they queue up.
    fn burst(&self, address: SocketAddr, source: &Table) -> Result<(), Box<dyn Error>> {
        let one_off = &self.one_off;
        thread::scope(|scope| {
            let fetch = |()| scope.spawn(|| fetch_snapshot(address, ALL_KEYS, one_off));
            [(); REQUESTS_PER_BURST]
                .map(fetch)
                .into_iter()
                .try_for_each(|request| {
                    let copy = request.join().expect("fetching does not panic")?;
                    check("one-off", &copy, source, &ALL_KEYS)
                })
        })
    }
}

impl Logs {
    fn add(&mut self, updates: Report, snapshots: Vec<SnapshotRow>, receivers: &Receivers) {
        let time = SystemTime::now();
        let interval = |table_id: &'static str, report: Report| Interval {
            table_id,
            time,
            report,
        };
        self.publisher.push(interval(SOURCE_ID, updates));
        for (id, _, subscription) in &receivers.subscribers {
            self.receiver.push(interval(id, subscription.report()));
        }
        self.receiver
            .push(interval("one-off", receivers.one_off.report()));
        self.snapshots.extend(snapshots);
    }
}

fn check(id: &str, copy: &Table, source: &Table, keys: &Keys) -> Result<(), Box<dyn Error>> {
    if copy.cycle != source.cycle || copy.rows.iter().ne(source.rows.range(keys.clone())) {
        return Err(format!("receiver {id} differs from the source").into());
    }
    Ok(())
}
