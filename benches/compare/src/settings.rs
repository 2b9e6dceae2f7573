//! The command line.

use std::process::exit;

const USAGE: &str = "usage: cargo bench -p compare [--bench TARGET] -- [OPTION...] [FILTER...]

  FILTER       only rows that contain one of the filters, in any case
  --peer=NAME  only peers that contain one of the names
  --short      3 rounds of half-length runs, not 9 of full length
  --list       print the rows' names, and run nothing";

#[derive(Default)]
pub struct Settings {
    rows: Vec<String>,
    peers: Vec<String>,
    pub(crate) short: bool,
    pub(crate) list: bool,
}

impl Settings {
    /// Ends the process if there is nothing to run.
    pub fn from_args() -> Self {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        // `cargo test --all-targets` runs the targets too, unoptimised and without this flag.
        if !arguments.iter().any(|argument| argument == "--bench") {
            eprintln!("nothing is measured without --bench, which `cargo bench` passes");
            exit(0);
        }
        let mut settings = Self::default();
        for argument in arguments {
            let argument = argument.to_lowercase();
            match argument.split_once('=').unwrap_or((&argument, "")) {
                ("--bench", "") => {}
                ("--short", "") => settings.short = true,
                ("--list", "") => settings.list = true,
                ("--peer", name) if !name.is_empty() => settings.peers.push(name.to_owned()),
                _ if argument.starts_with('-') => {
                    eprintln!("{argument} is not an option\n{USAGE}");
                    exit(2);
                }
                _ => settings.rows.push(argument),
            }
        }
        settings
    }

    pub(crate) fn wants_row(&self, name: &str) -> bool {
        passes(&self.rows, name)
    }

    pub(crate) fn wants_peer(&self, label: &str) -> bool {
        passes(&self.peers, label)
    }

    pub(crate) fn rounds(&self) -> usize {
        if self.short { 3 } else { 9 }
    }
}

fn passes(filters: &[String], name: &str) -> bool {
    let name = name.to_lowercase();
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}
