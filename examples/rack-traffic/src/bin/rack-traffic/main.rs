//! The `rack-traffic` command: reads a topic from its leaders and from nearby followers, and
//! reports how much of the traffic crossed racks.

mod cli;
mod console;
mod mock;
mod own_cluster;
mod reader;
mod replication;
mod serve;
mod stop;
mod survey;

use std::process::ExitCode;
use std::sync::Arc;

use rack_traffic::{Config, Monitor};

use crate::cli::{Format, Options};
use crate::console::note;
use crate::stop::Stop;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    match demo(&cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn demo(options: &Options) -> Result<()> {
    let monitor = Arc::new(Monitor::start(&Config::default())?);
    let stop = Stop::on_signal(options.duration)?;
    if let Some(address) = options.listen {
        let bound = serve::start(address, &monitor)
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        note(format!("serving http://{bound}/metrics"));
    }
    match &options.own_cluster {
        Some(cluster) => own_cluster::run(cluster, monitor.registry(), &stop)?,
        None => mock::run(&monitor, &stop)?,
    }

    let snapshot = monitor.snapshot();
    let report = match options.format {
        Format::Table => snapshot.to_table(),
        Format::Json => snapshot.to_json(),
        Format::Prometheus => snapshot.to_prometheus(),
    };
    Ok(console::report(&report)?)
}
