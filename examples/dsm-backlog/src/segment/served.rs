//! The sidecar's side of a segment: creating, watching, retiring and recovering it.
//!
//! Everything here assumes that the caller holds the name's lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustix::fs::Mode;
use rustix::shm::{self, OFlags};

use super::owner::{self, Owner};
use super::sys::{Mapping, OWNER_BYTES};
use super::{Contents, FRONT_BYTES, Layout, Segment, SegmentError};
use super::{check_length, header, map, open_file, open_private, trailer};
use crate::table::key;
use crate::{DropReason, Name};

/// Whether a live sidecar has the segment, as it may if its lock file was deleted.
pub(crate) fn is_held(name: &Name) -> bool {
    open_private(name).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// The names of a sidecar's segments for named services. Only Linux can list shared memory.
pub(crate) fn of_services(name: &Name) -> impl Iterator<Item = Name> {
    let files = fs::read_dir("/dev/shm").into_iter().flatten().flatten();
    files.filter_map(|file| name.of_service_file(file.file_name().to_str()?))
}

/// Drains and removes the segment that a crashed sidecar left, if there is one.
pub(crate) fn recover(name: &Name) -> Result<Contents, SegmentError> {
    // Even a segment that cannot be read is retired: damage may have made it look served.
    if let Ok(mapping) = open_file(name).and_then(|file| map(&file, OWNER_BYTES)) {
        owner::retire(mapping.owner());
    }
    let left = open_private(name).and_then(|file| {
        let segment = Segment::map(name, &file, &map(&file, FRONT_BYTES)?)?;
        let own = trailer::read(&file, &segment.layout);
        Ok(Contents {
            own,
            ..segment.drain()
        })
    });
    let contents = match left {
        Err(SegmentError::Missing) => Ok(Contents::default()),
        left => left,
    };
    // If this fails, so does the creation that follows, and says why.
    let _ = shm::unlink(name.segment());
    contents
}

/// Removes the name when dropped.
#[derive(Debug)]
struct Link(String);

impl Drop for Link {
    fn drop(&mut self) {
        let _ = shm::unlink(self.0.as_str());
    }
}

/// A segment that this process has promised to drain. Dropping it retires and removes it.
#[derive(Debug)]
pub(crate) struct ServedSegment {
    segment: Segment,
    file: File,
    owner: Owner,
    _link: Link,
}

impl ServedSegment {
    /// Workers are let in by the last step, so a failure at any step leaves none of them writing.
    pub(crate) fn create(name: &Name, layout: &Layout) -> Result<Self, SegmentError> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
        let opened = shm::open(name.segment(), flags, Mode::RUSR | Mode::WUSR);
        let file = File::from(opened.map_err(io::Error::from)?);
        let link = Link(name.segment());
        // For `is_held`. Not every system can lock shared memory.
        let _ = file.try_lock();
        allocate(&file, layout)?;
        trailer::write(&file, layout)?;
        let mapping = Arc::new(Mapping::new(&file, layout.bytes())?);
        let label = Vec::from_iter(layout.service.label());
        let label_words = &mapping.words()[layout.checkpoint_words().end..];
        for (word, value) in label_words.iter().zip(key::words(&label)) {
            // Relaxed: the header publishes it.
            word.store(value, Relaxed);
        }
        for (word, value) in mapping.words().iter().zip(layout.header).rev() {
            // Release pairs with `header`: whoever sees the magic number sees the rest.
            word.store(value, Release);
        }
        let owner = Owner::publish(&mapping)?;
        let layout = layout.clone();
        Ok(Self {
            segment: Segment { mapping, layout },
            file,
            owner,
            _link: link,
        })
    }

    /// Looks for outside damage, and retires the segment on finding any.
    pub(crate) fn check(&self) -> Result<(), SegmentError> {
        let Segment { mapping, layout } = &self.segment;
        let checked = check_length(&self.file, layout.bytes()).and_then(|()| {
            if mapping.is_severed() {
                Err(SegmentError::Corrupt("length"))
            } else if header(mapping) != layout.header {
                Err(SegmentError::Corrupt("header"))
            } else if !self.owner.holds(mapping.owner()) {
                Err(SegmentError::Corrupt("owner word"))
            } else if cfg!(target_os = "linux") && self.file.metadata()?.nlink() == 0 {
                Err(SegmentError::Missing)
            } else {
                Ok(())
            }
        });
        checked.inspect_err(|_| self.retire())
    }

    /// Whether either table has a bucket to send.
    pub(crate) fn has_due(&self, now: Option<u64>) -> bool {
        let (backlogs, checkpoints) = (self.segment.backlogs(), self.segment.checkpoints());
        let mut starts = backlogs.starts().chain(checkpoints.starts());
        starts.any(|start| self.segment.interval(start).is_due(now))
    }

    /// Whether workers have counted any drops here.
    pub(crate) fn has_drops(&self) -> bool {
        // Relaxed: only a hint. The drain reads the counts.
        (DropReason::ALL.iter()).any(|&reason| self.segment.drop_cell(reason).load(Relaxed) != 0)
    }

    /// Turns writers away and keeps what they wrote.
    fn retire(&self) {
        owner::retire(self.segment.mapping.owner());
    }

    /// The destructive read.
    pub(crate) fn drain(self) -> Contents {
        self.segment.drain()
    }
}

impl Drop for ServedSegment {
    fn drop(&mut self) {
        self.retire();
    }
}

/// Takes the memory now. Otherwise a full `/dev/shm` is a fault in a worker, not an error here.
fn allocate(file: &File, layout: &Layout) -> io::Result<()> {
    let len = layout.bytes() as u64;
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::{Errno, retry_on_intr};

        match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, len)) {
            Err(Errno::OPNOTSUPP) => {}
            allocated => return Ok(allocated?),
        }
    }
    file.set_len(len)
}
