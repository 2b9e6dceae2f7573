//! What a row is made of.
//!
//! Whatever changes a hot loop's code is a type parameter of the job. The rest is in its [`Shape`],
//! so that rows share their code.

use std::time::Duration;

/// The most items that a consumer asks for in one drain, unless its shape says otherwise.
pub const DRAIN: usize = 256;

/// A piece of work, as contender `C` does it.
pub trait Job<C> {
    /// The names of the figures that a run returns, if there are several.
    const FIGURES: &'static [&'static str] = &[""];

    /// Moves about `items` items, checks that all arrived, and returns its figures in nanoseconds.
    fn run(shape: Shape, items: u64) -> Vec<f64>;
}

/// [`Job::run`], for one contender.
pub type Run = fn(Shape, u64) -> Vec<f64>;

/// The peers that run a job against a queue of `Class`.
pub trait Lineup<Class> {
    fn peers() -> Vec<(&'static str, Run)>;
}

/// One of permitq's queues.
pub trait Subject {
    /// [`SingleConsumer`], [`MultiConsumer`] or [`Linked`].
    type Class;
}

pub enum SingleConsumer {}
pub enum MultiConsumer {}
pub enum Linked {}

#[derive(Clone, Copy)]
pub struct Shape {
    /// `usize::MAX` is no bound, for the queues that can do without one.
    pub capacity: usize,
    /// The most items in a drain that does not wait.
    pub drain: usize,
    pub producers: u64,
    pub consumers: u64,
    /// Whether producers and consumers share one thread.
    pub one_thread: bool,
    /// The pause between items, or after a short drain, in the jobs that have one.
    pub pause: Option<Duration>,
    /// Only permitq has options.
    pub option: Option<QueueOption>,
}

#[derive(Clone, Copy)]
pub enum QueueOption {
    Counts,
    TimingOneIn(u32),
    ByteBudget,
    ByteBudgetAndCounts,
}

impl Shape {
    pub const ONE_THREAD: Self = Self::threads(1, 1).on_one_thread();

    pub const fn threads(producers: u64, consumers: u64) -> Self {
        Self {
            capacity: 1024,
            drain: DRAIN,
            producers,
            consumers,
            one_thread: false,
            pause: None,
            option: None,
        }
    }

    pub const fn on_one_thread(mut self) -> Self {
        self.one_thread = true;
        self
    }

    pub const fn capacity(mut self, capacity: usize) -> Self {
        self.capacity = capacity;
        self
    }

    pub const fn drain(mut self, items: usize) -> Self {
        self.drain = items;
        self
    }

    pub const fn pause_micros(mut self, micros: u64) -> Self {
        self.pause = Some(Duration::from_micros(micros));
        self
    }

    /// Whether there are more threads or tasks than two cores can run at once.
    pub const fn is_crowded(self) -> bool {
        !self.one_thread && self.producers + self.consumers > 2
    }
}

/// The one figure of a job that measures throughput.
pub(crate) fn per_item(elapsed: Duration, items: u64) -> Vec<f64> {
    vec![elapsed.as_nanos() as f64 / items as f64]
}

pub(crate) fn percentile(samples: &mut [u64], percent: usize) -> f64 {
    let rank = (samples.len() * percent).div_ceil(100) - 1;
    *samples.select_nth_unstable(rank).1 as f64
}
