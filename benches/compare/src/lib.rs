//! What the comparisons share: the jobs, the peers, and the measuring. `docs/benchmarks.md` has the
//! method.
//!
//! A row is a [job](job::Job) at a [shape](job::Shape). The bench targets list the rows, and say how
//! permitq makes each call. This library knows nothing of permitq, so the peers' side of every job
//! is compiled once, here.

pub mod contender;
pub mod item;
pub mod job;
pub mod jobs;
mod lineups;
mod measure;
mod peers;
pub mod settings;
pub mod table;
mod threads;
