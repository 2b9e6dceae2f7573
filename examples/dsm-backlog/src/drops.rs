//! Every way to lose data, named and counted.

use std::{array, fmt, io};

macro_rules! drop_reasons {
    ($($(#[$doc:meta])* $variant:ident = $position:literal => $name:literal,)*) => {
        /// Why something was not sent.
        // Positions are stored in segments, frames and spools: append only. 13 is retired.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DropReason {
            $($(#[$doc])* $variant = $position,)*
        }

        impl DropReason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn at(position: u8) -> Option<Self> {
                match position {
                    $($position => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name that the sidecar prints.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

drop_reasons! {
    /// The offset was below zero, as librdkafka's markers are.
    NegativeOffset = 0 => "negative_offset",
    /// A tag had no position, or a topic, partition or group was one that Kafka cannot have.
    UnknownTag = 1 => "unknown_tag",
    /// A tag was given twice.
    RepeatedTag = 2 => "repeated_tag",
    /// A backlog's `type` was missing, or neither `kafka_produce` nor `kafka_commit`.
    UnknownType = 3 => "unknown_type",
    /// The tag values came to more than 4096 bytes.
    TooLong = 4 => "too_long",
    /// The time was before 1970 or after 2554.
    BadTime = 5 => "bad_time",
    /// Neither the table nor the socket took the record.
    Unreachable = 6 => "unreachable",
    /// A datagram was not a valid frame.
    BadFrame = 7 => "bad_frame",
    /// A segment or the spool was unreadable, or the spool was out of date. Counts those:
    /// what was lost with them is unknown.
    BadSegment = 8 => "bad_segment",
    /// A value in a segment, or its key or bucket, failed its check.
    Unresolved = 9 => "unresolved",
    /// The sidecar was already holding as many keys as it may.
    Overflow = 10 => "overflow",
    /// One bucket of a backlog made way for others. Its highest offset is still held.
    Superseded = 11 => "superseded",
    /// The agent answered with a status that a retry would not change.
    Rejected = 12 => "rejected",
    /// It was unsent at a stop and could not be saved, or the agent kept failing its payload while
    /// it took the service's others.
    Undelivered = 14 => "undelivered",
    /// The previous sidecar read it from the socket, and crashed before saving it.
    Crashed = 15 => "crashed",
}

const POSITIONS: usize = DropReason::ALL[DropReason::ALL.len() - 1] as usize + 1;

/// A count for each [`DropReason`]. It displays as `negative_offset=0 unknown_tag=2 …`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DropCounts([u64; POSITIONS]);

impl DropCounts {
    /// The count for one reason.
    pub fn get(&self, reason: DropReason) -> u64 {
        self.0[reason as usize]
    }

    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().copied().fold(0, u64::saturating_add)
    }

    /// Every reason with its count, zeros included.
    pub fn iter(&self) -> impl Iterator<Item = (DropReason, u64)> {
        let counts = self.0;
        (DropReason::ALL.iter()).map(move |&reason| (reason, counts[reason as usize]))
    }

    pub(crate) fn positions(&self) -> &[u64] {
        &self.0
    }

    pub(crate) fn from_positions(counts: &[u64]) -> Self {
        Self(array::from_fn(|index| *counts.get(index).unwrap_or(&0)))
    }

    pub(crate) fn add(&mut self, reason: DropReason, count: u64) {
        self.0[reason as usize] = self.get(reason).saturating_add(count);
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self(array::from_fn(|index| self.0[index] - earlier.0[index]))
    }

    /// As it displays, without the zeros.
    pub(crate) fn above_zero(&self) -> String {
        let counts = self.iter().filter(|&(_, count)| count > 0);
        Vec::from_iter(counts.map(|(reason, count)| format!("{}={count}", reason.name()))).join(" ")
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (reason, count) in other.iter() {
            self.add(reason, count);
        }
    }
}

impl fmt::Display for DropCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (reason, count) in self.iter() {
            write!(f, "{separator}{}={count}", reason.name())?;
            separator = " ";
        }
        Ok(())
    }
}

/// Why a [`Recorder`](crate::Recorder) dropped a record.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Dropped {
    /// See [`DropReason::NegativeOffset`].
    #[error("negative offset {0}")]
    NegativeOffset(i64),
    /// See [`DropReason::UnknownTag`].
    #[error("unknown tag {0:?}")]
    UnknownTag(String),
    /// See [`DropReason::RepeatedTag`].
    #[error("repeated tag {0:?}")]
    RepeatedTag(String),
    /// See [`DropReason::UnknownType`].
    #[error("unknown type {0:?}: expected kafka_produce or kafka_commit")]
    UnknownType(String),
    /// Counted as [`DropReason::UnknownType`].
    #[error("no type tag: expected type:kafka_produce or type:kafka_commit")]
    MissingType,
    /// See [`DropReason::TooLong`].
    #[error("tag values are too long: {0} bytes, and the limit is {max}", max = crate::tags::MAX_VALUE_BYTES)]
    TooLong(usize),
    /// See [`DropReason::BadTime`].
    #[error("the time is before 1970 or after 2554")]
    BadTime,
    /// See [`DropReason::Unreachable`].
    #[error("the sidecar is not running or not reading its socket: {0}")]
    Unreachable(io::Error),
    // These four share a count, since older sidecars refuse a reason that they do not know.
    /// Counted as [`DropReason::UnknownTag`].
    #[error(
        "topic {0:?} is not one that Kafka allows: 1 to 249 ASCII letters, digits, '.', '_' or '-', and not \".\" or \"..\""
    )]
    BadTopic(String),
    /// Counted as [`DropReason::UnknownTag`].
    #[error("partition {0:?} is not a number from 0 to {max}", max = i32::MAX)]
    BadPartition(String),
    /// Counted as [`DropReason::UnknownTag`].
    #[error("a commit needs a consumer_group")]
    MissingGroup,
    /// Counted as [`DropReason::UnknownTag`].
    #[error("a produce has no consumer_group, and {0:?} was given")]
    UnexpectedGroup(String),
}

impl Dropped {
    /// The count that this adds to.
    pub fn reason(&self) -> DropReason {
        match self {
            Self::NegativeOffset(_) => DropReason::NegativeOffset,
            Self::UnknownTag(_)
            | Self::BadTopic(_)
            | Self::BadPartition(_)
            | Self::MissingGroup
            | Self::UnexpectedGroup(_) => DropReason::UnknownTag,
            Self::RepeatedTag(_) => DropReason::RepeatedTag,
            Self::UnknownType(_) | Self::MissingType => DropReason::UnknownType,
            Self::TooLong(_) => DropReason::TooLong,
            Self::BadTime => DropReason::BadTime,
            Self::Unreachable(_) => DropReason::Unreachable,
        }
    }
}
