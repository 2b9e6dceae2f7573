//! Turns the running totals in librdkafka's statistics into the bytes since the last report.

use std::collections::BTreeMap;

use rdkafka::Statistics;
use rdkafka::statistics::Broker;

/// Bytes sent, then bytes received.
type Bytes = [u64; 2];

/// Names one of a client's connections from one report to the next.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Connection {
    /// A broker's own, whose totals carry on when its address, and so its name, changes.
    Broker(i32),
    /// One to a bootstrap address or to a coordinator, which has no broker id.
    Named(String),
}

/// The totals in each client's last report, by the name that librdkafka gave the client.
#[derive(Debug, Default)]
pub(super) struct WireTotals(BTreeMap<String, BTreeMap<Connection, Bytes>>);

impl WireTotals {
    /// Calls `count` for each connection that has moved bytes, with its broker if that is known.
    pub(super) fn advance(
        &mut self,
        report: &Statistics,
        mut count: impl FnMut(Option<i32>, Bytes),
    ) {
        let totals = self.0.entry(report.name.clone()).or_default();
        let before = std::mem::take(totals);
        for entry in report.brokers.values() {
            let connection = match entry.nodeid {
                id @ 0.. => Connection::Broker(id),
                _ => Connection::Named(entry.name.clone()),
            };
            let now @ [sent, received] = [entry.txbytes, entry.rxbytes];
            let new = match before.get(&connection) {
                Some(&[s, r]) if s <= sent && r <= received => [sent - s, received - r],
                // librdkafka starts again from zero for a broker that left and came back.
                _ => now,
            };
            totals.insert(connection, now);
            if new != [0, 0] {
                count(broker_id(entry, report), new);
            }
        }
    }
}

/// A connection with no id of its own is to the broker that has the same address.
fn broker_id(entry: &Broker, report: &Statistics) -> Option<i32> {
    let neighbours = report
        .brokers
        .values()
        .filter(|other| other.nodename == entry.nodename);
    let mut ids = [entry].into_iter().chain(neighbours).map(|it| it.nodeid);
    ids.find(|&id| id >= 0)
}
