#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod feeder;
mod ledger;
mod spool;
mod store;
mod writer;

pub use error::Error;
pub use ledger::Report;
pub use spool::Spool;
