//! A retry strategy that halves a failing batch until only the bad records are left.

use std::io::{self, ErrorKind, Write};

use permitq::{MpscQueue, Outcome, RetryQueue, RetryStrategy, WorkQueue};

type Batch = Vec<u32>;

struct Bisect;

impl<E> RetryStrategy<Batch, E> for Bisect {
    fn on_failure(
        &mut self,
        mut front: Batch,
        _error: &E,
        _attempt: u32,
        queue: &mut RetryQueue<'_, Batch>,
    ) -> Result<(), Batch> {
        if front.len() <= 1 {
            return Err(front);
        }
        let back = front.split_off(front.len() / 2);
        // The first half takes the failed batch's own place. The second needs a free one.
        match queue.retry(front) {
            Ok(()) => queue.retry(back).map_err(|back| back.into_inner()),
            Err(front) => Err([front.into_inner(), back].concat()),
        }
    }
}

/// A backend that rejects a whole request for one bad record.
fn export(batch: &Batch, stored: &mut Batch) -> Result<(), &'static str> {
    if batch.iter().any(|record| record % 13 == 0) {
        return Err("400 bad record");
    }
    stored.extend(batch);
    Ok(())
}

fn main() -> io::Result<()> {
    match run(&mut io::stdout()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn run(out: &mut impl Write) -> io::Result<()> {
    let mut queue = MpscQueue::new(8);
    queue
        .try_put(|| (1..=32).collect())
        .expect("the queue is empty");

    loop {
        let mut stored = Batch::new();
        match queue.process_or_retry(|batch| export(batch, &mut stored), &mut Bisect) {
            Outcome::Empty => return Ok(()),
            Outcome::Done => writeln!(out, "exported {stored:?}")?,
            Outcome::Abandoned {
                item,
                error,
                attempt,
                ..
            } => {
                writeln!(out, "gave up on {item:?} at attempt {attempt}: {error}")?;
            }
            _ => {}
        }
    }
}
