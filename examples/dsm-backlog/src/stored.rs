//! The envelope of what a sidecar leaves for the next.
//!
//! ```text
//! version (u8) | msgpack | hash of all before it (u64, little-endian)
//! ```

use serde::Serialize;

use crate::table::key::hash;

pub(crate) fn wrap(version: u8, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![version];
    rmp_serde::encode::write_named(&mut bytes, value).expect("every field is plain data");
    bytes.extend(hash(&bytes).to_le_bytes());
    bytes
}

/// The version and the msgpack, if they are intact.
pub(crate) fn open(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let (all, sum) = bytes.split_last_chunk()?;
    let (&version, body) = all.split_first()?;
    (hash(all) == u64::from_le_bytes(*sum)).then_some((version, body))
}
