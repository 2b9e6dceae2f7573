//! Running a worker's lanes and collectors, and keeping its time: on threads, or as one task.

mod alarms;
mod task;
mod threads;

pub(super) use alarms::Alarms;
pub(super) use task::task;
pub(super) use threads::Threads;
