//! Kafka's names for the figures. JSON and Prometheus are both written from these.

use super::OTHER;
use crate::{BrokerTraffic, ClientTraffic, Flow, Role, Snapshot, Split, TopicTraffic, Traffic};

/// A group of figures under one JMX object name.
pub(super) struct MBean {
    pub(super) name: String,
    /// Whose figures they are, as plain text.
    pub(super) labels: Vec<(&'static str, String)>,
    pub(super) attributes: Vec<Attribute>,
}

pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) prometheus_name: String,
    /// What is counted, and which part of it.
    pub(super) help: [&'static str; 2],
    pub(super) value: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    Total(u64),
    Rate(f64),
}

/// The full figure or one of its parts, as it is spelt in each style of name.
struct Part {
    kebab: &'static str,
    camel: &'static str,
    help: &'static str,
    total: fn(&Split<u64>) -> u64,
    rate: fn(&Split<f64>) -> f64,
}

const PARTS: [Part; 4] = [
    Part {
        kebab: "",
        camel: "",
        help: "in all",
        total: Split::<u64>::full,
        rate: Split::<f64>::full,
    },
    Part {
        kebab: "-in-rack",
        camel: "InRack",
        help: "within one rack",
        total: |split| split.in_rack,
        rate: |split| split.in_rack,
    },
    Part {
        kebab: "-cross-rack",
        camel: "CrossRack",
        help: "across racks",
        total: |split| split.cross_rack,
        rate: |split| split.cross_rack,
    },
    Part {
        kebab: "-unknown-rack",
        camel: "UnknownRack",
        help: "where a rack is not known",
        total: |split| split.unknown,
        rate: |split| split.unknown,
    },
];

pub(super) fn mbeans(snapshot: &Snapshot) -> impl Iterator<Item = MBean> {
    let clients = snapshot.clients.iter().flat_map(|client| {
        // Kafka has a figure for all topics together only for consumers.
        let all_topics = (client.role == Role::Consumer).then_some(None);
        let topics = all_topics.into_iter().chain(client.topics.iter().map(Some));
        topics.map(move |topic| message_mbean(client, topic))
    });
    let brokers = snapshot.brokers.iter().flat_map(|broker| {
        let meters = Flow::ALL.into_iter();
        meters.flat_map(move |flow| PARTS.iter().map(move |p| broker_mbean(broker, flow, p)))
    });
    let wires = snapshot.clients.iter().filter_map(wire_mbean);
    clients.chain(wires).chain(brokers)
}

fn message_mbean(client: &ClientTraffic, topic: Option<&TopicTraffic>) -> MBean {
    let (group, prometheus_prefix, stem, help) = match client.role {
        Role::Producer => (
            "kafka.producer:type=producer-topic-metrics",
            "kafka_producer_topic",
            "byte",
            ["Bytes sent", "Bytes sent a second"],
        ),
        Role::Consumer => (
            "kafka.consumer:type=consumer-fetch-manager-metrics",
            "kafka_consumer_fetch_manager",
            "bytes-consumed",
            ["Bytes consumed", "Bytes consumed a second"],
        ),
    };
    let traffic = topic.map_or(client.traffic, |topic| topic.traffic);
    let attributes = client_attributes(prometheus_prefix, stem, help, traffic);
    client_mbean(group, client, topic, attributes.collect())
}

fn wire_mbean(client: &ClientTraffic) -> Option<MBean> {
    let (wire, role) = (client.wire?, client.role.name());
    let (group, prefix) = (
        format!("kafka.{role}:type={role}-metrics"),
        format!("kafka_{role}"),
    );
    let help = ["Wire bytes sent", "Wire bytes sent a second"];
    let sent = client_attributes(&prefix, "outgoing-byte", help, wire.sent);
    let help = ["Wire bytes received", "Wire bytes received a second"];
    let received = client_attributes(&prefix, "incoming-byte", help, wire.received);
    Some(client_mbean(
        &group,
        client,
        None,
        sent.chain(received).collect(),
    ))
}

fn client_mbean(
    group: &str,
    client: &ClientTraffic,
    topic: Option<&TopicTraffic>,
    attributes: Vec<Attribute>,
) -> MBean {
    let id = client.id.as_deref().unwrap_or(OTHER);
    let mut name = format!("{group},client-id={}", jmx_value(id));
    let mut labels = vec![("client_id", id.to_owned())];
    if let Some(topic) = topic {
        let topic = topic.name.as_deref().unwrap_or(OTHER);
        name += &format!(",topic={}", jmx_value(topic));
        labels.push(("topic", topic.to_owned()));
    }
    labels.extend(client.rack.clone().map(|rack| ("rack", rack)));
    // A real name may be "(other)" too. This keeps the two apart.
    let overflow = match (&client.id, topic) {
        (None, _) => Some("client"),
        (_, Some(TopicTraffic { name: None, .. })) => Some("topic"),
        _ => None,
    };
    if let Some(what) = overflow {
        name += &format!(",overflow={what}");
        labels.push(("overflow", what.to_owned()));
    }
    MBean {
        name,
        labels,
        attributes,
    }
}

fn client_attributes(
    prometheus_prefix: &str,
    stem: &str,
    [total_help, rate_help]: [&'static str; 2],
    traffic: Traffic,
) -> impl Iterator<Item = Attribute> {
    PARTS.iter().flat_map(move |part| {
        let total = Value::Total((part.total)(&traffic.total));
        let rate = Value::Rate((part.rate)(&traffic.rate));
        [("total", total_help, total), ("rate", rate_help, rate)].map(|(suffix, help, value)| {
            let name = format!("{stem}{}-{suffix}", part.kebab);
            Attribute {
                prometheus_name: format!("{prometheus_prefix}_{}", name.replace('-', "_")),
                name,
                help: [help, part.help],
                value,
            }
        })
    })
}

fn broker_mbean(broker: &BrokerTraffic, flow: Flow, part: &Part) -> MBean {
    let (stem, help) = match flow {
        Flow::ReplicationOut => ("ReplicationBytesOut", "Replication bytes sent"),
        Flow::ReplicationIn => ("ReplicationBytesIn", "Replication bytes received"),
        Flow::ReassignmentOut => ("ReassignmentBytesOut", "Reassignment bytes sent"),
        Flow::ReassignmentIn => ("ReassignmentBytesIn", "Reassignment bytes received"),
    };
    let stem = format!("{stem}{}", part.camel);

    let id = broker.id.map_or(OTHER.to_owned(), |id| id.to_string());
    let mut labels = vec![("broker", id), ("source", broker.source.name().to_owned())];
    labels.extend(broker.rack.clone().map(|rack| ("rack", rack)));
    if broker.id.is_none() {
        labels.push(("overflow", "broker".to_owned()));
    }

    let meter = broker.meter(flow);
    let rate = |split| Value::Rate((part.rate)(split));
    let attributes = [
        ("Count", Value::Total((part.total)(&meter.count))),
        ("MeanRate", rate(&meter.mean_rate)),
        ("OneMinuteRate", rate(&meter.one_minute_rate)),
        ("FiveMinuteRate", rate(&meter.five_minute_rate)),
        ("FifteenMinuteRate", rate(&meter.fifteen_minute_rate)),
    ]
    .map(|(name, value)| {
        let suffix = if name == "Count" { "total" } else { name };
        Attribute {
            name: name.to_owned(),
            prometheus_name: format!("kafka_server_BrokerTopicMetrics_{stem}_{suffix}")
                .to_lowercase(),
            help: [help, part.help],
            value,
        }
    });
    MBean {
        name: format!("kafka.server:type=BrokerTopicMetrics,name={stem}PerSec"),
        labels,
        attributes: attributes.into(),
    }
}

/// Quotes a value that could be read as part of an object name's syntax, as Kafka does.
fn jmx_value(value: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-%. \t".contains(c);
    if value.chars().all(is_plain) {
        return value.to_owned();
    }
    let mut quoted = String::from('"');
    for c in value.chars() {
        match c {
            '\n' => quoted.push_str("\\n"),
            '\\' | '"' | '*' | '?' => quoted.extend(['\\', c]),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
