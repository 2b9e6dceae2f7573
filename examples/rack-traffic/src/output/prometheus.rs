//! Prometheus's text format.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::OTHER;
use super::mbean::{Value, mbeans};
use crate::Snapshot;

impl Snapshot {
    /// Prometheus's text format, version 0.0.4, under names modelled on the JMX exporter's.
    pub fn to_prometheus(&self) -> String {
        let mut families = BTreeMap::new();
        for mbean in mbeans(self) {
            for attribute in mbean.attributes {
                let [what, part] = attribute.help;
                let entry = families.entry(attribute.prometheus_name);
                let family = entry.or_insert_with_key(|name| match attribute.value {
                    Value::Total(_) => family(name, MetricType::COUNTER, format!("{what} {part}.")),
                    Value::Rate(_) => {
                        let help = format!("{what} {part} ({}).", attribute.name);
                        family(name, MetricType::GAUGE, help)
                    }
                });
                let sample = sample(&mbean.labels, attribute.value);
                family.mut_metric().push(sample);
            }
        }

        let usage = [
            ("series", "Series that count against the cap.", self.series),
            ("max_series", "The cap on series.", self.max_series),
        ]
        .map(|(name, help, value)| {
            let name = format!("rack_traffic_{name}");
            let mut family = family(&name, MetricType::GAUGE, help.to_owned());
            family.set_metric(vec![gauge(value as f64)]);
            family
        });

        let families: Vec<_> = families
            .into_values()
            .chain(usage)
            .chain(readings(self))
            .collect();
        let text = TextEncoder::new().encode_to_string(&families);
        text.expect("every family has a name and a sample")
    }
}

fn readings(snapshot: &Snapshot) -> Option<MetricFamily> {
    let help = "Clients with no last reading, whose wire bytes are incomplete.";
    let mut family = family(
        "rack_traffic_wire_incomplete_clients",
        MetricType::GAUGE,
        help.to_owned(),
    );
    for client in &snapshot.clients {
        let Some(wire) = client.wire else { continue };
        for (reading, count) in [
            ("pending", wire.pending_readings),
            ("missed", wire.missed_readings),
        ] {
            let mut labels = vec![
                ("role", client.role.name().to_owned()),
                (
                    "client_id",
                    client.id.as_deref().unwrap_or(OTHER).to_owned(),
                ),
                ("reading", reading.to_owned()),
            ];
            labels.extend(
                client
                    .id
                    .is_none()
                    .then(|| ("overflow", "client".to_owned())),
            );
            family
                .mut_metric()
                .push(sample(&labels, Value::Rate(count as f64)));
        }
    }
    (!family.get_metric().is_empty()).then_some(family)
}

fn family(name: &str, kind: MetricType, help: String) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name.to_owned());
    family.set_field_type(kind);
    family.set_help(help);
    family
}

fn sample(labels: &[(&str, String)], value: Value) -> Metric {
    let mut sample = match value {
        Value::Total(bytes) => counter(bytes as f64),
        Value::Rate(rate) => gauge(rate),
    };
    let pairs = labels.iter().map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).to_owned());
        pair.set_value(value.clone());
        pair
    });
    sample.set_label(pairs.collect());
    sample
}

fn counter(value: f64) -> Metric {
    let (mut metric, mut counter) = (Metric::default(), Counter::default());
    counter.set_value(value);
    metric.set_counter(counter);
    metric
}

fn gauge(value: f64) -> Metric {
    let mut gauge = Gauge::default();
    gauge.set_value(value);
    Metric::from_gauge(gauge)
}
