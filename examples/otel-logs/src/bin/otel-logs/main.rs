//! Prints the cost of one emit, beside the stock processor and one that does nothing.

#[path = "../../../../../tests/support/allocations.rs"]
mod allocations;
mod contender;
mod load;

use std::io::{self, Write};
use std::process::ExitCode;

use contender::Contender;
use load::{EMITS, Load, Run};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting(std::alloc::System);

/// An unoptimised build's times mean nothing, so it only shows that the program works.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 21 };

/// One run of each contender, in the order of `Contender::ALL`.
type Round = [Run; 3];

fn main() -> ExitCode {
    if let Some(argument) = std::env::args_os().nth(1) {
        note(&format!(
            "otel-logs takes no arguments, but was given {argument:?}"
        ));
        return ExitCode::from(2);
    }
    match compare(&mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(&format!("otel-logs: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Unlike `eprintln!`, this does not panic when standard error is a closed pipe.
fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn compare(out: &mut impl Write) -> io::Result<()> {
    if cfg!(debug_assertions) {
        writeln!(out, "Not optimised: use --release for real times.")?;
    }
    writeln!(out, "Medians of {ROUNDS} x {EMITS} emits.\n")?;
    writeln!(
        out,
        "load      processor     ns/emit  x nothing  x stock  allocations  exported"
    )?;
    for load in Load::ALL {
        let rounds = Vec::from_iter((0..ROUNDS).map(|turn| round(load, turn)));
        for contender in Contender::ALL {
            let of = |figure: fn(&Run) -> f64| median(&rounds, |r| figure(&r[contender as usize]));
            // Times drift, so a ratio is taken within each round.
            let against = |other: Contender| {
                median(&rounds, |r| {
                    r[contender as usize].nanos / r[other as usize].nanos
                })
            };
            writeln!(
                out,
                "{:<9} {:<13} {:>7.0} {:>10.2} {:>8.2} {:>12.1} {:>9}",
                load.name(),
                contender.name(),
                of(|run| run.nanos),
                against(Contender::Nothing),
                against(Contender::Stock),
                of(|run| run.allocations),
                of(|run| run.exported as f64),
            )?;
        }
    }
    writeln!(out, "\nIn every run, permitq exported all it admitted.")
}

/// The contenders take turns to go first.
fn round(load: Load, turn: usize) -> Round {
    let first = turn % Contender::ALL.len();
    let mut order = Contender::ALL;
    order.rotate_left(first);
    let mut runs = order.map(|contender| load.run(contender));
    runs.rotate_right(first);
    runs
}

fn median(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> f64 {
    let mut figures = Vec::from_iter(rounds.iter().map(figure));
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
