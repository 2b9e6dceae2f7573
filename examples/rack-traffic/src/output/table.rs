//! Tables for a person to read.

use unicode_width::UnicodeWidthStr;

use super::{OTHER, printable};
use crate::{BrokerTraffic, ClientTraffic, Flow, Snapshot, Source, Split};

const FIGURES: [&str; 5] = ["BYTES", "IN RACK", "CROSS RACK", "UNKNOWN", "IN-RACK SHARE"];
/// Stands for a missing rack, or the share of no bytes.
const NONE: &str = "-";

type Row = Vec<String>;

impl Snapshot {
    /// Bytes and in-rack shares, then the [warnings](Self::warnings). The layout may change.
    pub fn to_table(&self) -> String {
        let mut sections = Vec::new();
        if !self.clients.is_empty() {
            let rows = self.clients.iter().flat_map(client_rows);
            sections.push(lay_out(&["ROLE", "CLIENT", "RACK", "TOPIC"], rows));
        }
        if self.clients.iter().any(|client| client.wire.is_some()) {
            let rows = self.clients.iter().filter_map(wire_rows).flatten();
            let table = lay_out(&["ROLE", "CLIENT", "RACK", "DIRECTION"], rows);
            let notes: String = self.clients.iter().filter_map(incomplete).collect();
            sections.push(format!(
                "On the wire (encoded and compressed):\n{table}{notes}"
            ));
        }
        for brokers in self.brokers.chunk_by(|a, b| a.source == b.source) {
            let title = match brokers[0].source {
                Source::Measured => "Brokers:",
                Source::Derived => "Brokers (derived from the replica assignment, not measured):",
            };
            let rows = brokers.iter().flat_map(broker_rows);
            let table = lay_out(&["BROKER", "RACK", "TRAFFIC"], rows);
            sections.push(format!("{title}\n{table}"));
        }
        let warnings = self.warnings();
        if !warnings.is_empty() {
            sections.push(warnings.iter().map(|w| format!("warning: {w}\n")).collect());
        }
        if sections.is_empty() {
            return "No client or broker is registered.\n".to_owned();
        }
        sections.join("\n")
    }
}

fn client_row(client: &ClientTraffic, what: &str, bytes: Split<u64>) -> Row {
    let id = client.id.as_deref().unwrap_or(OTHER);
    let rack = client.rack.as_deref().unwrap_or(NONE);
    row(&[client.role.name(), id, rack, what], bytes)
}

fn client_rows(client: &ClientTraffic) -> Vec<Row> {
    let line = |topic, bytes| client_row(client, topic, bytes);
    let mut rows: Vec<_> = (client.topics.iter())
        .map(|topic| line(topic.name.as_deref().unwrap_or(OTHER), topic.traffic.total))
        .collect();
    if rows.len() != 1 {
        rows.push(line("(all)", client.traffic.total));
    }
    rows
}

fn wire_rows(client: &ClientTraffic) -> Option<[Row; 2]> {
    let wire = client.wire?;
    Some([
        client_row(client, "sent", wire.sent.total),
        client_row(client, "received", wire.received.total),
    ])
}

fn incomplete(client: &ClientTraffic) -> Option<String> {
    let (role, id) = (client.role.name(), client.id.as_deref().unwrap_or(OTHER));
    let note = || {
        format!(
            "incomplete: {role} {} has had no last reading\n",
            printable(id)
        )
    };
    (!client.wire?.is_complete()).then(note)
}

fn broker_rows(broker: &BrokerTraffic) -> [Row; Flow::ALL.len()] {
    let id = broker.id.map_or(OTHER.to_owned(), |id| id.to_string());
    let rack = broker.rack.as_deref().unwrap_or(NONE);
    Flow::ALL.map(|flow| {
        let traffic = match flow {
            Flow::ReplicationOut => "replication out",
            Flow::ReplicationIn => "replication in",
            Flow::ReassignmentOut => "reassignment out",
            Flow::ReassignmentIn => "reassignment in",
        };
        row(&[&id, rack, traffic], broker.meter(flow).count)
    })
}

fn row(names: &[&str], bytes: Split<u64>) -> Row {
    let counts = [bytes.full(), bytes.in_rack, bytes.cross_rack, bytes.unknown];
    let share = match bytes.in_rack_share() {
        // With nothing placed, 0% would claim that it all crossed racks.
        Some(share) if bytes.unknown < bytes.full() => format!("{:.1}%", share * 100.0),
        _ => NONE.to_owned(),
    };
    let names = names.iter().copied().map(printable);
    names.chain(counts.map(grouped)).chain([share]).collect()
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Aligns the names to the left and the figures to the right.
fn lay_out(names: &[&str], rows: impl Iterator<Item = Row>) -> String {
    let heading: Row = names.iter().chain(&FIGURES).map(|&h| h.into()).collect();
    let rows: Vec<Row> = [heading].into_iter().chain(rows).collect();
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().fold(0, |w, row| row[column].width().max(w)))
        .collect();

    let line = |row: &Row| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(widths[column] - cell.width());
            if column < names.len() {
                format!("{cell}{padding}")
            } else {
                format!("{padding}{cell}")
            }
        });
        cells.collect::<Vec<_>>().join("  ") + "\n"
    };
    rows.iter().map(line).collect()
}
