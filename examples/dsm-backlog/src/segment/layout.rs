//! Where things are in a segment, and the header that says so.
//!
//! ```text
//! owner (u32), padding (u32), then native-endian 64-bit words:
//! magic | version | bucket duration | the five table sizes | hash of those eight
//! drop counts (32 cells) | backlog table | checkpoint table | label (96 words)
//! ```
//!
//! Only a named service's segment has the label, padded with zeros. The suffix of the segment's
//! name says that it is there, and is its hash. A [trailer](super::trailer) may follow the layout.
//!
//! The owner, magic and version stay where they are in every version.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::SegmentError;
use super::sys::OWNER_BYTES;
use crate::backlog::BacklogKey;
use crate::checkpoint::CheckpointKey;
use crate::service::{MAX_LABEL_BYTES, Service};
use crate::table::{self, Shape, Values, key};
use crate::tags::Positions;

/// The version of the shared-memory layout. A segment of any other version is refused.
pub const LAYOUT_VERSION: u64 = 1;

const MAGIC: u64 = u64::from_le_bytes(*b"dsmtable");
pub(super) const HEADER_WORDS: usize = 9;
pub(super) const DROP_CELLS: Range<usize> = HEADER_WORDS..HEADER_WORDS + 32;
pub(super) const LABEL_WORDS: usize = MAX_LABEL_BYTES.div_ceil(8);
/// The bucket that just ended, the current one, and one for a late record or a clock step.
const PAGES: usize = 3;
const MAX_STRING_BYTES: usize = 16 << 20;
const _: () = assert!(MAX_STRING_BYTES / 4 <= table::page::MAX_POOL_WORDS);

/// What the tables hold for each bucket. Records that do not fit go by the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableSizes {
    /// Distinct backlogs: 128 by default, 65,536 at most.
    pub backlogs: usize,
    /// Bytes of their tag values: 32 KiB by default, 16 MiB at most.
    pub backlog_string_bytes: usize,
    /// Distinct checkpoints: 64 by default, 4096 at most.
    pub checkpoints: usize,
    /// Bytes of their tag values: 16 KiB by default, 16 MiB at most.
    pub checkpoint_string_bytes: usize,
    /// Sketch bins in use, over all checkpoints: 8192 by default, 2^20 at most.
    pub sketch_bins: usize,
}

impl Default for TableSizes {
    fn default() -> Self {
        Self {
            backlogs: 128,
            backlog_string_bytes: 32 << 10,
            checkpoints: 64,
            checkpoint_string_bytes: 16 << 10,
            sketch_bins: 8192,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) header: [u64; HEADER_WORDS],
    /// Nanoseconds, and not zero.
    pub(crate) bucket: u64,
    pub(super) backlogs: Shape,
    pub(super) checkpoints: Shape,
    pub(super) service: Service,
    /// The sidecar's labels, for the trailer.
    pub(crate) own: Option<[Arc<str>; 3]>,
}

impl Layout {
    pub(crate) fn new(bucket: Duration, sizes: TableSizes) -> Result<Self, SegmentError> {
        let mut header = [
            MAGIC,
            LAYOUT_VERSION,
            bucket.as_nanos().try_into().unwrap_or(u64::MAX),
            sizes.backlogs as u64,
            sizes.backlog_string_bytes as u64,
            sizes.checkpoints as u64,
            sizes.checkpoint_string_bytes as u64,
            sizes.sketch_bins as u64,
            0,
        ];
        header[HEADER_WORDS - 1] = checksum(&header);
        Self::read(header)
    }

    pub(super) fn read(header: [u64; HEADER_WORDS]) -> Result<Self, SegmentError> {
        let [
            magic,
            version,
            bucket,
            backlogs,
            backlog_strings,
            checkpoints,
            checkpoint_strings,
            bins,
            sum,
        ] = header;
        if magic != MAGIC {
            return Err(SegmentError::Corrupt("magic number"));
        } else if version != LAYOUT_VERSION {
            return Err(SegmentError::Version(version));
        } else if sum != checksum(&header) {
            return Err(SegmentError::Corrupt("header"));
        }
        let size =
            |setting, value, max: usize| within(setting, value, max as u64).map(|n| n as usize);
        Ok(Self {
            header,
            bucket: within("the bucket in nanoseconds", bucket, 86_400_000_000_000)?,
            backlogs: shape(
                size("backlogs", backlogs, 1 << 16)?,
                size("backlog string bytes", backlog_strings, MAX_STRING_BYTES)?,
                BacklogKey::OVERHEAD,
                Values::Maximum,
            ),
            checkpoints: shape(
                size("checkpoints", checkpoints, table::MAX_HISTOGRAM_SLOTS)?,
                size(
                    "checkpoint string bytes",
                    checkpoint_strings,
                    MAX_STRING_BYTES,
                )?,
                CheckpointKey::MAX_OVERHEAD,
                Values::Histogram(size("sketch bins", bins, 1 << 20)?),
            ),
            service: Service::default(),
            own: None,
        })
    }

    pub(crate) fn for_service(&self, service: &Service) -> Self {
        let service = service.clone();
        Self {
            service,
            ..self.clone()
        }
    }

    #[inline]
    pub(super) fn backlog_words(&self) -> Range<usize> {
        DROP_CELLS.end..DROP_CELLS.end + self.backlogs.words()
    }

    #[inline]
    pub(super) fn checkpoint_words(&self) -> Range<usize> {
        let start = self.backlog_words().end;
        start..start + self.checkpoints.words()
    }

    pub(super) fn bytes(&self) -> usize {
        let label_words = LABEL_WORDS * usize::from(!self.service.is_unnamed());
        OWNER_BYTES + 8 * (self.checkpoint_words().end + label_words)
    }
}

fn checksum(header: &[u64; HEADER_WORDS]) -> u64 {
    header[..HEADER_WORDS - 1].iter().copied().fold(0, key::mix)
}

fn within(setting: &'static str, value: u64, max: u64) -> Result<u64, SegmentError> {
    match value {
        1.. if value <= max => Ok(value),
        _ => Err(SegmentError::Size {
            setting,
            value,
            max,
        }),
    }
}

fn shape(slots: usize, string_bytes: usize, key_overhead: usize, values: Values) -> Shape {
    // Each record's encoding, salt and padding come on top, so `string_bytes` is all for values.
    let per_record = key_overhead + 8 + 7;
    Shape {
        pages: PAGES,
        slots,
        pool_words: (string_bytes + slots * per_record).div_ceil(8),
        values,
    }
}
