//! What identifies a backlog.

use serde::{Deserialize, Serialize};

use crate::Dropped;
use crate::tags::Positions;

pub(crate) const PRODUCE: &str = "kafka_produce";
pub(crate) const COMMIT: &str = "kafka_commit";
const TYPE_POSITION: usize = 1;

/// A Kafka partition. Topic names repeat across clusters, so the cluster is not optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition<'a> {
    /// The id that the brokers report, as from rdkafka's `fetch_cluster_id`. An empty one is left out.
    pub cluster_id: &'a str,
    /// The topic's name.
    pub topic: &'a str,
    /// The partition's number.
    pub index: i32,
}

/// The tracers leave out a cluster id or a group that is empty.
#[inline]
pub(crate) fn unless_empty(value: Option<&str>) -> Option<&str> {
    value.filter(|value| !value.is_empty())
}

/// Kafka's own rule for a topic's name.
#[inline]
pub(crate) fn check_topic(topic: &str) -> Result<(), Dropped> {
    // A table, since this runs for every record.
    static ALLOWED: [bool; 256] = {
        let (mut allowed, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            allowed[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
            byte += 1;
        }
        allowed
    };
    let allowed = topic.bytes().all(|byte| ALLOWED[usize::from(byte)]);
    if allowed && topic.len() <= 249 && !matches!(topic, "" | "." | "..") {
        return Ok(());
    }
    Err(Dropped::BadTopic(topic.to_owned()))
}

/// A backlog's tags, as they are sent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BacklogKey(pub(crate) Vec<String>);

impl Positions<5> for BacklogKey {
    const KEYS: [&'static str; 5] = [
        "topic",
        "type",
        "kafka_cluster_id",
        "consumer_group",
        "partition",
    ];
}

impl BacklogKey {
    /// Replaces `out` with the key of the backlog that has these tags.
    #[inline]
    pub(crate) fn write(tags: &[(&str, &str)], out: &mut Vec<u8>) -> Result<(), Dropped> {
        let [topic, kind, cluster, group, partition] = Self::arrange(tags)?;
        let (cluster, group) = (unless_empty(cluster), unless_empty(group));
        match (kind, group) {
            (Some(PRODUCE), None) | (Some(COMMIT), Some(_)) => {}
            (Some(PRODUCE), Some(group)) => return Err(Dropped::UnexpectedGroup(group.to_owned())),
            (Some(COMMIT), None) => return Err(Dropped::MissingGroup),
            (Some(other), _) => return Err(Dropped::UnknownType(other.to_owned())),
            (None, _) => return Err(Dropped::MissingType),
        }
        topic.map_or(Ok(()), check_topic)?;
        if let Some(text) = partition.filter(|text| !matches!(text.parse(), Ok(0..=i32::MAX))) {
            return Err(Dropped::BadPartition(text.to_owned()));
        }
        out.clear();
        Self::encode(&[topic, kind, cluster, group, partition], out);
        Ok(())
    }

    /// `None` unless some version of [`write`](Self::write) could have produced `bytes`. Older
    /// workers check only the type, and what they recorded is still sent.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let values = Self::decode(bytes)?;
        matches!(values[TYPE_POSITION], Some(PRODUCE | COMMIT)).then(|| Self(Self::render(&values)))
    }
}
