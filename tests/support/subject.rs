//! Every way to build a queue that must keep the same promises.

use permitq::{LinkedQueue, MpmcQueue, MpscQueue, Options, StatsLevel};

use super::queue::{Handle, Queue};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Backing {
    Mpsc,
    Mpmc,
    Linked,
    /// A linked queue above 2^24 places, whose counter has another layout.
    Wide,
    Unbounded,
}

/// A queue with options runs other machine code than a plain one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Extras {
    Plain,
    Stats,
    /// A byte budget too large to refuse anything.
    Budget,
}

/// Which handle takes the admission calls.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Door {
    Queue,
    Producer,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Subject {
    pub backing: Backing,
    pub extras: Extras,
    pub door: Door,
}

/// Runs `test` on every subject, with exactly `places` free.
pub fn each<T>(places: usize, mut test: impl FnMut(Queue<'_, T>)) {
    for subject in Subject::all() {
        subject.with(places, &mut test);
    }
}

impl Subject {
    pub const BUDGET: usize = 1 << 30;

    /// Every subject. Each is printed, so the output of a failed test ends with the one at fault.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::matching(|_| true)
    }

    pub fn matching(wanted: impl FnMut(&Self) -> bool) -> impl Iterator<Item = Self> {
        use Backing::{Linked, Mpmc, Mpsc, Unbounded, Wide};
        let mut subjects = Vec::new();
        for extras in [Extras::Plain, Extras::Stats, Extras::Budget] {
            for backing in [Mpsc, Mpmc, Linked, Wide, Unbounded] {
                for door in [Door::Queue, Door::Producer] {
                    subjects.push(Self {
                        backing,
                        extras,
                        door,
                    });
                }
            }
        }
        subjects
            .into_iter()
            .filter(wanted)
            .inspect(|subject| println!("{subject:?}"))
    }

    pub fn is_ring(self) -> bool {
        matches!(self.backing, Backing::Mpsc | Backing::Mpmc)
    }

    /// The places in a queue that [`build`](Self::build) makes.
    pub fn total_places(self, at_least: usize) -> usize {
        match self.backing {
            Backing::Wide => (1 << 24) + at_least,
            Backing::Unbounded => LinkedQueue::<()>::MAX_CAPACITY,
            _ => at_least,
        }
    }

    /// A queue with exactly `at_least` places, or far more if it is wide or unbounded.
    pub fn build<'a, T>(self, at_least: usize) -> Queue<'a, T> {
        let capacity = self.total_places(at_least);
        let options = match self.extras {
            Extras::Plain => None,
            Extras::Stats => Some(Options::new().stats(StatsLevel::timed(1))),
            Extras::Budget => Some(Options::new().byte_budget(Self::BUDGET, |_| 3)),
        };
        let handle = match (self.backing, options) {
            (Backing::Mpsc, None) => Ok(Handle::Mpsc(MpscQueue::new(capacity))),
            (Backing::Mpmc, None) => Ok(Handle::Mpmc(MpmcQueue::new(capacity))),
            (Backing::Unbounded, None) => Ok(Handle::Linked(LinkedQueue::unbounded())),
            (_, None) => Ok(Handle::Linked(LinkedQueue::new(capacity))),
            (Backing::Mpsc, Some(options)) => {
                MpscQueue::with_options(capacity, options).map(Handle::Mpsc)
            }
            (Backing::Mpmc, Some(options)) => {
                MpmcQueue::with_options(capacity, options).map(Handle::Mpmc)
            }
            (Backing::Unbounded, Some(options)) => {
                LinkedQueue::unbounded_with_options(options).map(Handle::Linked)
            }
            (_, Some(options)) => LinkedQueue::with_options(capacity, options).map(Handle::Linked),
        };
        Queue::new(self, handle.unwrap())
    }

    /// Runs `test` on a queue with exactly `places` free. Any others are reserved as ballast, so
    /// even an unbounded queue can be tested when full.
    pub fn with<T, R>(self, places: usize, test: impl FnOnce(Queue<'_, T>) -> R) -> R {
        let anchor;
        let queue = self.build(places);
        let spare = self.total_places(places) - places;
        if spare == 0 {
            return test(queue);
        }
        anchor = queue.producer();
        test(queue.with_ballast(anchor.try_reserve_many(spare).unwrap()))
    }
}
