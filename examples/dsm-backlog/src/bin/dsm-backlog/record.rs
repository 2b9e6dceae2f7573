//! `dsm-backlog record`

use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};
use dsm_backlog::{Recorder, SegmentError};

use crate::{Result, name_option, option, required, tags, text, warn};

/// With one record to make, waiting is better than dropping it.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(2);

pub fn command() -> Command {
    Command::new("record")
        .about("Records one offset, or fails with the reason why it was dropped")
        .args([
            name_option(),
            option("service", "S", "The service to report as [default: the sidecar's]"),
            option("env", "E", "The environment to report as [default: the sidecar's]"),
            option("service-version", "V", "The service's version [default: the sidecar's]"),
        ])
        .arg(
            option("offset", "N", "A produced record's own offset, or for a commit the next offset to read")
                .required(true)
                .allow_negative_numbers(true)
                .value_parser(value_parser!(i64)),
        )
        .arg(
            Arg::new("tags")
                .value_name("KEY:VALUE")
                .help("type:kafka_produce or type:kafka_commit, topic:NAME, partition:N, for a commit consumer_group:NAME, and optionally kafka_cluster_id:ID")
                .required(true)
                .num_args(1..),
        )
}

pub fn run(args: &ArgMatches) -> Result {
    let words = args.get_many::<String>("tags").unwrap_or_default();
    let mut tags = tags::split(words.map(String::as_str))
        .unwrap_or_else(|cause| clap::Error::raw(ErrorKind::InvalidValue, cause + "\n").exit());
    tags::check(&mut tags)?;
    let tags: Vec<(&str, &str)> = tags.iter().map(|(key, value)| (*key, &**value)).collect();
    let [service, env, version] =
        ["service", "env", "service-version"].map(|id| text(args, id).unwrap_or_default());
    let mut recorder = Recorder::with_socket_timeout(&required(args, "name"), SOCKET_TIMEOUT)
        .for_service(service, env, version)?;
    let outcome = recorder.record_offset(&tags, required(args, "offset"));
    match recorder.segment_error() {
        None | Some(SegmentError::Missing) => {}
        // These too are seen between one segment and the next.
        Some(SegmentError::NotServed | SegmentError::Truncated { found: 0, .. })
            if outcome.is_ok() => {}
        Some(error) => warn(format_args!("cannot use the tables: {error}")),
    }
    match outcome {
        Ok(_) => Ok(()),
        Err(dropped) => Err(format!("dropped ({}): {dropped}", dropped.reason().name()).into()),
    }
}
