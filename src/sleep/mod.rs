//! Sleeping and waking, for threads and tasks alike. Nothing here knows of a queue.

#![forbid(unsafe_code)]

mod block;
#[cfg(feature = "worker")]
mod lease;
mod lock;
mod wait_list;
mod waker;

pub(crate) use block::{Attempt, ThreadWaker, block, spins};
#[cfg(feature = "worker")]
pub(crate) use lease::{Hold, Lease};
pub(crate) use lock::{Due, Inheritable, News, WakeLock};
pub(crate) use wait_list::{Broadcast, Ticket, WaitList};
pub(crate) use waker::{defer_wakes, drop_contained, wake};
