//! Real shared memory, sockets and processes, checked at a receiver on loopback.
//!
//! A test that needs more than Unix is ignored outside Linux, and says why.

mod agent;
mod commands;
mod delivery;
mod faults;
#[path = "../../src/bin/dsm-backlog/demo/receiver.rs"]
mod receiver;
mod recording;
#[cfg(all(target_os = "linux", target_endian = "little"))]
mod released;
mod services;
mod spool;
mod stopping;
mod support;
