//! `NAME.saved`, in the envelope of [`stored`].

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sidecar::payload::Payload;
use crate::stored;

/// Covers the tally too. Any change to either, or to the fields of `Payload`, needs a new one.
pub(super) const VERSION: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved<S = String, P = Payload, N = u8> {
    /// The tally's counts when this was gathered.
    pub(super) covers: [u64; 2],
    /// By position: the drops that have not been announced.
    pub(super) drops: Vec<u64>,
    /// Each with its service, and the times that its sketches may have arrived: a flag in version 1.
    pub(super) payloads: Vec<([S; 3], P, N)>,
}

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<Saved>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    match stored::open(&bytes) {
        Some((1, body)) => decode::<bool>(body).map(Some),
        Some((VERSION, body)) => decode::<u8>(body).map(Some),
        _ => Err(io::Error::other("it is damaged, or of a later version")),
    }
}

fn decode<N: DeserializeOwned + Into<u8>>(body: &[u8]) -> io::Result<Saved> {
    let saved: Saved<_, _, N> = rmp_serde::from_slice(body).map_err(io::Error::other)?;
    let payloads = saved.payloads.into_iter();
    Ok(Saved {
        covers: saved.covers,
        drops: saved.drops,
        payloads: Vec::from_iter(payloads.map(|(parts, it, sends)| (parts, it, sends.into()))),
    })
}
