//! Reservations hold a place across work that does not fit in a closure.

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::thread;

use permitq::{MpscQueue, WorkQueue};

fn main() -> Result<(), Box<dyn Error>> {
    run(&mut io::stdout()).or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()), // A reader such as `head` has seen enough.
        _ => Err(error),
    })
}

fn run(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let mut queue = MpscQueue::new(4);
    let producer = queue.producer();

    // A place is not a position: this slow item will not hold up the ones stored meanwhile.
    let profile = producer.try_reserve_owned()?;

    // A header without its body is useless, so take both places or neither.
    for (reservation, part) in producer.try_reserve_many(2)?.zip(["header", "body"]) {
        reservation.fill(part);
    }
    let refusal = producer.try_reserve_many(2).err();
    writeln!(out, "two more places: {refusal:?}")?;

    // Dropping a reservation gives its place back, as an early return or a panic would.
    drop(producer.try_reserve()?);

    // Closing honours the places already granted.
    queue.close();
    while let Some(item) = queue.try_take() {
        writeln!(out, "took {item}")?;
    }
    let finished = queue.is_finished();
    writeln!(out, "finished with a reservation open: {finished}")?;

    thread::spawn(move || profile.fill("profile"));
    while let Some(item) = queue.take() {
        writeln!(out, "took {item}")?;
    }
    writeln!(out, "finished: {}", queue.is_finished())?;
    Ok(())
}
