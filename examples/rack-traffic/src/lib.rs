#![doc = include_str!("../README.md")]

mod collector;
mod config;
mod error;
mod kafka;
mod ledger;
mod locality;
mod meter;
mod monitor;
mod output;
mod rate;
mod readings;
mod registry;
mod series;
mod snapshot;

pub use collector::{Collector, Pass};
pub use config::Config;
pub use error::Error;
pub use kafka::{Hook, Racks};
pub use ledger::Ledger;
pub use locality::{Locality, Split};
pub use monitor::{Monitor, pipeline};
pub use registry::{Broker, Client, Registry};
pub use series::{Counter, Flow, Role, Source};
pub use snapshot::{
    BrokerTraffic, ClientTraffic, Metered, Snapshot, TopicTraffic, Traffic, WireTraffic,
};
