//! Joins the counters, the queue and the ledger, with a thread or without.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use permitq::{BatchWorker, MpscQueue, WorkQueue, WorkerBuildError};

use crate::collector::{Counters, Delta};
use crate::ledger::Accounts;
use crate::{Collector, Config, Error, Ledger, Registry, Snapshot};

const CLOCK_PANICKED: &str = "the monitor's clock has panicked";

/// Makes the three stages, for a program that drives them itself. [`Monitor`] does it on a thread.
///
/// ```
/// use rack_traffic::{Config, Locality, Role, pipeline};
///
/// let (registry, mut collector, mut ledger) = pipeline(&Config::default())?;
/// let orders = registry.client(Role::Producer, "shop", Some("a"))?.topic("orders");
/// orders.add(Locality::InRack, 300);
/// orders.add(Locality::CrossRack, 100);
///
/// collector.collect();
/// assert_eq!(ledger.snapshot().clients[0].traffic.total.in_rack_share(), Some(0.75));
/// # Ok::<(), rack_traffic::Error>(())
/// ```
///
/// # Errors
///
/// If a setting is out of range.
pub fn pipeline(config: &Config) -> Result<(Registry, Collector, Ledger), Error> {
    config.check()?;
    let queue = MpscQueue::try_new(config.queue_capacity)?;
    let registry = Registry::new(config);
    let collector = Collector::new(registry.clone(), queue.producer());
    let ledger = Ledger::new(registry.clone(), queue, config.sampling);
    Ok((registry, collector, ledger))
}

/// Collects and books on a thread of its own, until it is dropped.
#[derive(Debug)]
pub struct Monitor {
    registry: Registry,
    accounts: Arc<Mutex<Accounts>>,
    worker: BatchWorker<Delta>,
}

impl Monitor {
    /// Starts collecting.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or a thread cannot be started.
    pub fn start(config: &Config) -> Result<Self, Error> {
        config.check()?;
        let registry = Registry::new(config);
        let accounts = Arc::new(Mutex::new(Accounts::new(registry.clone(), config.sampling)));
        let (listed, booked) = (registry.clone(), Arc::clone(&accounts));
        let every_series = move || {
            let (count, now) = (listed.series_count(), listed.clock().now_millis());
            (0..count).map(move |series| (series, now))
        };
        let mut counters = Counters::new(registry.clone());
        let worker = BatchWorker::builder(MpscQueue::try_new(config.queue_capacity)?)
            .thread_name("rack-monitor")
            .collect_every(
                config.collect_interval,
                every_series,
                move |(series, now)| counters.take(series, now),
            )
            .spawn(move |deltas| {
                let mut accounts = booked.lock().expect(CLOCK_PANICKED);
                deltas.iter().for_each(|delta| accounts.book(delta));
                Ok::<_, Infallible>(())
            })
            .map_err(|error| match error {
                WorkerBuildError::Spawn(cause) => Error::Thread(cause),
                _ => unreachable!("the settings are checked: {error}"),
            })?;
        Ok(Self {
            registry,
            accounts,
            worker,
        })
    }

    /// Where clients and brokers get their counters.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Reads every figure, including all the bytes recorded before this call.
    ///
    /// # Panics
    ///
    /// If a clock given to [`Config::clock`] has panicked.
    pub fn snapshot(&self) -> Snapshot {
        let before = self.registry.readings();
        self.worker.flush(Duration::MAX).expect(CLOCK_PANICKED);
        self.accounts
            .lock()
            .expect(CLOCK_PANICKED)
            .snapshot(&before)
    }
}
