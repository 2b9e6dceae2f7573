//! What statistics count.

use crate::error::Refused;

/// Something that happened to one item or call.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "stats"), allow(dead_code))]
pub(crate) enum Event {
    Admitted,
    Declined,
    Refused(Refused),
    Processed,
    Retried,
    Abandoned,
    Evicted,
    Discarded,
}
