//! The `dsm-backlog` command.

#[cfg(feature = "demo")]
mod demo;
mod record;
mod sidecar;
mod signals;
mod tags;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use dsm_backlog::{Name, hide_credentials};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let command = Command::new("dsm-backlog")
        .about("Keeps Kafka offsets in shared memory and sends them to a Datadog agent")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([sidecar::command(), record::command()]);
    #[cfg(feature = "demo")]
    let command = command.subcommands([demo::command(), demo::worker::command()]);

    let outcome = match parse(command).subcommand() {
        Some(("sidecar", args)) => sidecar::run(args),
        Some(("record", args)) => record::run(args),
        #[cfg(feature = "demo")]
        Some(("demo", args)) => demo::run(args),
        #[cfg(feature = "demo")]
        Some((demo::worker::COMMAND, args)) => demo::worker::run(args),
        _ => unreachable!("clap requires one of the subcommands"),
    };
    outcome.map_or_else(
        |error| {
            warn(error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Clap quotes what it refuses, which may be a misplaced URL. So the error that is shown comes from
/// a second parse, of the arguments without their credentials.
fn parse(command: Command) -> ArgMatches {
    command.clone().try_get_matches().unwrap_or_else(|error| {
        let hidden = std::env::args_os().map(|arg| {
            let arg = arg.to_string_lossy();
            match arg.split_once('=') {
                Some((option, value)) if option.starts_with("--") && !option.contains(':') => {
                    format!("{option}={}", hide_credentials(value))
                }
                _ => hide_credentials(&arg),
            }
        });
        let shown = command.try_get_matches_from(hidden).err();
        shown
            .unwrap_or_else(|| clap::Error::new(error.kind()))
            .exit()
    })
}

/// Unlike `eprintln!`, survives a closed pipe: losing its log must not stop a sidecar.
fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "dsm-backlog: {message}");
}

/// Unlike `print!`, ends quietly if nobody is reading any more.
fn print(text: impl Display) -> io::Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn option(long: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(long).long(long).value_name(value_name).help(help)
}

fn name_option() -> Arg {
    option(
        "name",
        "NAME",
        "The name that the sidecar and its workers share",
    )
    .required(true)
    .value_parser(str::parse::<Name>)
}

/// An option's text without the space around it. Empty, as from an unset shell variable, is absent.
fn text<'a>(args: &'a ArgMatches, id: &str) -> Option<&'a str> {
    Some(args.get_one::<String>(id)?.trim()).filter(|text| !text.is_empty())
}

fn required<T: Clone + Send + Sync + 'static>(args: &ArgMatches, id: &str) -> T {
    args.get_one(id)
        .cloned()
        .expect("clap requires the argument")
}
