//! What an operator should look into.

use super::{OTHER, printable};
use crate::{ClientTraffic, Role, Snapshot, Split};

/// Fewer wire bytes than this may be nothing but requests for metadata.
const TELLING_WIRE_BYTES: u64 = 100_000;

impl Snapshot {
    /// A sentence for each client that has no rack, or whose bytes are mostly cross rack or mostly
    /// unknown, or that missed a last reading, and one if the cap on series has been reached.
    /// The wording may change.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.clients.iter().filter_map(client_warning).collect();
        warnings.extend(self.clients.iter().filter_map(missed_reading));
        let mut topics = self.clients.iter().flat_map(|client| &client.topics);
        if topics.any(|topic| topic.name.is_none()) || self.brokers.iter().any(|b| b.id.is_none()) {
            warnings.push(format!(
                "some bytes are counted under \"(other)\": {} of {} series are in use",
                self.series, self.max_series
            ));
        }
        warnings
    }
}

fn missed_reading(client: &ClientTraffic) -> Option<String> {
    let missed = client.wire?.missed_readings;
    let id = printable(client.id.as_deref().unwrap_or(OTHER));
    (missed > 0).then(|| {
        format!(
            "the wire bytes of {} {id} are incomplete: no last reading from {missed} of its \
             clients; one takes up to statistics.interval.ms",
            client.role.name()
        )
    })
}

fn client_warning(client: &ClientTraffic) -> Option<String> {
    let who = format!("{} {}", client.role.name(), printable(client.id.as_ref()?));
    let Some(rack) = client.rack.as_deref().map(printable) else {
        return Some(format!(
            "{who} has no rack, so its traffic cannot be placed: set client.rack"
        ));
    };

    let bytes = bytes_to_judge(client);
    let is_most = |part: u64| part > bytes.full() / 2;
    let percent = |part: u64| part as f64 * 100.0 / bytes.full() as f64;
    if is_most(bytes.cross_rack) {
        let (verb, advice) = match client.role {
            Role::Producer => ("sends", "its partitions' leaders are elsewhere"),
            Role::Consumer => (
                "fetches",
                "check its client.rack and the brokers' replica.selector.class",
            ),
        };
        let share = percent(bytes.cross_rack);
        Some(format!(
            "{who} in {rack} {verb} {share:.0}% of its bytes across racks: {advice}"
        ))
    } else if is_most(bytes.unknown) {
        let share = percent(bytes.unknown);
        Some(format!(
            "{who} in {rack} exchanges {share:.0}% of its bytes with brokers of no known rack: \
             set broker.rack"
        ))
    } else {
        None
    }
}

/// A `FutureProducer` shows its hook no message, so it is judged by what it sent on the wire.
fn bytes_to_judge(client: &ClientTraffic) -> Split<u64> {
    let messages = client.traffic.total;
    let sent = client.wire.map(|wire| wire.sent.total).unwrap_or_default();
    if client.role == Role::Producer && messages.is_zero() && sent.full() >= TELLING_WIRE_BYTES {
        sent
    } else {
        messages
    }
}
