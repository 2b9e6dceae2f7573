//! `dsm-backlog sidecar`

use std::time::Duration;
use std::{process, thread};

use clap::{ArgMatches, Command, value_parser};
use dsm_backlog::{Config, DropReason, Sidecar, StartError, Stats};
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use crate::signals::stop_signals;
use crate::{Result, name_option, option, print, required, text, warn};

/// Some supervisors signal a process and then its group. This much lets a healthy stop finish.
const SECOND_SIGNAL_GRACE: Duration = Duration::from_millis(250);

pub fn command() -> Command {
    let size = |long, help| option(long, "N", help).value_parser(value_parser!(usize));
    Command::new("sidecar")
        .about("Collects offsets and sends them to an agent, until SIGINT, SIGTERM or SIGHUP")
        .args([
            name_option(),
            option("agent-url", "URL", "The agent, as http://HOST:PORT or unix:///PATH [default: DD_TRACE_AGENT_URL, else \
                 DD_AGENT_HOST and DD_TRACE_AGENT_PORT, else /var/run/datadog/apm.socket if it \
                 exists, else localhost:8126]"),
            option(
                "service",
                "S",
                "The service to report as, where a worker names none [default: DD_SERVICE, else DD_TAGS, else unnamed-service]",
            ),
            option("env", "E", "The environment, likewise [default: DD_ENV, else DD_TAGS, else none]"),
            option("service-version", "V", "The service's version, likewise [default: DD_VERSION, else DD_TAGS]"),
            size("max-services", "Services named by workers that have tables at once; the others use the socket [default: 64]"),
            size(
                "backlogs",
                "Backlogs in shared memory for each bucket [default: 128]",
            ),
            size(
                "string-bytes",
                "Bytes of their tag values for each bucket [default: 256 for each backlog]",
            ),
        ])
}

pub fn run(args: &ArgMatches) -> Result {
    let agent_url = text(args, "agent-url");
    let mut config = Config::from_env(required(args, "name"), agent_url.map(str::to_owned));
    config.service = text(args, "service").map_or(config.service, str::to_owned);
    config.env = text(args, "env").map_or(config.env, str::to_owned);
    config.version = text(args, "service-version").map_or(config.version, str::to_owned);
    config.max_services = *args.get_one("max-services").unwrap_or(&config.max_services);
    let tables = &mut config.tables;
    if let Some(&backlogs) = args.get_one::<usize>("backlogs") {
        tables.backlog_string_bytes =
            backlogs.saturating_mul(tables.backlog_string_bytes / tables.backlogs);
        tables.backlogs = backlogs;
    }
    if let Some(&bytes) = args.get_one("string-bytes") {
        tables.backlog_string_bytes = bytes;
    }

    // Registered first, so that no signal finds the segment in place and the handler missing.
    let mut signals = stop_signals()?;
    let sidecar = match Sidecar::start(config, |problem| warn(problem)) {
        Err(error @ StartError::AgentUrl(_)) if agent_url.is_none() => {
            let source = "DD_TRACE_AGENT_URL, or DD_AGENT_HOST and DD_TRACE_AGENT_PORT";
            return Err(format!("{error}: check {source}").into());
        }
        started => started?,
    };
    // Losing its output is no reason for a sidecar to stop or to fail.
    let _ = print("ready\n");
    signals.forever().next();
    // If there is no thread to be had, the stop still ends by its own deadline.
    let _ = thread::Builder::new().spawn(|| exit_on_next(signals));
    let stats = sidecar.stop();
    let _ = print(summary(&stats));
    check_all_sent(&stats)
}

/// Fails if anything that a sidecar took is not known to have arrived.
fn check_all_sent(stats: &Stats) -> Result {
    use DropReason::{BadSegment, Crashed, Rejected, Undelivered};

    let drops =
        [Undelivered, Rejected, Crashed, BadSegment].map(|why| (why.name(), stats.drops.get(why)));
    let counts = [("saved", stats.saved), ("unconfirmed", stats.unconfirmed)];
    let unsent = (counts.into_iter().chain(drops)).filter(|&(_, count)| count > 0);
    let unsent = String::from_iter(unsent.map(|(name, count)| format!(" {name}={count}")));
    if unsent.is_empty() {
        return Ok(());
    }
    Err(format!("not everything is known to have arrived:{unsent}").into())
}

fn exit_on_next(mut signals: Signals) {
    // A closing terminal sends SIGHUP twice, and nobody is in a hurry then.
    if let Some(signal) = signals.forever().find(|&signal| signal != SIGHUP) {
        thread::sleep(SECOND_SIGNAL_GRACE);
        warn(
            "second signal: exiting now, and leaving what is unsent to the next sidecar of this name",
        );
        process::exit(128 + signal);
    }
}

pub fn summary(stats: &Stats) -> String {
    let mut summary = format!(
        "sent: payloads={} backlogs={} checkpoints={}\ndropped: {}\n",
        stats.payloads, stats.backlogs, stats.checkpoints, stats.drops
    );
    if stats.maybe_twice > 0 {
        summary += &format!("resent: maybe_twice={}\n", stats.maybe_twice);
    }
    if stats.unconfirmed > 0 {
        summary += &format!("no answer: unconfirmed={}\n", stats.unconfirmed);
    }
    if stats.saved > 0 {
        summary += &format!("for the next sidecar: saved={}\n", stats.saved);
    }
    if stats.over_service_cap > 0 {
        summary += &format!("by socket: over_service_cap={}\n", stats.over_service_cap);
    }
    summary
}
