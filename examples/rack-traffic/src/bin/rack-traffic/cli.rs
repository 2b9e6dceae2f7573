//! The command line.

use std::net::SocketAddr;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

const OWN_CLUSTER_DURATION: Duration = Duration::from_secs(10);

pub enum Format {
    Table,
    Json,
    Prometheus,
}

pub struct Options {
    pub format: Format,
    pub listen: Option<SocketAddr>,
    /// `None` runs until a signal.
    pub duration: Option<Duration>,
    pub own_cluster: Option<OwnCluster>,
}

pub struct OwnCluster {
    pub bootstrap_servers: String,
    pub topic: String,
    pub rack: String,
    pub settings: Vec<(String, String)>,
}

/// Reads the arguments, or exits with a message.
pub fn parse() -> Options {
    let command = Command::new("rack-traffic")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(demo_command());
    let matches = (command.try_get_matches()).unwrap_or_else(|error| without_input(error).exit());
    let (_, demo) = matches.subcommand().expect("a subcommand is required");
    options(demo)
}

/// clap quotes what it refuses, which after a slip such as `-X KEY VALUE` may be a password.
fn without_input(mut error: clap::Error) -> clap::Error {
    let quoted = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    // An empty one stands for a value that is missing.
    if matches!(error.get(quoted), Some(ContextValue::String(text)) if !text.is_empty()) {
        error.insert(quoted, ContextValue::String("***".to_owned()));
        error.remove(ContextKind::Suggested);
    }
    error
}

fn demo_command() -> Command {
    let flag = |name, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let own = |name, value, help| {
        flag(name, value, help)
            .help_heading("Your own cluster (only read from)")
            .value_parser(trimmed)
    };
    Command::new("demo")
        .about("Compare a consumer that reads from leaders with one that reads from its own rack")
        .after_help("Without --bootstrap-servers it starts three mock brokers in three racks.")
        .args([
            flag("format", "FORMAT", "What to write to standard output")
                .value_parser(["table", "json", "prometheus"])
                .default_value("table"),
            flag(
                "listen",
                "IP:PORT",
                "Serve /metrics, until Ctrl-C or --duration",
            )
            .value_parser(value_parser!(SocketAddr)),
            flag(
                "duration",
                "SECONDS",
                "How long to run [default: one round of mock traffic, or 10]",
            )
            .value_parser(seconds),
            own("bootstrap-servers", "HOST:PORT,...", "The cluster")
                .requires("topic")
                .requires("rack"),
            own(
                "topic",
                "TOPIC",
                "The topic; each of the two consumers reads all of it",
            )
            .requires("bootstrap-servers"),
            own("rack", "RACK", "The rack that this machine is in").requires("bootstrap-servers"),
            own(
                "config",
                "KEY=VALUE",
                "A librdkafka setting; may be repeated",
            )
            .short('X')
            .action(ArgAction::Append)
            .value_parser(setting)
            .requires("bootstrap-servers"),
        ])
}

fn options(matches: &ArgMatches) -> Options {
    let text = |name| matches.get_one::<String>(name).cloned();
    let own_cluster = text("bootstrap-servers").map(|bootstrap_servers| OwnCluster {
        bootstrap_servers,
        topic: text("topic").expect("required with --bootstrap-servers"),
        rack: text("rack").expect("required with --bootstrap-servers"),
        settings: (matches.get_many("config").unwrap_or_default().cloned()).collect(),
    });
    let listen = matches.get_one("listen").copied();
    let default_duration = match (listen, &own_cluster) {
        (Some(_), _) => None,
        (None, Some(_)) => Some(OWN_CLUSTER_DURATION),
        (None, None) => Some(Duration::ZERO),
    };
    Options {
        format: match text("format").as_deref() {
            Some("json") => Format::Json,
            Some("prometheus") => Format::Prometheus,
            _ => Format::Table,
        },
        listen,
        duration: matches.get_one("duration").copied().or(default_duration),
        own_cluster,
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse().ok().filter(|&seconds| seconds > 0.0);
    let duration = number.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a positive number of seconds")
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    let key = trimmed(key).map_err(|_| "expected KEY=VALUE")?;
    Ok((key, value.trim().to_owned()))
}

/// Racks are compared exactly, so a stray space would make every byte cross rack.
fn trimmed(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is blank"),
        text => Ok(text.to_owned()),
    }
}
