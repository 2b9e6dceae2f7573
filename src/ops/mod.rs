//! What each call does, in safe code, on top of what `raw` exports.

pub(crate) mod admit;
pub(crate) mod batch;
pub(crate) mod consume;
pub(crate) mod evict;
pub(crate) mod put;
pub(crate) mod reserve;
pub(crate) mod retry;
#[cfg(feature = "std")]
pub(crate) mod wait;
