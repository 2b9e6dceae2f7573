//! Runs a publisher and its receivers on loopback, and prints their statistics.

#![forbid(unsafe_code)]

mod demo;
mod output;

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgMatches, Command, value_parser};
use signal_hook::consts::{SIGINT, SIGTERM};

fn main() -> ExitCode {
    match run(&command().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(&format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn command() -> Command {
    let flag = |name: &'static str, value: &'static str, default: &'static str| {
        Arg::new(name)
            .long(name)
            .value_name(value)
            .default_value(default)
    };
    let up_to_an_hour = value_parser!(u64).range(1..=3600);
    Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .args([
            flag("format", "FORMAT", "table")
                .help("How to print the rows")
                .value_parser(["table", "csv"]),
            flag("duration", "SECONDS", "3")
                .help("How long the table ticks, from 1 to 3600; Ctrl-C stops early and reports")
                .value_parser(up_to_an_hour),
            flag("report-every", "SECONDS", "60")
                .help("The interval that a row covers, from 1 to 3600")
                .value_parser(up_to_an_hour),
            flag("table-key", "TEXT", "prices")
                .help("The TableKey of every row")
                .value_parser(NonEmptyStringValueParser::new()),
        ])
}

fn run(flags: &ArgMatches) -> Result<(), Box<dyn Error>> {
    let text = |name: &str| flags.get_one::<String>(name).expect("it has a default");
    let seconds = |name: &str| Duration::from_secs(*flags.get_one(name).expect("it has a default"));
    let interrupted = catch_signals()?;
    let logs = demo::run(seconds("duration"), seconds("report-every"), &interrupted)?;
    let rendered = match text("format").as_str() {
        "csv" => output::csv(&logs, text("table-key"))?,
        _ => output::table(&logs, text("table-key"))?,
    };
    match io::stdout().write_all(&rendered) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
        _ => note(&logs.verdict),
    }
    Ok(())
}

/// The flag that Ctrl-C or SIGTERM sets. A second signal ends the process.
fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        // Handlers run in order, so this one sees only what an earlier signal has set.
        signal_hook::flag::register_conditional_default(signal, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Unlike `eprintln!`, this does not panic when standard error is a closed pipe.
fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
