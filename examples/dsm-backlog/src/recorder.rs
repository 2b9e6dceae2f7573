//! What a worker calls.

use std::time::{Duration, Instant, SystemTime};

use crate::backlog::{self, BacklogKey};
use crate::checkpoint::{Bin, CheckpointKey};
use crate::fallback::Fallback;
use crate::frame::Frame;
use crate::segment::Segment;
use crate::service::{Service, ServiceError};
use crate::table::{Miss, follow};
use crate::time::unix_nanos;
use crate::{Checkpoint, DropCounts, Dropped, Name, Partition, SegmentError};

const DEFAULT_SOCKET_TIMEOUT: Duration = Duration::from_millis(100);
/// How long to use the socket after failing to open the segment.
const REOPEN_DELAY: Duration = Duration::from_millis(10);

/// How a record reached the sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// It is in shared memory.
    Table,
    /// The table was full or not open, so it went by the socket.
    Socket,
}

/// Records offsets and checkpoints for the sidecar of one name. Give each thread its own.
///
/// A key that is already in the current bucket costs no allocation, lock or system call. The
/// recorder finds its sidecar on first use and follows it through restarts. It starts no thread and
/// holds back no record, so a worker may exit as soon as a call returns.
///
/// The first use installs a `SIGBUS` handler, so that a segment truncated under the process cannot
/// kill it. Faults elsewhere go on to the handler that was there before.
#[derive(Debug)]
pub struct Recorder {
    tables: Tables,
    fallback: Fallback,
    key: Vec<u8>,
    drops: DropCounts,
    /// Drops that the sidecar has not been told of. `None` when there are none.
    unreported: Option<DropCounts>,
}

impl Recorder {
    /// A recorder that waits up to 100 ms for room in the socket.
    pub fn new(name: &Name) -> Self {
        Self::with_socket_timeout(name, DEFAULT_SOCKET_TIMEOUT)
    }

    /// A recorder that waits up to `timeout` for room in the socket. After a time-out it does not
    /// wait again until a send succeeds.
    pub fn with_socket_timeout(name: &Name, timeout: Duration) -> Self {
        Self {
            tables: Tables::new(name, Service::default()),
            fallback: Fallback::new(name.clone(), timeout),
            key: Vec::new(),
            drops: DropCounts::default(),
            unreported: None,
        }
    }

    /// Records for this service, environment and version from now on. For any that is empty, the
    /// sidecar's own applies.
    ///
    /// The first record goes by the socket, and makes the sidecar create the service's tables.
    ///
    /// ```
    /// let name = "shop".parse()?;
    /// let recorder = dsm_backlog::Recorder::new(&name).for_service("checkout", "", "1.4.2")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If one of them is longer than 255 bytes.
    pub fn for_service(
        mut self,
        service: &str,
        env: &str,
        version: &str,
    ) -> Result<Self, ServiceError> {
        let service = Service::new([service, env, version])?;
        self.tables = Tables::new(&self.tables.name, service.clone());
        self.fallback.service = service;
        Ok(self)
    }

    /// Records a produced record's own offset, as its delivery report gives it.
    ///
    /// # Errors
    /// As for [`record_offset`](Self::record_offset).
    pub fn record_produce(
        &mut self,
        partition: Partition<'_>,
        offset: i64,
    ) -> Result<Route, Dropped> {
        self.record_kafka(partition, &[("type", backlog::PRODUCE)], offset)
    }

    /// Records a group's committed offset. As in Kafka, that is the **next** offset to read: a
    /// group that has caught up commits the last produced offset plus one.
    ///
    /// # Errors
    /// As for [`record_offset`](Self::record_offset).
    pub fn record_commit(
        &mut self,
        partition: Partition<'_>,
        group: &str,
        next_offset: i64,
    ) -> Result<Route, Dropped> {
        let tags = [("type", backlog::COMMIT), ("consumer_group", group)];
        self.record_kafka(partition, &tags, next_offset)
    }

    fn record_kafka(
        &mut self,
        partition: Partition<'_>,
        more: &[(&str, &str)],
        offset: i64,
    ) -> Result<Route, Dropped> {
        let mut digits = itoa::Buffer::new();
        let mut tags = [("", ""); 5];
        tags[0] = ("kafka_cluster_id", partition.cluster_id);
        tags[1] = ("topic", partition.topic);
        tags[2] = ("partition", digits.format(partition.index));
        let tags = &mut tags[..3 + more.len()];
        tags[3..].copy_from_slice(more);
        self.record_offset(tags, offset)
    }

    /// Records an offset for the backlog with these tags, in any order. `type` is required. A
    /// commit needs a `consumer_group`, and a produce has none. `topic` and `partition` are optional,
    /// but must be ones that Kafka allows. `kafka_cluster_id` is left out if it is empty.
    ///
    /// # Errors
    /// If the offset or a tag is invalid, or no sidecar takes it. The drop has been counted.
    pub fn record_offset(&mut self, tags: &[(&str, &str)], offset: i64) -> Result<Route, Dropped> {
        self.record_offset_at(tags, offset, SystemTime::now())
    }

    /// [`record_offset`](Self::record_offset) for an event at another time.
    ///
    /// # Errors
    /// The same, and if the time is out of range.
    pub fn record_offset_at(
        &mut self,
        tags: &[(&str, &str)],
        offset: i64,
        time: SystemTime,
    ) -> Result<Route, Dropped> {
        let outcome = self.try_offset(tags, offset, time);
        self.account(outcome)
    }

    /// Adds a checkpoint's three measurements to their sketches.
    ///
    /// # Errors
    /// If a tag is invalid, or no sidecar takes it. The drop has been counted.
    pub fn record_checkpoint(&mut self, checkpoint: &Checkpoint<'_>) -> Result<Route, Dropped> {
        self.record_checkpoint_at(checkpoint, SystemTime::now())
    }

    /// [`record_checkpoint`](Self::record_checkpoint) for an event at another time.
    ///
    /// # Errors
    /// The same, and if the time is out of range.
    pub fn record_checkpoint_at(
        &mut self,
        checkpoint: &Checkpoint<'_>,
        time: SystemTime,
    ) -> Result<Route, Dropped> {
        let outcome = self.try_checkpoint(checkpoint, time);
        self.account(outcome)
    }

    /// What this recorder has dropped. The sidecar is told too, as soon as it can be reached.
    pub fn drops(&self) -> &DropCounts {
        &self.drops
    }

    /// Why the tables are not open, if the last attempt to open them failed.
    pub fn segment_error(&self) -> Option<&SegmentError> {
        self.tables.failure.as_ref().map(|(error, _)| error)
    }

    #[inline]
    fn try_offset(
        &mut self,
        tags: &[(&str, &str)],
        offset: i64,
        time: SystemTime,
    ) -> Result<Route, Dropped> {
        let Ok(unsigned) = u64::try_from(offset) else {
            return Err(Dropped::NegativeOffset(offset));
        };
        BacklogKey::write(tags, &mut self.key)?;
        let Some(time) = unix_nanos(time) else {
            return Err(Dropped::BadTime);
        };
        let key = &self.key;
        if self
            .tables
            .write(|segment| segment.raise_offset(time, key, unsigned))
        {
            return Ok(Route::Table);
        }
        send(&mut self.fallback, Frame::Offset { time, offset, key })
    }

    fn try_checkpoint(
        &mut self,
        checkpoint: &Checkpoint<'_>,
        time: SystemTime,
    ) -> Result<Route, Dropped> {
        CheckpointKey::write(checkpoint, &mut self.key)?;
        let (time, key) = (unix_nanos(time).ok_or(Dropped::BadTime)?, &self.key);
        let mut bins = &Bin::all_of(checkpoint)[..];
        if self
            .tables
            .write(|segment| segment.count_bins(time, key, &mut bins))
        {
            return Ok(Route::Table);
        }
        send(&mut self.fallback, Frame::Checkpoint { time, bins, key })
    }

    #[inline]
    fn account(&mut self, outcome: Result<Route, Dropped>) -> Result<Route, Dropped> {
        if let Err(dropped) = &outcome {
            self.drops.add(dropped.reason(), 1);
            let unreported = self.unreported.get_or_insert_default();
            unreported.add(dropped.reason(), 1);
        }
        if self.unreported.is_some() && !matches!(outcome, Err(Dropped::Unreachable(_))) {
            self.report_drops();
        }
        outcome
    }

    #[cold]
    fn report_drops(&mut self) {
        let counts = self.unreported.take().unwrap_or_default();
        for (reason, count) in counts.iter().filter(|&(_, count)| count > 0) {
            let told = self
                .tables
                .write(|segment| segment.count_drops(reason, count))
                || self.fallback.send(Frame::Drops { reason, count }).is_ok();
            if !told {
                self.unreported.get_or_insert_default().add(reason, count);
            }
        }
    }
}

#[cold]
fn send(fallback: &mut Fallback, frame: Frame<'_>) -> Result<Route, Dropped> {
    fallback.send(frame).map_err(Dropped::Unreachable)?;
    Ok(Route::Socket)
}

/// Whichever segment the sidecar is serving now for one service.
#[derive(Debug)]
struct Tables {
    name: Name,
    service: Service,
    segment: Option<Segment>,
    /// The last failure to open it, and when.
    failure: Option<(SegmentError, Instant)>,
}

impl Tables {
    fn new(name: &Name, service: Service) -> Self {
        Self {
            name: name.for_service(&service),
            service,
            segment: None,
            failure: None,
        }
    }

    /// Whether `write` succeeded, on the open segment or on its successor.
    #[inline]
    fn write(&mut self, write: impl FnMut(&Segment) -> Result<(), Miss>) -> bool {
        let reopen = || open(&self.name, &self.service, &mut self.failure);
        follow::write(&mut self.segment, Segment::is_served, reopen, write)
    }
}

#[cold]
fn open(
    name: &Name,
    service: &Service,
    failure: &mut Option<(SegmentError, Instant)>,
) -> Option<Segment> {
    if (failure.as_ref()).is_some_and(|(_, when)| when.elapsed() < REOPEN_DELAY) {
        return None;
    }
    *failure = None;
    let opened = Segment::open(name).and_then(|segment| segment.expect_service(service));
    (opened.map_err(|error| *failure = Some((error, Instant::now())))).ok()
}
