use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rack_traffic::{
    Collector, Config, Counter, Flow, Ledger, Registry, Role, Snapshot, Split, pipeline,
};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Calls `attempt`, which must itself pause or do work, until it gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
    }
}

pub fn split(in_rack: u64, cross_rack: u64, unknown: u64) -> Split<u64> {
    Split {
        in_rack,
        cross_rack,
        unknown,
    }
}

/// A pipeline that is driven by hand, on a clock that is set by hand.
pub struct Rig {
    pub registry: Registry,
    pub collector: Collector,
    pub ledger: Ledger,
    millis: Arc<AtomicU64>,
}

impl Rig {
    pub fn new(config: Config) -> Self {
        let millis = Arc::new(AtomicU64::new(0));
        let clock = Arc::clone(&millis);
        let config = config.clock(move || Duration::from_millis(clock.load(Relaxed)));
        let (registry, collector, ledger) = pipeline(&config).unwrap();
        Self {
            registry,
            collector,
            ledger,
            millis,
        }
    }

    pub fn set_clock(&self, millis: u64) {
        self.millis.store(millis, Relaxed);
    }

    /// Books everything recorded so far as an event at `millis`, and reads the figures then.
    pub fn at(&mut self, millis: u64) -> Snapshot {
        self.set_clock(millis);
        self.ledger.drain();
        while self.collector.collect().deferred > 0 && self.ledger.drain() > 0 {}
        self.ledger.snapshot()
    }
}

/// Counters for `count` topics of one consumer, whose names sort in the same order.
pub fn topics(registry: &Registry, count: usize) -> Vec<Counter> {
    let client = registry.client(Role::Consumer, "app", Some("a")).unwrap();
    (0..count)
        .map(|n| client.topic(&format!("{n:04}")))
        .collect()
}

pub fn topic_totals(snapshot: &Snapshot) -> Vec<Split<u64>> {
    let topics = snapshot.clients.iter().flat_map(|client| &client.topics);
    topics.map(|topic| topic.traffic.total).collect()
}

/// What must hold in every snapshot.
pub fn assert_consistent(snapshot: &Snapshot) {
    let check_rate = |rate: Split<f64>| {
        assert!(rate.full().is_finite(), "{rate:?}");
        assert!((0.0..=rate.full()).contains(&rate.in_rack), "{rate:?}");
    };
    for client in &snapshot.clients {
        let topics = client.topics.iter().map(|topic| topic.traffic);
        let sum = (topics.clone().map(|t| t.total.full())).fold(0, u64::saturating_add);
        assert_eq!(sum, client.traffic.total.full());
        for traffic in topics.chain([client.traffic]) {
            assert!(traffic.total.in_rack <= traffic.total.full());
            check_rate(traffic.rate);
        }
    }
    for broker in &snapshot.brokers {
        for (whole, part) in [
            (Flow::ReplicationOut, Flow::ReassignmentOut),
            (Flow::ReplicationIn, Flow::ReassignmentIn),
        ] {
            let (whole, part) = (broker.meter(whole), broker.meter(part));
            assert!(part.count.in_rack <= whole.count.in_rack);
            for meter in [whole, part] {
                assert!(meter.count.in_rack <= meter.count.full());
                check_rate(meter.mean_rate);
                check_rate(meter.one_minute_rate);
                check_rate(meter.five_minute_rate);
                check_rate(meter.fifteen_minute_rate);
            }
        }
    }
}

pub const TOPIC: &str = "orders";

/// A mock cluster with a broker in each of `racks`, where "" is no rack. Broker `n + 1` leads
/// partition `n` of [`TOPIC`], and every broker holds every partition.
pub fn cluster(racks: &[&str]) -> (MockCluster<'static, DefaultProducerContext>, ClientConfig) {
    let brokers = racks.len() as i32;
    let cluster = MockCluster::new(brokers).unwrap();
    cluster.create_topic(TOPIC, brokers, brokers).unwrap();
    for (id, rack) in (1..).zip(racks) {
        if !rack.is_empty() {
            cluster.broker_rack(id, rack).unwrap();
        }
        cluster.partition_leader(TOPIC, id - 1, Some(id)).unwrap();
    }
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap_servers());
    (cluster, config)
}

/// A mock broker goes down by closing its socket and binding the port again, and aborts the process if
/// it cannot. A child that is starting has a copy of every socket, so the two must not overlap.
static SOCKETS: Mutex<()> = Mutex::new(());

pub fn take_down(cluster: &MockCluster<'_, DefaultProducerContext>, broker: i32) {
    let _sockets = SOCKETS.lock();
    cluster.broker_down(broker).unwrap();
}

pub fn start(command: &mut Command) -> Child {
    let _sockets = SOCKETS.lock();
    let (mut ours, inherited) = UnixStream::pair().unwrap();
    let child = command.spawn().unwrap();
    // `spawn` can return before the child has closed its copies. This read ends when it has.
    drop(inherited);
    ours.read_to_end(&mut Vec::new()).unwrap();
    child
}
