//! The fallback socket's messages, one to a datagram, so a dying worker cannot leave half of one.
//!
//! ```text
//! version (u8) | kind (u8) | body | hash of all before it (u64)        little-endian
//!
//! offset:      time (u64) | offset (i64) | key
//! checkpoint:  time (u64) | number of bins (u8) | bins (u16 each) | key
//! drops:       reason (u8) | count (u64)
//! service:     label | kind (u8) | body of an offset or a checkpoint
//! ```
//!
//! A worker that names no service never sends the last kind.

use crate::DropReason;
use crate::backlog::BacklogKey;
use crate::checkpoint::{Bin, CheckpointKey};
use crate::service::{MAX_LABEL_BYTES, Service};
use crate::table::key::hash;
use crate::tags::MAX_VALUE_BYTES;

const VERSION: u8 = 1;
const OFFSET: u8 = 1;
const CHECKPOINT: u8 = 2;
const DROPS: u8 = 3;
const SERVICE: u8 = 4;
/// Room for the longest key and what surrounds it.
pub(crate) const MAX_LEN: usize = MAX_VALUE_BYTES + MAX_LABEL_BYTES + 128;

/// Why a datagram was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// It is too short to be any frame.
    #[error("the frame is truncated")]
    Truncated,
    /// It is too long to be any frame.
    #[error("the frame is longer than {MAX_LEN} bytes")]
    Oversized,
    /// It begins with this version.
    #[error("the frame has version {0}, and this build reads {VERSION}")]
    Version(u8),
    /// It is damaged or cut short.
    #[error("the frame fails its checksum")]
    Checksum,
    /// It is intact, but no worker would have sent it.
    #[error("the frame's kind, tags or values are invalid")]
    Invalid,
}

/// A frame as a worker writes it, with the key already encoded.
#[derive(Clone, Copy)]
pub(crate) enum Frame<'a> {
    Offset {
        time: u64,
        offset: i64,
        key: &'a [u8],
    },
    Checkpoint {
        time: u64,
        bins: &'a [Bin],
        key: &'a [u8],
    },
    Drops {
        reason: DropReason,
        count: u64,
    },
}

impl Frame<'_> {
    pub(crate) fn write(self, service: &Service, out: &mut Vec<u8>) {
        out.clear();
        out.push(VERSION);
        if !service.is_unnamed() && !matches!(self, Self::Drops { .. }) {
            out.push(SERVICE);
            out.extend(service.label());
        }
        match self {
            Self::Offset { time, offset, key } => {
                out.push(OFFSET);
                out.extend(time.to_le_bytes());
                out.extend(offset.to_le_bytes());
                out.extend(key);
            }
            Self::Checkpoint { time, bins, key } => {
                out.push(CHECKPOINT);
                out.extend(time.to_le_bytes());
                out.push(bins.len() as u8);
                out.extend(bins.iter().flat_map(|bin| bin.bits().to_le_bytes()));
                out.extend(key);
            }
            Self::Drops { reason, count } => {
                out.extend([DROPS, reason as u8]);
                out.extend(count.to_le_bytes());
            }
        }
        out.extend(hash(out).to_le_bytes());
    }
}

/// A frame that the sidecar has checked.
#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Offset {
        time: u64,
        offset: i64,
        key: BacklogKey,
    },
    Checkpoint {
        time: u64,
        bins: Vec<Bin>,
        key: CheckpointKey,
    },
    Drops {
        reason: DropReason,
        count: u64,
    },
    /// An offset or a checkpoint from a worker that names its service.
    ForService(Service, Box<Message>),
}

impl Message {
    pub(crate) fn read(datagram: &[u8]) -> Result<Self, FrameError> {
        if datagram.len() > MAX_LEN {
            return Err(FrameError::Oversized);
        }
        match datagram.split_last_chunk() {
            Some((checked @ [VERSION, kind, body @ ..], sum)) => {
                if hash(checked) != u64::from_le_bytes(*sum) {
                    return Err(FrameError::Checksum);
                }
                Self::read_body(*kind, body).ok_or(FrameError::Invalid)
            }
            Some(([version, _, ..], _)) => Err(FrameError::Version(*version)),
            _ => Err(FrameError::Truncated),
        }
    }

    fn read_body(kind: u8, mut body: &[u8]) -> Option<Self> {
        let body = &mut body;
        Some(match kind {
            OFFSET => Self::Offset {
                time: u64::from_le_bytes(take(body)?),
                offset: u64::from_le_bytes(take(body)?).try_into().ok()?,
                key: BacklogKey::read(body)?,
            },
            CHECKPOINT => Self::Checkpoint {
                time: u64::from_le_bytes(take(body)?),
                bins: match take(body)? {
                    [count @ 1..=3] => (0..count)
                        .map(|_| Bin::from_bits(u16::from_le_bytes(take(body)?)))
                        .collect::<Option<_>>()?,
                    _ => return None,
                },
                key: CheckpointKey::read(body)?,
            },
            DROPS => Self::Drops {
                reason: DropReason::at(u8::from_le_bytes(take(body)?))?,
                count: u64::from_le_bytes((*body).try_into().ok()?),
            },
            SERVICE => match (Service::take_label(body)?, take(body)?) {
                (service, [kind @ (OFFSET | CHECKPOINT)]) => {
                    Self::ForService(service, Box::new(Self::read_body(kind, body)?))
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*head)
}

#[cfg(test)]
mod tests;
