//! The body of `POST /v0.1/pipeline_stats`: one gzipped msgpack map, shaped as the Java tracer's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use libdd_ddsketch::DDSketch;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::backlog::BacklogKey;
use crate::checkpoint::{CheckpointKey, Sketches};
use crate::service::Service;
use crate::time::Interval;

pub(super) const LANG: &str = "rust";
pub(super) const TRACER_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Body<'a> {
    env: &'a str,
    service: &'a str,
    version: &'a str,
    lang: &'a str,
    tracer_version: &'a str,
    stats: Vec<Cow<'a, Bucket>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Bucket {
    start: u64,
    duration: u64,
    stats: Vec<Point>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    backlogs: Vec<Backlog>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Point {
    edge_tags: Vec<String>,
    hash: u64,
    parent_hash: u64,
    pathway_latency: ByteBuf,
    edge_latency: ByteBuf,
    payload_size: ByteBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Backlog {
    tags: BacklogKey,
    value: i64,
}

/// What one drain found for each service.
pub(super) type Batch = BTreeMap<Service, Payload>;

/// The buckets of one request. The spool stores it, so a change of fields needs a new version there.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Payload {
    buckets: BTreeMap<Interval, Bucket>,
    pub(super) backlogs: u64,
    /// Counted as they were recorded, not by key.
    pub(super) checkpoints: u64,
}

impl Payload {
    pub(super) fn add_backlog(&mut self, interval: Interval, tags: BacklogKey, value: i64) {
        self.backlogs += 1;
        self.bucket(interval).backlogs.push(Backlog { tags, value });
    }

    pub(super) fn add_checkpoint(
        &mut self,
        interval: Interval,
        key: CheckpointKey,
        sketches: Sketches,
    ) {
        self.checkpoints += sketches.iter().map(DDSketch::count).fold(0.0, f64::max) as u64;
        let [pathway_latency, edge_latency, payload_size] =
            sketches.map(|sketch| sketch.encode_to_vec().into());
        self.bucket(interval).stats.push(Point {
            edge_tags: key.edge_tags,
            hash: key.hash,
            parent_hash: key.parent_hash,
            pathway_latency,
            edge_latency,
            payload_size,
        });
    }

    fn bucket(&mut self, interval: Interval) -> &mut Bucket {
        self.buckets.entry(interval).or_insert_with(|| Bucket {
            start: interval.start,
            duration: interval.duration,
            stats: Vec::new(),
            backlogs: Vec::new(),
        })
    }

    pub(super) fn encode(&self, service: &Service) -> Vec<u8> {
        Self::encode_buckets(service, self.buckets.values().map(Cow::Borrowed).collect())
    }

    /// The part that is harmless to repeat.
    pub(super) fn encode_without_sketches(&self, service: &Service) -> Vec<u8> {
        let buckets = self.buckets.values().map(|bucket| Bucket {
            stats: Vec::new(),
            backlogs: bucket.backlogs.clone(),
            ..*bucket
        });
        Self::encode_buckets(service, buckets.map(Cow::Owned).collect())
    }

    fn encode_buckets(service: &Service, stats: Vec<Cow<'_, Bucket>>) -> Vec<u8> {
        let [service, env, version] = service.parts();
        let body = Body {
            env,
            service,
            version,
            lang: LANG,
            tracer_version: TRACER_VERSION,
            stats,
        };
        let msgpack = rmp_serde::to_vec_named(&body).expect("every field is plain data");
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        let written = gzip.write_all(&msgpack).and_then(|()| gzip.finish());
        written.expect("writing to a vector cannot fail")
    }
}

#[cfg(test)]
impl Payload {
    /// Each bucket's start in seconds, offsets and number of checkpoint keys.
    pub(super) fn summary(&self) -> Vec<(u64, Vec<i64>, usize)> {
        let summarize = |bucket: &Bucket| {
            let offsets = bucket.backlogs.iter().map(|backlog| backlog.value);
            (
                bucket.start / crate::testing::SECOND,
                offsets.collect(),
                bucket.stats.len(),
            )
        };
        self.buckets.values().map(summarize).collect()
    }
}
