//! The POSIX shared-memory segment. It holds both tables, so one store publishes or retires both
//! and neither can exist without the other.

mod layout;
mod owner;
mod served;
mod sys;
// They read, write and resize a segment as a file, which only Linux promises.
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod trailer;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::{array, io};

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::shm;

pub(crate) use self::layout::Layout;
use self::layout::{DROP_CELLS, HEADER_WORDS, LABEL_WORDS};
pub use self::layout::{LAYOUT_VERSION, TableSizes};
pub(crate) use self::served::{ServedSegment, is_held, of_services, recover};
use self::sys::{Mapping, OWNER_BYTES};
use crate::backlog::BacklogKey;
use crate::checkpoint::{Bin, CheckpointKey};
use crate::service::Service;
use crate::table::key::Key;
use crate::table::{Miss, Row, Table, Value, cell};
use crate::time::Interval;
use crate::{DropCounts, DropReason, Name, name};

/// The owner word and the header.
const FRONT_BYTES: usize = OWNER_BYTES + 8 * HEADER_WORDS;

/// Why a segment cannot be created or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SegmentError {
    /// No segment has the name.
    #[error("the segment does not exist")]
    Missing,
    /// Nobody would drain what was written.
    #[error("no sidecar is serving the segment")]
    NotServed,
    /// Another user owns it or can open it.
    #[error("the segment is not private to this user")]
    NotPrivate,
    /// It is shorter than its layout.
    #[error("the segment is truncated: {found} bytes of {needed}")]
    Truncated {
        /// Its length in bytes.
        found: u64,
        /// The least that would do.
        needed: u64,
    },
    /// It has this layout version.
    #[error("the segment has layout version {0}, and this build reads {LAYOUT_VERSION}")]
    Version(u64),
    /// The named part is damaged.
    #[error("the segment's {0} is corrupt")]
    Corrupt(&'static str),
    /// A size is out of range.
    #[error("{setting} must be from 1 to {max}, not {value}")]
    Size {
        /// Which size.
        setting: &'static str,
        /// What was asked for.
        value: u64,
        /// The most allowed.
        max: u64,
    },
    /// The system refused.
    #[error("shared memory failed: {0}")]
    Io(#[from] io::Error),
}

/// All that a segment held.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Contents {
    pub(crate) service: Service,
    /// The labels of the crashed sidecar that left it, if it wrote them.
    pub(crate) own: Option<[Arc<str>; 3]>,
    pub(crate) backlogs: Vec<(Interval, BacklogKey, i64)>,
    pub(crate) checkpoints: Vec<(Interval, CheckpointKey, BinCounts)>,
    pub(crate) drops: DropCounts,
    /// Part of the segment was gone when the drain came to it.
    pub(crate) cut_short: bool,
}

pub(crate) type BinCounts = Vec<(Bin, u64)>;

/// A mapped segment. The layout is a checked private copy: the header is never read again.
#[derive(Debug)]
pub(crate) struct Segment {
    mapping: Arc<Mapping>,
    layout: Layout,
}

impl Segment {
    /// Opens a segment that a sidecar is serving.
    pub(crate) fn open(name: &Name) -> Result<Self, SegmentError> {
        let file = open_private(name)?;
        let front = map(&file, FRONT_BYTES)?;
        // First, because the header of a segment that is not served may be half written.
        if !owner::is_served(front.owner()) {
            return Err(SegmentError::NotServed);
        }
        Self::map(name, &file, &front)
    }

    fn map(name: &Name, file: &File, front: &Mapping) -> Result<Self, SegmentError> {
        let mut layout = Layout::read(header(front))?;
        let label_bytes = 8 * LABEL_WORDS * usize::from(name.has_suffix());
        let mapping = Arc::new(map(file, layout.bytes() + label_bytes)?);
        if name.has_suffix() {
            // Relaxed: the label was stored before the header, which `header` has acquired.
            let words = mapping.words()[layout.checkpoint_words().end..].iter();
            let label = Vec::from_iter(words.flat_map(|word| word.load(Relaxed).to_le_bytes()));
            layout.service = Service::take_label(&mut &label[..])
                .filter(|service| name.for_service(service) == *name)
                .ok_or(SegmentError::Corrupt("label"))?;
        }
        Ok(Self { mapping, layout })
    }

    /// Compares the whole label, so that two services with one hash are never merged.
    pub(crate) fn expect_service(self, service: &Service) -> Result<Self, SegmentError> {
        let matches = self.layout.service == *service;
        matches.then_some(self).ok_or(SegmentError::Missing)
    }

    #[inline]
    pub(crate) fn is_served(&self) -> bool {
        owner::is_served(self.mapping.owner())
    }

    #[inline]
    pub(crate) fn raise_offset(&self, time: u64, key: &[u8], offset: u64) -> Result<(), Miss> {
        let start = Interval::around(time, self.layout.bucket).start;
        let entry = self.backlogs().entry(start, &Key::new(key));
        self.if_shared(entry.and_then(|entry| entry.raise(offset)))
    }

    /// Counts `bins`, and leaves in it those that it could not, so that none is counted twice.
    pub(crate) fn count_bins(&self, time: u64, key: &[u8], bins: &mut &[Bin]) -> Result<(), Miss> {
        let start = Interval::around(time, self.layout.bucket).start;
        let entry = self.checkpoints().entry(start, &Key::new(key))?;
        while let [bin, rest @ ..] = *bins {
            self.if_shared(entry.count(bin.bits()))?;
            *bins = rest;
        }
        Ok(())
    }

    pub(crate) fn count_drops(&self, reason: DropReason, count: u64) -> Result<(), Miss> {
        let add = |held: u64| Ok(Some(held.saturating_add(count)));
        self.if_shared(cell::update(self.drop_cell(reason), drop_salt(reason), add))
    }

    /// A write to a severed mapping reaches no drain, just as if its cell had been sealed.
    #[inline]
    fn if_shared(&self, written: Result<(), Miss>) -> Result<(), Miss> {
        if self.mapping.is_severed() {
            return Err(Miss::Sealed);
        }
        written
    }

    /// Retires both tables with one store, then seals and reads them.
    fn drain(&self) -> Contents {
        owner::retire(self.mapping.owner());
        let mut contents = Contents {
            service: self.layout.service.clone(),
            ..Contents::default()
        };
        let (backlogs, checkpoints) = (self.backlogs().drain(), self.checkpoints().drain());
        let mut unresolved = backlogs.unresolved + checkpoints.unresolved;
        for row in &backlogs.rows {
            match self.read_backlog(row) {
                Some(backlog) => contents.backlogs.push(backlog),
                None => unresolved += 1,
            }
        }
        for row in &checkpoints.rows {
            match self.read_checkpoint(row) {
                Some(checkpoint) => contents.checkpoints.push(checkpoint),
                None => unresolved += row.values.len() as u64,
            }
        }
        for &reason in DropReason::ALL {
            match cell::seal(self.drop_cell(reason)).map(|held| held.checked(drop_salt(reason))) {
                Some(Some(count)) => contents.drops.add(reason, count),
                Some(None) => unresolved += 1,
                None => {}
            }
        }
        contents.drops.add(DropReason::Unresolved, unresolved);
        contents.cut_short = self.mapping.is_severed();
        contents
    }

    fn read_backlog(&self, row: &Row) -> Option<(Interval, BacklogKey, i64)> {
        let [Value::Maximum(offset)] = row.values[..] else {
            return None;
        };
        let key = BacklogKey::read(&row.key)?;
        Some((self.interval(row.start), key, offset.try_into().ok()?))
    }

    fn read_checkpoint(&self, row: &Row) -> Option<(Interval, CheckpointKey, BinCounts)> {
        let bins = row.values.iter().map(|value| match *value {
            Value::Bin {
                bin,
                count: count @ 1..,
            } => Some((Bin::from_bits(bin)?, count)),
            _ => None,
        });
        let key = CheckpointKey::read(&row.key)?;
        Some((self.interval(row.start), key, bins.collect::<Option<_>>()?))
    }

    fn interval(&self, start: u64) -> Interval {
        let duration = self.layout.bucket;
        Interval { start, duration }
    }

    #[inline]
    fn backlogs(&self) -> Table<'_> {
        let words = &self.mapping.words()[self.layout.backlog_words()];
        Table::new(words, &self.layout.backlogs)
    }

    fn checkpoints(&self) -> Table<'_> {
        let words = &self.mapping.words()[self.layout.checkpoint_words()];
        Table::new(words, &self.layout.checkpoints)
    }

    fn drop_cell(&self, reason: DropReason) -> &AtomicU64 {
        &self.mapping.words()[DROP_CELLS][reason as usize]
    }
}

fn open_file(name: &Name) -> Result<File, SegmentError> {
    match shm::open(name.segment(), shm::OFlags::RDWR, Mode::empty()) {
        Err(Errno::NOENT) => Err(SegmentError::Missing),
        opened => Ok(opened.map_err(io::Error::from)?.into()),
    }
}

fn open_private(name: &Name) -> Result<File, SegmentError> {
    let file = open_file(name)?;
    let private = name::is_private(&file.metadata()?);
    private.then_some(file).ok_or(SegmentError::NotPrivate)
}

fn check_length(file: &File, bytes: usize) -> Result<(), SegmentError> {
    match (file.metadata()?.len(), bytes as u64) {
        (found, needed) if found < needed => Err(SegmentError::Truncated { found, needed }),
        _ => Ok(()),
    }
}

fn map(file: &File, bytes: usize) -> Result<Mapping, SegmentError> {
    check_length(file, bytes)?;
    Ok(Mapping::new(file, bytes)?)
}

/// Both bytes are non-zero, so no single stray byte makes an empty cell pass its check.
fn drop_salt(reason: DropReason) -> u64 {
    0xa5c0 + reason as u64
}

fn header(mapping: &Mapping) -> [u64; HEADER_WORDS] {
    // Acquire pairs with `ServedSegment::create`, which stores the first word last.
    array::from_fn(|index| mapping.words()[index].load(Acquire))
}
