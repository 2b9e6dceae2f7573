//! Wire bytes: from made-up statistics, and from real clients on the mock cluster.

use std::future::{Pending, pending};
use std::thread;
use std::time::Duration;

use rack_traffic::{Config, Hook, Monitor, Racks, Role, Snapshot, Split};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureProducer, FutureRecord, Producer};
use rdkafka::statistics::Broker;
use rdkafka::util::AsyncRuntime;
use rdkafka::{ClientContext, Statistics};
use serde_json::Value;

use crate::support::{PATIENCE, Rig, TOPIC, cluster, eventually, split};

/// One client's report, with each connection's broker id, address, bytes sent and bytes received.
fn report(client: &str, connections: &[(i32, &str, u64, u64)]) -> Statistics {
    let brokers = connections
        .iter()
        .map(|&(nodeid, address, txbytes, rxbytes)| {
            let name = format!("{address}/{nodeid}");
            let broker = Broker {
                name: name.clone(),
                nodeid,
                nodename: address.to_owned(),
                txbytes,
                rxbytes,
                ..Broker::default()
            };
            (name, broker)
        });
    Statistics {
        name: client.to_owned(),
        brokers: brokers.collect(),
        ..Statistics::default()
    }
}

/// A hook in rack "a", as broker 1 is. Broker 2 is in rack "b".
fn hooked(role: Role) -> (Rig, Hook) {
    let (_cluster, config) = cluster(&["a", "b"]);
    let racks = Racks::default();
    let producer: BaseProducer = config.create().unwrap();
    racks.refresh(producer.client(), PATIENCE).unwrap();
    // Wire series need no place beyond their client's own.
    let rig = Rig::new(Config::default().max_series(1));
    let client = rig.registry.client(role, "app", Some("a")).unwrap();
    (rig, Hook::new(client, &racks))
}

fn totals(snapshot: &Snapshot) -> Option<[Split<u64>; 2]> {
    let wire = snapshot.clients[0].wire?;
    Some([wire.sent.total, wire.received.total])
}

#[test]
fn each_byte_counts_once_whatever_becomes_of_its_connection() {
    let (mut rig, hook) = hooked(Role::Consumer);
    assert_eq!(totals(&rig.at(0)), None);
    let mut sent_after = |client, connections: &[_]| {
        hook.clone().stats(report(client, connections));
        totals(&rig.at(0)).unwrap()[0]
    };
    let start = [(1, "one", 10, 5), (2, "two", 20, 5), (-1, "seed", 3, 5)];
    assert_eq!(sent_after("first", &start), split(10, 20, 3));
    assert_eq!(sent_after("first", &start), split(10, 20, 3));
    // Broker 1 has a new address, and the coordinator is at broker 2's.
    let moved = [(1, "new", 11, 5), (2, "two", 20, 5), (-1, "two", 7, 5)];
    assert_eq!(sent_after("first", &moved), split(11, 27, 3));
    // Another client with the same hook.
    assert_eq!(
        sent_after("second", &[(1, "new", 100, 5)]),
        split(111, 27, 3)
    );
    // Broker 1 starts again from zero between two reports, and broker 2 after missing one.
    assert_eq!(sent_after("first", &[(1, "new", 4, 5)]), split(115, 27, 3));
    let back = [(1, "new", 4, 5), (2, "two", 30, 5)];
    assert_eq!(sent_after("first", &back), split(115, 57, 3));
}

#[test]
fn every_format_shows_wire_bytes_beside_the_messages() {
    for (role, name) in [(Role::Producer, "producer"), (Role::Consumer, "consumer")] {
        let (mut rig, hook) = hooked(role);
        hook.stats(report(
            "client",
            &[(1, "one", 30, 600), (2, "two", 90, 900)],
        ));
        let snapshot = rig.at(0);
        assert_eq!(
            snapshot.warnings(),
            [""; 0],
            "a few bytes say nothing about messages"
        );

        let table = snapshot.to_table();
        let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains(&format!("{name} app a sent 120 30 90 0 25.0%")),
            "{table}"
        );
        assert!(
            words.contains("app a received 1,500 600 900 0 40.0%"),
            "{table}"
        );

        let document: Value = serde_json::from_str(&snapshot.to_json()).unwrap();
        let mbean = document["mbeans"].as_array().unwrap().last().unwrap();
        assert_eq!(
            mbean["name"],
            format!("kafka.{name}:type={name}-metrics,client-id=app")
        );
        assert_eq!(mbean["attributes"]["outgoing-byte-cross-rack-total"], 90);
        assert_eq!(mbean["attributes"]["incoming-byte-rate"], 50.0);

        let line =
            format!(r#"kafka_{name}_incoming_byte_in_rack_total{{client_id="app",rack="a"}} 600"#);
        assert!(snapshot.to_prometheus().lines().any(|l| l == line));
    }
}

/// `FutureProducer` asks for a runtime, which `send_result` and `flush` never use.
struct NoRuntime;

impl AsyncRuntime for NoRuntime {
    type Delay = Pending<()>;

    fn spawn<T>(_: T) {
        unreachable!("nothing here spawns");
    }

    fn delay_for(_: Duration) -> Self::Delay {
        pending()
    }
}

#[test]
fn a_future_producers_bytes_are_counted_as_they_were_compressed() {
    const MESSAGE: usize = 100_000;
    // Beyond the messages there are headers and metadata, which come to a few hundred bytes.
    for (codec, each) in [("none", 100_000..105_000), ("lz4", 300..5000)] {
        let (_cluster, mut config) = cluster(&["a", "b", ""]);
        config
            .set("client.rack", "a")
            .set("compression.type", codec)
            .set("statistics.interval.ms", "20");
        let monitor = Monitor::start(&Config::default()).unwrap();
        let racks = Racks::watch(&config, PATIENCE).unwrap();
        let hook = Hook::producer(monitor.registry(), &racks, &config).unwrap();
        let producer: FutureProducer<_, NoRuntime> = config.create_with_context(hook).unwrap();
        for partition in [0, 1, 1, 1, 1, 2, 2] {
            let record = FutureRecord::<(), _>::to(TOPIC).partition(partition);
            drop(
                producer
                    .send_result(record.payload(&[b'x'; MESSAGE]))
                    .unwrap(),
            );
        }
        producer.flush(PATIENCE).unwrap();

        let (snapshot, per_message) = eventually("the statistics", || {
            thread::sleep(Duration::from_millis(10));
            let snapshot = monitor.snapshot();
            let [sent, _] = totals(&snapshot)?;
            let per_message = [sent.in_rack, sent.cross_rack / 4, sent.unknown / 2];
            let all_came = per_message.iter().all(|&bytes| bytes >= each.start);
            all_came.then_some((snapshot, per_message))
        });
        assert!(
            per_message.iter().all(|bytes| each.contains(bytes)),
            "{per_message:?}"
        );
        let warned = snapshot
            .warnings()
            .concat()
            .contains("sends 57% of its bytes across racks");
        assert_eq!(warned, codec == "none", "{}", snapshot.to_table());
    }
}

/// Five producers that send 1.2 MB each, and go with or without a last reading.
fn short_producers(interval_ms: &str, patience: Option<Duration>) -> Snapshot {
    let (_cluster, mut config) = cluster(&["a"]);
    config
        .set("client.rack", "a")
        .set("statistics.interval.ms", interval_ms);
    let monitor = Monitor::start(&Config::default()).unwrap();
    let racks = Racks::watch(&config, PATIENCE).unwrap();
    for _ in 0..5 {
        let hook = Hook::producer(monitor.registry(), &racks, &config).unwrap();
        let producer: BaseProducer<_> = config.create_with_context(hook).unwrap();
        // Reports from before the messages are left waiting, and must not pass for the last.
        thread::sleep(Duration::from_millis(120));
        let send = || {
            let record = BaseRecord::<(), _>::to(TOPIC).payload(&[b'x'; 100_000]);
            assert!(producer.send(record).is_ok());
        };
        (0..12).for_each(|_| send());
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::ZERO);
        }
        assert!(!monitor.snapshot().clients[0].wire.unwrap().is_complete());
        if let Some(patience) = patience {
            let poll = || producer.poll(Duration::ZERO);
            let is_read = producer
                .context()
                .last_reading(producer.client(), patience, poll);
            assert_eq!(is_read, patience == PATIENCE);
        }
    }
    monitor.snapshot()
}

#[test]
fn a_last_reading_completes_a_short_producers_bytes() {
    let snapshot = short_producers("100", Some(PATIENCE));
    let wire = snapshot.clients[0].wire.unwrap();
    assert!(wire.is_complete() && !snapshot.to_table().contains("incomplete"));
    assert!(
        (6_000_000..6_050_000).contains(&wire.sent.total.full()),
        "{wire:?}"
    );
}

#[test]
fn every_format_says_when_a_last_reading_was_missed() {
    for patience in [None, Some(Duration::from_millis(10))] {
        let snapshot = short_producers("600000", patience);
        let wire = snapshot.clients[0].wire.unwrap();
        assert_eq!((wire.pending_readings, wire.missed_readings), (0, 5));
        assert!(snapshot.warnings()[0].contains("no last reading from 5"));
        assert!(snapshot.to_table().contains("incomplete: producer rdkafka"));
        let document: Value = serde_json::from_str(&snapshot.to_json()).unwrap();
        assert_eq!(document["incomplete_wire"][0]["missed_readings"], 5);
        assert!(
            snapshot
                .to_prometheus()
                .contains(r#"client_id="rdkafka",reading="missed"} 5"#)
        );
    }
}

#[test]
fn a_report_that_waited_in_the_queue_is_not_a_last_reading() {
    let (_cluster, mut config) = cluster(&["a"]);
    config.set("statistics.interval.ms", "20");
    let monitor = Monitor::start(&Config::default()).unwrap();
    let hook = Hook::producer(monitor.registry(), &Racks::default(), &config).unwrap();
    let producer: BaseProducer<_> = config.create_with_context(hook.clone()).unwrap();
    let send = || {
        let record = BaseRecord::<(), _>::to(TOPIC).payload(&[b'x'; 100_000]);
        assert!(producer.send(record).is_ok());
    };
    thread::sleep(Duration::from_millis(200));
    send();
    // Unlike a flush, this leaves the reports where they are.
    eventually("the message", || {
        let (_, end) = producer
            .client()
            .fetch_watermarks(TOPIC, 0, PATIENCE)
            .ok()?;
        (end == 1).then_some(())
    });
    assert!(hook.last_reading(producer.client(), PATIENCE, || {
        producer.poll(Duration::ZERO)
    }));
    let wire = || monitor.snapshot().clients[0].wire.unwrap();
    assert!(wire().sent.total.full() > 100_000);

    send();
    producer.flush(PATIENCE).unwrap();
    assert!(
        !wire().is_complete(),
        "a later message calls for another reading"
    );
}
