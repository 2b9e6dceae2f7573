//! JSON, grouped as JMX would group it.

use serde_json::{Map, json};

use super::mbean::{MBean, Value, mbeans};
use crate::{ClientTraffic, Snapshot};

/// Raised only when a field changes its meaning or goes away.
const VERSION: u32 = 1;

impl Snapshot {
    /// One JSON document, with each figure under Kafka's name for it, in its MBean.
    pub fn to_json(&self) -> String {
        let document = json!({
            "version": VERSION,
            "series": self.series,
            "max_series": self.max_series,
            "warnings": self.warnings(),
            "incomplete_wire": self.clients.iter().filter_map(incomplete).collect::<Vec<_>>(),
            "mbeans": mbeans(self).map(mbean_json).collect::<Vec<_>>(),
        });
        format!("{document:#}\n")
    }
}

fn incomplete(client: &ClientTraffic) -> Option<serde_json::Value> {
    let wire = client.wire.filter(|wire| !wire.is_complete())?;
    Some(json!({
        "role": client.role.name(),
        "client_id": client.id,
        "pending_readings": wire.pending_readings,
        "missed_readings": wire.missed_readings,
    }))
}

fn mbean_json(mbean: MBean) -> serde_json::Value {
    let labels = mbean.labels.into_iter();
    let labels: Map<_, _> = labels.map(|(k, v)| (k.to_owned(), v.into())).collect();
    let attributes: Map<_, _> = (mbean.attributes.into_iter())
        .map(|attribute| match attribute.value {
            Value::Total(bytes) => (attribute.name, bytes.into()),
            Value::Rate(rate) => (attribute.name, rate.into()),
        })
        .collect();
    json!({ "name": mbean.name, "labels": labels, "attributes": attributes })
}
