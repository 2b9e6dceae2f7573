//! Names, formats and warnings.

use std::collections::BTreeSet;
use std::fs;

use rack_traffic::Locality::{CrossRack, InRack, Unknown};
use rack_traffic::{Config, Counter, Flow, Role, Snapshot, Source};
use serde_json::Value;

use crate::support::Rig;

const AWKWARD: &str = "a\"} 1\nup{b=\\\r\t\0\u{1b}[2J,type=*\u{202e}\u{2028}日本";

/// Each series has `10 * n` bytes in its rack, `2 * n` across and `n` unknown, for its own `n`.
fn example() -> Snapshot {
    let mut rig = Rig::new(Config::default());
    let add = |counter: &Counter, n| {
        counter.add(InRack, 10 * n);
        counter.add(CrossRack, 2 * n);
        counter.add(Unknown, n);
    };
    let client = |role, id| rig.registry.client(role, id, Some("a")).unwrap();
    add(&client(Role::Producer, "p").topic("t"), 3);
    add(&client(Role::Consumer, "c").topic("t"), 6);
    add(&client(Role::Consumer, "c").topic("u"), 300);
    let broker = rig.registry.broker(7, Some("a"), Source::Derived).unwrap();
    add(broker.counter(Flow::ReplicationOut), 1);
    add(broker.counter(Flow::ReplicationIn), 2);
    add(broker.counter(Flow::ReassignmentOut), 4);
    add(broker.counter(Flow::ReassignmentIn), 8);
    rig.at(0);
    rig.at(30_000)
}

/// Names that look like syntax, like nothing, and like the overflow series, which are in use too.
fn awkward() -> Snapshot {
    let mut rig = Rig::new(Config::default().max_series(15));
    let registry = &rig.registry;
    registry.broker(1, Some(AWKWARD), Source::Measured).unwrap();
    for id in [AWKWARD, "", "(other)", "beyond the cap"] {
        let client = registry.client(Role::Consumer, id, Some(AWKWARD)).unwrap();
        for topic in [AWKWARD, "", "(other)", "orders"] {
            client.add(topic, CrossRack, 1);
        }
    }
    registry.broker(2, None, Source::Measured).unwrap();
    rig.at(0)
}

fn mbeans(snapshot: &Snapshot) -> Vec<Value> {
    let document: Value = serde_json::from_str(&snapshot.to_json()).unwrap();
    document["mbeans"].as_array().unwrap().clone()
}

#[test]
fn each_in_rack_metric_stands_beside_its_counterpart() {
    let mbeans = mbeans(&example());
    let read = |mbean: &str, attribute: &str| {
        let found = mbeans.iter().find(|candidate| candidate["name"] == mbean);
        found.expect(mbean)["attributes"][attribute].as_f64()
    };
    let producer = "kafka.producer:type=producer-topic-metrics,client-id=p,topic=t";
    let consumer = "kafka.consumer:type=consumer-fetch-manager-metrics,client-id=c";
    let by_topic = "kafka.consumer:type=consumer-fetch-manager-metrics,client-id=c,topic=t";
    for (mbean, stem, n) in [
        (producer, "byte", 3.0),
        (consumer, "bytes-consumed", 306.0),
        (by_topic, "bytes-consumed", 6.0),
    ] {
        for (part, bytes) in [
            ("", 13.0 * n),
            ("-in-rack", 10.0 * n),
            ("-cross-rack", 2.0 * n),
            ("-unknown-rack", n),
        ] {
            assert_eq!(read(mbean, &format!("{stem}{part}-total")), Some(bytes));
            let rate = read(mbean, &format!("{stem}{part}-rate")).unwrap();
            assert!((rate - bytes / 30.0).abs() < 1e-9, "{stem}{part}: {rate}");
        }
    }
    for (meter, bytes) in [
        ("ReplicationBytesOutInRackPerSec", 50.0),
        ("ReplicationBytesOutPerSec", 65.0),
        ("ReplicationBytesInInRackPerSec", 100.0),
        ("ReplicationBytesInPerSec", 130.0),
        ("ReassignmentBytesOutInRackPerSec", 40.0),
        ("ReassignmentBytesOutPerSec", 52.0),
        ("ReassignmentBytesInInRackPerSec", 80.0),
        ("ReassignmentBytesInPerSec", 104.0),
    ] {
        let mbean = format!("kafka.server:type=BrokerTopicMetrics,name={meter}");
        assert_eq!(read(&mbean, "Count"), Some(bytes));
        // The first tick, then five idle ones.
        let decayed = |minutes: f64| bytes / 5.0 * (-25.0 / (60.0 * minutes)).exp();
        for (attribute, expected) in [
            ("MeanRate", bytes / 30.0),
            ("OneMinuteRate", decayed(1.0)),
            ("FiveMinuteRate", decayed(5.0)),
            ("FifteenMinuteRate", decayed(15.0)),
        ] {
            let rate = read(&mbean, attribute).unwrap();
            assert!((rate - expected).abs() < 1e-9, "{meter} {attribute}");
        }
    }
}

#[test]
fn prometheus_names_are_modelled_on_the_jmx_exporters() {
    let text = example().to_prometheus();
    for line in [
        "# TYPE kafka_producer_topic_byte_in_rack_total counter",
        "# TYPE kafka_producer_topic_byte_in_rack_rate gauge",
        r#"kafka_producer_topic_byte_in_rack_total{client_id="p",topic="t",rack="a"} 30"#,
        r#"kafka_producer_topic_byte_in_rack_rate{client_id="p",topic="t",rack="a"} 1"#,
        r#"kafka_consumer_fetch_manager_bytes_consumed_in_rack_total{client_id="c",rack="a"} 3060"#,
        r#"kafka_server_brokertopicmetrics_replicationbytesoutinrack_total{broker="7",source="derived",rack="a"} 50"#,
        "rack_traffic_series 9",
    ] {
        assert!(text.lines().any(|l| l == line), "no {line} in:\n{text}");
    }
}

#[test]
fn the_table_shows_bytes_and_shares() {
    let expected = "\
ROLE      CLIENT  RACK  TOPIC  BYTES  IN RACK  CROSS RACK  UNKNOWN  IN-RACK SHARE
producer  p       a     t         39       30           6        3          76.9%
consumer  c       a     t         78       60          12        6          76.9%
consumer  c       a     u      3,900    3,000         600      300          76.9%
consumer  c       a     (all)  3,978    3,060         612      306          76.9%

Brokers (derived from the replica assignment, not measured):
BROKER  RACK  TRAFFIC           BYTES  IN RACK  CROSS RACK  UNKNOWN  IN-RACK SHARE
7       a     replication out      65       50          10        5          76.9%
7       a     replication in      130      100          20       10          76.9%
7       a     reassignment out     52       40           8        4          76.9%
7       a     reassignment in     104       80          16        8          76.9%
";
    assert_eq!(example().to_table(), expected);
}

#[test]
fn a_client_is_warned_about_no_rack_or_mostly_distant_traffic() {
    for (rack, [near, far, unknown], expected) in [
        (None, [0, 0, 0], Some("consumer app has no rack")),
        (Some("a"), [0, 0, 0], None),
        (Some("a"), [50, 50, 0], None),
        (Some("a"), [49, 51, 0], Some("51% of its bytes across")),
        (
            Some("a"),
            [20, 20, 60],
            Some("60% of its bytes with brokers"),
        ),
    ] {
        let mut rig = Rig::new(Config::default());
        let client = rig.registry.client(Role::Consumer, "app", rack).unwrap();
        client.add("t", InRack, near);
        client.add("t", CrossRack, far);
        client.add("t", Unknown, unknown);
        let table = rig.at(0).to_table();
        assert_eq!(table.contains("warning: "), expected.is_some(), "{table}");
        assert!(table.contains(expected.unwrap_or_default()), "{table}");
    }
}

#[test]
fn names_stay_text_in_json() {
    let mbeans = mbeans(&awkward());
    let labels = ["client_id", "topic", "rack"];
    let is_awkward = |mbean: &&Value| labels.iter().all(|&l| mbean["labels"][l] == AWKWARD);
    let quoted = "\"a\\\"} 1\\nup{b=\\\\\r\t\0\u{1b}[2J,type=\\*\u{202e}\u{2028}日本\"";
    let group = "kafka.consumer:type=consumer-fetch-manager-metrics";
    assert_eq!(
        mbeans.iter().find(is_awkward).unwrap()["name"],
        format!("{group},client-id={quoted},topic={quoted}")
    );
}

#[test]
fn names_stay_text_in_the_table() {
    let table = awkward().to_table();
    let shown = r#"a"} 1\nup{b=\\\r\t\0\u{1b}[2J,type=*\u{202e}\u{2028}日本"#;
    assert!(table.contains(&format!("warning: consumer {shown} in {shown} ")));
    let is_tame = |c: char| c.is_ascii_graphic() || " \n日本".contains(c);
    assert!(table.chars().all(is_tame), "{table:?}");
}

#[test]
fn names_stay_text_in_prometheus_and_no_two_series_collide() {
    let text = awkward().to_prometheus();
    // `.ci/rack-traffic` gives this file to promtool.
    let kept = concat!(env!("CARGO_TARGET_TMPDIR"), "/rack-traffic-awkward.prom");
    fs::write(kept, &text).unwrap();
    let escaped = "a\\\"} 1\\nup{b=\\\\\r\t\0\u{1b}[2J,type=*\u{202e}\u{2028}日本";
    assert!(text.contains(&format!("topic=\"{escaped}\"")));
    let mut seen = BTreeSet::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        assert!(line.starts_with("kafka_") || line.starts_with("rack_traffic_"));
        // To Prometheus, an empty label is no label.
        let series = line.rsplit_once(' ').unwrap().0.replace(",topic=\"\"", "");
        assert!(seen.insert(series), "twice: {line:?}");
    }
    for overflow in ["topic", "client", "broker"] {
        assert!(text.contains(&format!("overflow=\"{overflow}\"")));
    }
}
