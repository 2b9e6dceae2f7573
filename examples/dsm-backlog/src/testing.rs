//! Shared by the unit tests.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proptest::test_runner::{Config, RngSeed};

use crate::Name;
use crate::backlog::BacklogKey;
use crate::tags::Positions;

pub(crate) const SECOND: u64 = 1_000_000_000;

pub(crate) fn unique_name() -> Name {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("unit-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
    name.parse().unwrap()
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0xd5b),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The encoded key of a topic's produce backlog. Any topic will do, as for older workers.
pub(crate) fn topic_key(topic: &str) -> Vec<u8> {
    let mut key = Vec::new();
    let values = BacklogKey::arrange(&[("type", "kafka_produce"), ("topic", topic)]);
    BacklogKey::encode(&values.unwrap(), &mut key);
    key
}
