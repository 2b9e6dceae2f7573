//! Running a worker's lanes and collectors, and keeping its time: on threads, or as one task.

mod deadlines;
mod task;
mod threads;

pub(super) use deadlines::Deadlines;
pub(super) use task::{task, task_clock};
pub(super) use threads::Threads;
