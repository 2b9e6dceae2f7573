//! Checkpoints: what identifies one, and the sketch bins its measurements fall in.

use std::sync::LazyLock;
use std::time::Duration;

use libdd_ddsketch::DDSketch;

use crate::Dropped;
use crate::backlog::{check_topic, unless_empty};
use crate::tags::Positions;

/// The Java tracer hashes this many of the positions, counted from the first.
const HASHED_TAGS: usize = 7;
const TOPIC_POSITION: usize = 3;
const TYPE_POSITION: usize = 4;
const CLUSTER_POSITION: usize = 6;

/// One message passing one point of a pathway.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checkpoint<'a> {
    /// The edge's tags in any order, such as `direction`, `topic` and `type`.
    pub edge_tags: &'a [(&'a str, &'a str)],
    /// The [`pathway_hash`] up to and including this point.
    pub hash: u64,
    /// The hash at the previous point, or zero at the first.
    pub parent_hash: u64,
    /// The time since the pathway's first point.
    pub pathway_latency: Duration,
    /// The time since the previous point.
    pub edge_latency: Duration,
    /// The message's size in bytes.
    pub payload_size: u64,
}

/// The hash that names a pathway, as the Java tracer computes it: `group` is not part of it.
///
/// ```
/// let tags = [("type", "kafka"), ("direction", "out"), ("topic", "orders")];
/// assert_eq!(dsm_backlog::pathway_hash("svc", "prod", &tags, 0)?, 11128068947570663566);
/// # Ok::<(), dsm_backlog::Dropped>(())
/// ```
///
/// # Errors
/// If a tag is unknown or repeated, or the values are too long.
pub fn pathway_hash(
    service: &str,
    env: &str,
    edge_tags: &[(&str, &str)],
    parent_hash: u64,
) -> Result<u64, Dropped> {
    let values = CheckpointKey::values(edge_tags)?;
    let hashed = CheckpointKey::KEYS
        .into_iter()
        .zip(values)
        .take(HASHED_TAGS);
    let tags = hashed.filter_map(|(key, value)| Some([key, ":", value?]));
    let text = [service, env].into_iter().chain(tags.flatten());
    let node = fnv1(text.flat_map(str::bytes));
    let pair = [node, parent_hash].into_iter();
    Ok(fnv1(pair.flat_map(u64::to_le_bytes)))
}

/// FNV-1, which multiplies first. The `fnv` crate is FNV-1a.
fn fnv1(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte)
    })
}

/// Encoded as the hash, the parent's hash and the tags.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CheckpointKey {
    pub(crate) hash: u64,
    pub(crate) parent_hash: u64,
    pub(crate) edge_tags: Vec<String>,
}

impl Positions<14> for CheckpointKey {
    const KEYS: [&'static str; 14] = [
        "bus",
        "direction",
        "exchange",
        "topic",
        "type",
        "subscription",
        "kafka_cluster_id",
        "ds.name",
        "ds.namespace",
        "manual_checkpoint",
        "group",
        "consumer_group",
        "partition",
        "has_routing_key",
    ];
}

impl CheckpointKey {
    /// The most bytes that a key adds to its tag values.
    pub(crate) const MAX_OVERHEAD: usize = 16 + Self::OVERHEAD;

    fn values<'a>(tags: &[(&str, &'a str)]) -> Result<[Option<&'a str>; 14], Dropped> {
        let mut values = Self::arrange(tags)?;
        values[CLUSTER_POSITION] = unless_empty(values[CLUSTER_POSITION]);
        Ok(values)
    }

    /// Replaces `out` with the checkpoint's key.
    pub(crate) fn write(checkpoint: &Checkpoint<'_>, out: &mut Vec<u8>) -> Result<(), Dropped> {
        let values = Self::values(checkpoint.edge_tags)?;
        // Other brokers have other rules.
        if let (Some("kafka"), Some(topic)) = (values[TYPE_POSITION], values[TOPIC_POSITION]) {
            check_topic(topic)?;
        }
        out.clear();
        out.extend_from_slice(&checkpoint.hash.to_le_bytes());
        out.extend_from_slice(&checkpoint.parent_hash.to_le_bytes());
        Self::encode(&values, out);
        Ok(())
    }

    /// `None` unless some version of [`write`](Self::write) could have produced `bytes`.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let (hash, rest) = bytes.split_first_chunk()?;
        let (parent_hash, tags) = rest.split_first_chunk()?;
        Some(Self {
            hash: u64::from_le_bytes(*hash),
            parent_hash: u64::from_le_bytes(*parent_hash),
            edge_tags: Self::render(&Self::decode(tags)?),
        })
    }
}

/// Pathway latency, edge latency and payload size.
pub(crate) type Sketches = [DDSketch; 3];

/// A bin of one of the [`Sketches`]: the sketch (2 bits), then the bin's index (13), which is zero
/// for the value zero. Indexes run from 1 for a nanosecond to about 4200 for `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bin(u16);

impl Bin {
    const INDEX_BITS: u32 = 13;

    pub(crate) fn all_of(checkpoint: &Checkpoint<'_>) -> [Self; 3] {
        static MAPPING: LazyLock<DDSketch> = LazyLock::new(DDSketch::default);
        let bin = |sketch: u16, value: f64| {
            Self(sketch << Self::INDEX_BITS | MAPPING.bin_index(value).unwrap_or(0) as u16)
        };
        [
            bin(0, checkpoint.pathway_latency.as_secs_f64()),
            bin(1, checkpoint.edge_latency.as_secs_f64()),
            bin(2, checkpoint.payload_size as f64),
        ]
    }

    pub(crate) fn from_bits(bits: u16) -> Option<Self> {
        (bits >> Self::INDEX_BITS < 3).then_some(Self(bits))
    }

    pub(crate) fn bits(self) -> u16 {
        self.0
    }

    /// `count` must not be zero.
    pub(crate) fn add_to(self, sketches: &mut Sketches, count: u64) {
        let sketch = &mut sketches[usize::from(self.0 >> Self::INDEX_BITS)];
        let added = match self.0 & ((1 << Self::INDEX_BITS) - 1) {
            0 => sketch.add_with_count(0.0, count as f64),
            index => sketch.add_to_bin(index.into(), count as f64),
        };
        added.expect("the mapping covers every 13-bit index, and the count is positive");
    }
}
