//! The hooks on librdkafka's mock cluster, with librdkafka's statistics as the oracle.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use rack_traffic::{Config, Error, Hook, Locality, Monitor, Racks, Split};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext, ThreadedProducer};
use rdkafka::statistics::Partition;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, ClientContext, Offset, Statistics, TopicPartitionList};

use crate::support::{PATIENCE, TOPIC, cluster, eventually, split, take_down};

const POLL: Duration = Duration::from_millis(10);
/// Brokers 1 to 4. The clients are in rack "a".
const RACKS: [&str; 4] = ["a", "b", "c", ""];

/// A context of a user's own, which also keeps the latest statistics.
struct Observed {
    hook: Hook,
    partitions: Mutex<BTreeMap<i32, Partition>>,
}

impl Observed {
    fn new(hook: Result<Hook, Error>) -> Self {
        Self {
            hook: hook.unwrap(),
            partitions: Mutex::default(),
        }
    }

    /// The broker that librdkafka talks to for each partition, and the messages and bytes so far.
    fn partitions(&self) -> Vec<(i32, u64, u64)> {
        let partitions = self.partitions.lock().unwrap();
        let real = partitions.range(0..).map(|(_, p)| p);
        real.map(|p| (p.broker, p.txmsgs + p.rxmsgs, p.txbytes + p.rxbytes))
            .collect()
    }
}

impl ClientContext for Observed {
    fn stats(&self, mut statistics: Statistics) {
        if let Some(topic) = statistics.topics.remove(TOPIC) {
            *self.partitions.lock().unwrap() = topic.partitions.into_iter().collect();
        }
    }
}

impl ConsumerContext for Observed {}

impl ProducerContext for Observed {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.hook.record(result.as_ref().unwrap());
    }
}

/// Sorts the bytes in librdkafka's statistics by the broker that its statistics name.
#[derive(Default)]
struct Oracle {
    messages: u64,
    bytes: [u64; RACKS.len()],
    expected: Split<u64>,
}

impl Oracle {
    /// Waits until `messages` more have moved, with each partition on its broker in `route`.
    fn settle(&mut self, context: &Observed, route: [i32; 4], messages: u64, poll: impl Fn()) {
        self.messages += messages;
        let partitions = eventually("the statistics", || {
            poll();
            let partitions = context.partitions();
            let moved: u64 = partitions.iter().map(|p| p.1).sum();
            let routed = partitions.iter().map(|p| p.0).eq(route);
            (routed && moved >= self.messages).then_some(partitions)
        });
        for ((broker, _, bytes), before) in partitions.into_iter().zip(&mut self.bytes) {
            *match broker {
                1 => &mut self.expected.in_rack,
                4 => &mut self.expected.unknown,
                _ => &mut self.expected.cross_rack,
            } += bytes - *before;
            *before = bytes;
        }
    }
}

fn start(config: &mut ClientConfig) -> (Monitor, Racks) {
    config.set("client.rack", "a");
    config.set("statistics.interval.ms", "20");
    let monitor = Monitor::start(&Config::default()).unwrap();
    (monitor, Racks::watch(config, PATIENCE).unwrap())
}

fn total(monitor: &Monitor) -> Split<u64> {
    monitor.snapshot().clients[0].traffic.total
}

/// Sends 40 messages. Sizes differ by partition, so that mixing two up changes the sums.
fn send_round<C: ProducerContext<DeliveryOpaque = ()>>(producer: &BaseProducer<C>) -> u64 {
    for n in 0..40 {
        let (partition, payload) = (n % 4, vec![b'x'; 100 << (n % 4)]);
        let mut record = BaseRecord::to(TOPIC).partition(partition);
        record.key = (n % 3 != 0).then_some("key");
        record.payload = (n % 5 != 0).then_some(&payload);
        producer.send(record).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    40
}

#[test]
fn produced_bytes_follow_the_leader() {
    let (cluster, mut config) = cluster(&RACKS);
    let (monitor, racks) = start(&mut config);
    let context = Observed::new(Hook::producer(monitor.registry(), &racks, &config));
    let producer: BaseProducer<_> = config.create_with_context(context).unwrap();
    let (context, poll) = (producer.context(), || producer.poll(POLL));

    let mut oracle = Oracle::default();
    oracle.settle(context, [1, 2, 3, 4], send_round(&producer), poll);
    assert_eq!(total(&monitor), oracle.expected);
    assert_eq!(oracle.expected, split(818, 4842, 6418));

    cluster.partition_leader(TOPIC, 0, Some(2)).unwrap();
    cluster.partition_leader(TOPIC, 3, Some(1)).unwrap();
    // The statistics count a retry twice, so let the producer hear of the change first.
    let client = producer.client();
    client.fetch_metadata(Some(TOPIC), PATIENCE).unwrap();
    oracle.settle(context, [2, 2, 3, 1], 0, poll);
    oracle.settle(context, [2, 2, 3, 1], send_round(&producer), poll);
    assert_eq!(total(&monitor), oracle.expected);
}

#[test]
fn consumed_bytes_follow_the_leader_and_then_the_follower() {
    let (cluster, mut config) = cluster(&RACKS);
    let producer: BaseProducer = config.create().unwrap();
    config.set("group.id", "g").set("fetch.wait.max.ms", "10");
    config.set("enable.auto.commit", "false");
    let (monitor, racks) = start(&mut config);
    let context = Observed::new(Hook::consumer(monitor.registry(), &racks, &config));
    let consumer: BaseConsumer<_> = config.create_with_context(context).unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(TOPIC, 0, 3);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();

    let context = consumer.context();
    let mut oracle = Oracle::default();
    let mut round_through = |route| {
        let poll = || assert!(!matches!(consumer.poll(POLL), Some(Ok(_))));
        oracle.settle(context, route, 0, poll);
        let sent = send_round(&producer);
        for _ in 0..sent {
            let message = eventually("a message", || consumer.poll(POLL)?.ok());
            context.hook.record(&message);
        }
        oracle.settle(context, route, sent, poll);
        assert_eq!(total(&monitor), oracle.expected);
    };

    round_through([1, 2, 3, 4]);
    cluster.partition_leader(TOPIC, 0, Some(3)).unwrap();
    cluster.partition_leader(TOPIC, 1, Some(1)).unwrap();
    round_through([3, 1, 3, 4]);
    cluster.partition_follower(TOPIC, 2, 1).unwrap();
    cluster.partition_follower(TOPIC, 3, 1).unwrap();
    round_through([3, 1, 1, 1]);
}

#[test]
fn a_delivery_counts_once_under_the_broker_that_took_it() {
    let (cluster, mut config) = cluster(&["a", "b"]);
    let (monitor, racks) = start(&mut config);
    let hook = Hook::producer(monitor.registry(), &racks, &config).unwrap();
    let producer: ThreadedProducer<_> = config.create_with_context(hook).unwrap();
    let send = |payload: &str| {
        let record = BaseRecord::<(), _>::to(TOPIC).partition(0);
        producer.send(record.payload(payload)).unwrap();
        producer.flush(PATIENCE).unwrap();
    };

    send("1");
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    send("never stored");
    // The producer does not know yet: it tries the old leader, then the new one.
    cluster.partition_leader(TOPIC, 0, Some(2)).unwrap();
    send("22");
    drop(producer);

    let client = monitor.snapshot().clients.remove(0);
    assert_eq!(client.traffic.total, split(1, 2, 0));
    assert_eq!(client.id.as_deref(), Some("rdkafka"));
    assert_eq!(client.topics[0].name.as_deref(), Some(TOPIC));
}

#[test]
fn racks_are_learnt_through_a_users_client_with_a_broker_down() {
    let (cluster, config) = cluster(&["a", "b", ""]);
    take_down(&cluster, 1);
    let producer: BaseProducer = config.create().unwrap();
    let racks = Racks::default();
    assert_eq!(racks.locality(Some("b"), 2), Locality::Unknown);

    racks.refresh(producer.client(), Duration::MAX).unwrap();
    assert_eq!(racks.locality(Some("b"), 2), Locality::InRack);
    assert_eq!(racks.rack_of(3), None);

    cluster.broker_rack(2, "moved").unwrap();
    racks.refresh(producer.client(), PATIENCE).unwrap();
    assert_eq!(racks.rack_of(2).as_deref(), Some("moved"));
}

#[test]
fn a_cluster_that_is_down_is_an_error_that_names_the_address() {
    let (cluster, config) = cluster(&["a"]);
    take_down(&cluster, 1);
    eventually("the connection to fail within the time-out", || {
        let error = Racks::watch(&config, Duration::from_millis(200)).unwrap_err();
        assert!(matches!(error, Error::Lookup(_)), "{error}");
        let names_it = error.to_string().contains(&cluster.bootstrap_servers());
        names_it.then_some(())
    });
}

#[test]
fn a_cluster_with_no_id_is_an_error_and_not_a_crash() {
    let (cluster, config) = cluster(&["a"]);
    // The cluster id came with version 2.
    let versions = cluster.apiversion(RDKafkaApiKey::Metadata, Some(0), Some(1));
    versions.unwrap();
    eventually("the lookup to get as far as the id", || {
        let error = Racks::watch(&config, Duration::from_secs(2)).unwrap_err();
        error.to_string().contains("no cluster id").then_some(())
    });
}

#[test]
fn an_error_for_the_whole_reply_is_not_a_crash() {
    let (cluster, config) = cluster(&["a"]);
    let producer: BaseProducer = config.create().unwrap();
    let racks = Racks::default();
    racks.refresh(producer.client(), PATIENCE).unwrap();

    // A lookup is two requests. Spare the first, which lists the brokers.
    let replies = [
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
        RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBOOTSTRAP_REQUIRED,
    ];
    cluster.request_errors(RDKafkaApiKey::Metadata, &replies);
    cluster.broker_rack(1, "moved").unwrap();
    eventually("a lookup", || {
        racks.refresh(producer.client(), PATIENCE).ok()
    });
    assert_eq!(racks.rack_of(1).as_deref(), Some("moved"));
}

#[test]
fn an_exactly_once_producers_settings_serve_for_lookups() {
    let (_cluster, mut config) = cluster(&["a"]);
    config
        .set("transactional.id", "shop")
        .set("enable.idempotence", "true")
        .set("enable.gapless.guarantee", "true");
    let racks = Racks::watch(&config, PATIENCE).unwrap();
    assert_eq!(racks.rack_of(1).as_deref(), Some("a"));
}

#[test]
fn a_producer_that_wants_no_acknowledgement_is_still_placed() {
    let (_cluster, mut config) = cluster(&RACKS);
    let (monitor, racks) = start(config.set("acks", "0"));
    let hook = Hook::producer(monitor.registry(), &racks, &config).unwrap();
    send_round(&config.create_with_context(hook).unwrap());
    assert_eq!(total(&monitor), split(818, 4842, 6418));
}

#[test]
fn a_producer_that_hides_its_deliveries_is_refused() {
    let monitor = Monitor::start(&Config::default()).unwrap();
    let mut config = ClientConfig::new();
    config.set("delivery.report.only.error", "1");
    let error = Hook::producer(monitor.registry(), &Racks::default(), &config).unwrap_err();
    assert!(matches!(error, Error::Setting(_)), "{error}");
}

#[test]
fn no_error_holds_a_settings_value() {
    let monitor = Monitor::start(&Config::default()).unwrap();
    let long = "S3cret".repeat(200);
    for (key, value) in [
        ("sasl.pasword", "S3cret"),
        ("security.protocol", "S3cret"),
        ("sasl.password", "S3cret\0"),
        ("sasl.mechanism", "two S3cret"),
        ("sasl.mechanism", &long),
    ] {
        let mut config = ClientConfig::new();
        config.set("security.protocol", "sasl_plaintext");
        config.set(key, value);
        let watched = Racks::watch(&config, PATIENCE).unwrap_err();
        let hooked = Hook::producer(monitor.registry(), &Racks::default(), &config);
        for error in hooked.err().into_iter().chain([watched]) {
            let shown = format!("{error} {error:?}");
            assert!(!shown.contains("S3cret"), "{shown}");
            // `NulError` would show the bytes as numbers.
            assert!(matches!(error, Error::Setting(_)) == value.contains('\0'));
        }
    }
}

#[test]
fn a_failed_connection_shows_no_settings_value() {
    let (_cluster, mut config) = cluster(&["a"]);
    config
        .set("security.protocol", "sasl_plaintext")
        .set("sasl.mechanism", "PLAIN")
        .set("sasl.username", "user")
        .set("sasl.password", "S3cret");
    // The mock has no SASL, and librdkafka's complaint begins with the protocol.
    let message = eventually("the cause", || {
        let error = Racks::watch(&config, Duration::from_millis(200)).unwrap_err();
        Some(error.to_string()).filter(|message| message.contains("://"))
    });
    assert!(message.contains("***://"), "{message}");
}
