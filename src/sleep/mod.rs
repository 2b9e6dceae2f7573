//! Sleeping and waking, for threads and tasks alike. Nothing here knows of a queue.

mod block;
mod crowd;
mod defer;
mod line;
mod lock;
pub(crate) mod nesting;
mod parker;
mod waker;

pub(crate) use block::{block, moments};
pub(crate) use crowd::Crowd;
pub(crate) use defer::defer_wakes;
pub(crate) use line::{Line, Spot, Ticket};
pub(crate) use lock::{Due, Inheritable, News, WakeLock};
pub(crate) use parker::Parker;
pub(crate) use waker::{drop_contained, wake_contained};
