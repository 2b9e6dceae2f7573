//! Measuring in alternating pairs.
//!
//! Timings across cores drift severalfold within a minute, so only runs taken back to back are
//! compared.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::job::{Run, Shape};

const FEWEST_ITEMS: u64 = 64;
/// A run that takes this long has lost an item or a wake-up.
const STUCK: Duration = Duration::from_secs(60);

/// The figures of two runs taken back to back: the reference's, then the other's.
pub type Pair = (Vec<f64>, Vec<f64>);

/// One contender at one job, with runs that last about `length`.
pub struct Runner {
    name: String,
    run: Run,
    shape: Shape,
    length: Duration,
    items: u64,
}

impl Runner {
    /// Grows the runs to about their length, which also warms the job up.
    pub fn new(name: String, run: Run, shape: Shape, length: Duration) -> Self {
        let mut runner = Self {
            name,
            run,
            shape,
            length,
            items: FEWEST_ITEMS,
        };
        loop {
            let items = runner.items;
            runner.run();
            if runner.items < 4 * items {
                return runner;
            }
        }
    }

    /// Each run sizes the next, so a contender that turns slow cannot hold up the table.
    pub fn run(&mut self) -> Vec<f64> {
        let (figures, elapsed) = watched(&self.name, || {
            let start = Instant::now();
            ((self.run)(self.shape, self.items), start.elapsed())
        });
        let scale = self.length.div_duration_f64(elapsed).min(16.0);
        self.items = FEWEST_ITEMS.max((self.items as f64 * scale) as u64);
        figures
    }
}

/// Ends the process, naming the run, if `work` panics or gets stuck.
fn watched<R>(name: &str, work: impl FnOnce() -> R) -> R {
    thread::scope(|scope| {
        let (done, outcome) = mpsc::channel();
        scope.spawn(move || {
            match outcome.recv_timeout(STUCK) {
                Ok(()) => return,
                Err(RecvTimeoutError::Timeout) => eprintln!("{name}: stuck for {STUCK:?}"),
                Err(RecvTimeoutError::Disconnected) => eprintln!("{name}: failed"),
            }
            std::process::exit(1);
        });
        let result = work();
        done.send(()).unwrap();
        result
    })
}

/// For each of `others`, a pair from each round.
///
/// Each run of the reference has one of the others on either side, and they change sides every round.
pub fn pairs(reference: &mut Runner, others: &mut [Runner], rounds: usize) -> Vec<Vec<Pair>> {
    let mut pairs = vec![Vec::new(); others.len()];
    for round in 0..rounds {
        for first in (0..others.len()).step_by(2) {
            let (before, after) = (first + round % 2, first + 1 - round % 2);
            let earlier = others.get_mut(before).map(Runner::run);
            let figures = reference.run();
            let later = others.get_mut(after).map(Runner::run);
            for (index, other) in [(before, earlier), (after, later)] {
                if let Some(other) = other {
                    pairs[index].push((figures.clone(), other));
                }
            }
        }
    }
    pairs
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
