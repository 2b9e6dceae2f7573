//! Loom models of the queue, through its public calls.
//!
//! Each model is a race with a list of outcomes, all of which must be seen. Loom itself fails a
//! model on a data race in a slot, a deadlock or an endless spin.

/// Makes a test of each model for each backing: `all` three, `any` one, or the two with `many`
/// consumers.
macro_rules! models {
    (all: $($model:ident),+ $(,)?) => {
        $(models!(@ $model: mpsc Mpsc, mpmc Mpmc, linked Linked);)+
    };
    (any: $($model:ident),+ $(,)?) => {
        $(models!(@ $model: mpsc Mpsc);)+
    };
    (many: $($model:ident),+ $(,)?) => {
        $(models!(@ $model: mpmc Mpmc, linked Linked);)+
    };
    (@ $model:ident: $($test:ident $backing:ident),+) => {
        mod $model {
            $(
                #[test]
                fn $test() {
                    super::$model(crate::queue::Backing::$backing);
                }
            )+
        }
    };
}

mod fixture;
mod item;
mod queue;
#[path = "../support/mod.rs"]
mod support;
mod task;

mod admission;
mod blocking;
mod blocks;
mod budget;
mod closing;
mod eviction;
mod futures;
mod keys_and_receipts;
mod laps;
mod runs;
mod senders;
mod single_consumer;
mod stalls;
mod tally;
mod turns;
mod waitlist;
mod worker;
mod worker_flush;
mod worker_threads;
